#include "runtime/saved_run.h"

#include "bundle/wire.h"

namespace gap_edge {
namespace {

// Another layout takes another name.
constexpr const char* kSavedRun = "run-1";

}  // namespace

std::optional<SavedRun> SavedRun::load(const fs::path& folder) {
    const std::string bytes = read_file(folder / kSavedRun).value_or("");
    if (!wire::unsealed(bytes)) return {};
    const Json json = parse_json(wire::read_metadata(bytes).at("run"));
    SavedRun run{json.at("run_id"), json.at("request"), json.at("against"), json.at("roll"),
                 json.at("labels"), json.at("skipped"), json.at("seconds"), {}};
    run.state = {{}, json.at("visit"), json.at("step"), json.at("curves"), json.at("diverged")};
    for (const auto& [name, stored] : wire::read_initializers(bytes)) {
        run.state.tensors[name] = {stored.layout, stored.bytes};
    }
    return run;
}

void SavedRun::save(const fs::path& folder) const {
    const Json json = {{"run_id", run_id},       {"request", request},        {"against", against},
                       {"roll", roll},           {"labels", labels},          {"skipped", skipped},
                       {"seconds", seconds},     {"visit", state.visit},      {"step", state.step},
                       {"curves", state.curves}, {"diverged", state.diverged}};
    const Content content = [&](const Sink& sink) {
        sink(wire::metadata("run", dump_json(json)));
        for (const auto& [name, values] : state.tensors) wire::initializer(name, values, sink);
    };
    replace_file(folder / kSavedRun, wire::sealed(content));
}

void SavedRun::remove(const fs::path& folder) {
    fs::remove(folder / kSavedRun);
    fs::remove(folder / (std::string(kSavedRun) + kPartial));
}

}  // namespace gap_edge
