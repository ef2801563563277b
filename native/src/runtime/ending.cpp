#include "runtime/ending.h"

#include <cmath>

#include "runtime/folder/predictions.h"

namespace gap_edge {
namespace {

constexpr size_t kFewestSafeClasses = 5;

// What the host puts above a bundle's verdict: holds, updates and a method known to do harm.
struct Ruling {
    Verdict verdict;
    bool held = false;
};

bool has_diverged(const Ending& run) {
    const Names learned = run.space.bundle.learned();
    return run.state.diverged || std::any_of(learned.begin(), learned.end(), [&](const auto& name) {
               return run.state.tensors.count(name) && !run.state.tensors.at(name).is_finite();
           });
}

Verdict trusted_verdict(const Ending& run) {
    Verdict verdict = run.loop.verdict();
    const bool few = run.space.bundle.manifest.classes.size() < kFewestSafeClasses;
    const bool unsafe = is_outdated(run.space.plan) && few && run.lesson.check.empty();
    if (!unsafe || verdict.use != Verdict::adapted) return verdict;
    return {Verdict::in_use, "export-again",
            "With under 5 classes, this bundle's method is not safe without check photos, so its "
            "model was not adopted. Export the bundle again."};
}

// A sign test on the check photos that only one model gets right, at two standard deviations.
std::optional<Verdict> clearly_worse(const Ending& run, bool adapted) {
    const Bundle& bundle = run.space.bundle;
    Tensors inputs = adapted ? run.state.tensors : Tensors();
    const Fetch fetch = [&](const std::string& name) {
        return inputs.count(name) ? inputs.at(name) : inputs[name] = bundle.tensor(name);
    };
    int count = 0, both = 0, lost = 0, won = 0;
    for (const CheckPhoto& photo : run.lesson.check) {
        if (photo.rival != run.in_use.sha256) continue;
        inputs["activations"] = {bundle.manifest.activation.times(1), *photo.activation};
        const auto logits = named(run.engine.run("infer", fetch), "logits", "output").values();
        const bool right =
            std::max_element(logits.begin(), logits.end()) - logits.begin() == photo.label;
        count++;
        both += photo.rival_right && right;
        lost += photo.rival_right && !right;
        won += !photo.rival_right && right;
    }
    run.engine.release();
    if (lost <= won || lost - won < 2 * std::sqrt(lost + won)) return {};
    return Verdict{Verdict::in_use, "update-worse",
                   "The new bundle gets " + std::to_string(both + won) + " of " +
                       std::to_string(count) + " labelled photos right and the model in use " +
                       std::to_string(both + lost) + ", so the update is held back. " + kHold};
}

Ruling rule(const Ending& run, bool diverged) {
    Verdict verdict = {Verdict::in_use, "diverged",
                       "Training diverged, so the model in use stays."};
    if (!diverged) verdict = trusted_verdict(run);
    const History history(run.space.out);
    const bool is_news = history.is_news(run.space.bundle.sha256, run.lesson.told);
    if (history.held() && !is_news) {
        // An operator must hear of a dead camera, also during a hold.
        if (verdict.use == Verdict::in_use && verdict.reason_code == "blank-roll")
            return {verdict, true};
        return {{Verdict::in_use, "held", std::string("The folder is on hold. ") + kHold}, true};
    }
    if (diverged || run.in_use.bundle_sha256 == run.space.bundle.sha256) return {verdict, false};
    if (verdict.use != Verdict::adapted) {
        verdict.use = Verdict::source;
        verdict.reason =
            "The new bundle's model is now in use as shipped, since no adapted one was accepted (" +
            verdict.reason_code + ").";
    }
    if (history.text("hold") != "released" || is_news) {
        if (const auto worse = clearly_worse(run, verdict.use == Verdict::adapted))
            return {*worse, true};
    }
    return {verdict, false};
}

void summarise(const Ending& run, Json& record) {
    const auto number = [&](const char* name, size_t place = 0) {
        const double value = run.loop.read(name).at(place);
        return std::isfinite(value) ? value : 0;
    };
    const Names& classes = run.space.bundle.manifest.classes;
    for (size_t index = 0; index < classes.size(); index++) {
        record["class_mix"][classes[index]] = number("class_mix", index);
    }
    record["changed_share"] = number("changed_share");
    if (run.state.tensors.count("foreign_share")) record["foreign_share"] = number("foreign_share");
    if (run.state.tensors.count("drift") && number("has_previous") != 0)
        record["drift"] = number("drift");
}

}  // namespace

Json Ending::commit(const OutputFolder& folder, Json record) const {
    const Bundle& bundle = space.bundle;
    const bool diverged = has_diverged(*this);
    const auto [verdict, held] = rule(*this, diverged);
    const bool adopts = verdict.use == Verdict::adapted;
    const Model model = verdict.use == Verdict::in_use
                            ? in_use
                            : new_model(bundle, adopts ? &state.tensors : nullptr);

    files::Changes changes{{files::kPredictions, files::deleted},
                           {files::kContribution, files::deleted}};
    if (!diverged) {
        summarise(*this, record);
        Names photos;
        for (const Frame& frame : roll) photos.push_back(frame.shown());
        changes[files::kPredictions] =
            predictions_file(state.tensors, photos, bundle.manifest.classes, record.at("run_id"));
        // A hold says that what this device learns is not to be trusted.
        if (const Names& shared = space.plan.method.contributes; !held && !shared.empty()) {
            changes[files::kContribution] = contribution_parts(
                bundle, shared, [this](const std::string& name) { return loop.read(name); });
        }
    }
    if (held && verdict.reason.find(kHold) == std::string::npos) record["notes"].push_back(kHold);
    const size_t unusable =
        model.bundle_sha256 == bundle.sha256 ? space.frames.count_unusable() : 0;
    if (unusable) {
        record["notes"].push_back(std::to_string(unusable) +
                                  " frames were deleted: they were added " + kOtherBundle + ".");
    }
    record.update({{"outcome", adopts ? "adapted" : kept(model.adapted)},
                   {"reason_code", verdict.reason_code},
                   {"reason", verdict.reason},
                   {"held", held},
                   {"model_sha256", model.sha256},
                   {"curves", state.curves}});
    folder.finish_run(in_use, model, record, changes, lesson.told);
    return record;
}

}  // namespace gap_edge
