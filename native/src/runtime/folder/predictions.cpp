#include "runtime/folder/predictions.h"

#include <cmath>

#include "json.h"

namespace gap_edge {
namespace {

constexpr size_t kMostPosteriors = 500, kMostPosteriorValues = 200'000;

std::vector<double> shares(const Tensor& table, size_t first, size_t count) {
    std::vector<double> rounded;
    for (size_t place = first; place < first + count; place++) {
        rounded.push_back(std::round(std::fmin(std::fmax(table.at(place), 0), 1) * 1e4) / 1e4);
    }
    return rounded;
}

Json sampled(const Tensor& posteriors, size_t classes) {
    const size_t rows = posteriors.count() / classes;
    const size_t most = std::clamp<size_t>(kMostPosteriorValues / classes, 1, kMostPosteriors);
    const size_t count = std::min(rows, most);
    Json chosen = Json::array();
    for (size_t index = 0; index < count; index++) {
        const size_t row = index ? index * (rows - 1) / (count - 1) : 0;
        chosen.push_back(shares(posteriors, row * classes, classes));
    }
    return chosen;
}

Json opinion(const Tensor& labels, const Tensor& posteriors, size_t classes) {
    Json indices, confidence;
    for (size_t row = 0; row < labels.count(); row++) {
        const std::vector<double> posterior = shares(posteriors, row * classes, classes);
        indices.push_back(std::lround(labels.at(row)));
        confidence.push_back(*std::max_element(posterior.begin(), posterior.end()));
    }
    return {{"labels", indices},
            {"confidence", confidence},
            {"posteriors", sampled(posteriors, classes)}};
}

// The folder that holds all the photos would name the device's user.
void drop_common_folder(Names& photos) {
    std::optional<std::string> folder;
    for (const std::string& name : photos) {
        if (name.find('/') == std::string::npos) continue;
        const std::string& known = folder ? *folder : name;
        const auto shared = std::mismatch(known.begin(), known.end(), name.begin(), name.end());
        const std::string start(known.begin(), shared.first);
        folder = start.substr(0, start.rfind('/') + 1);
    }
    for (std::string& name : photos) {
        if (folder && name.find('/') != std::string::npos) name.erase(0, folder->size());
    }
}

}  // namespace

Content predictions_file(const Tensors& state, Names photos, const Names& classes,
                         const std::string& run_id) {
    for (const char* name : {"shipped.labels", "shipped.posteriors", "adapted.labels",
                             "adapted.posteriors", "sampled_replicas"}) {
        if (!state.count(name)) return content_of("");
    }
    const auto of = [&](const std::string& model) {
        return opinion(state.at(model + ".labels"), state.at(model + ".posteriors"),
                       classes.size());
    };
    drop_common_folder(photos);
    Json predictions = {{"classes", classes},
                        {"photos", photos},
                        {"before", of("shipped")},
                        {"after", of("adapted")},
                        {"replicas", sampled(state.at("sampled_replicas"), classes.size())},
                        {"run_id", run_id}};
    if (state.count("foreign"))
        predictions["foreign"] = shares(state.at("foreign"), 0, photos.size());
    return content_of(dump_json(predictions));
}

}  // namespace gap_edge
