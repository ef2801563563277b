#include "runtime/classifier.h"

#include <algorithm>

#include "bundle/wire.h"
#include "errors.h"
#include "runtime/folder/files.h"
#include "runtime/folder/model_file.h"

namespace gap_edge {
namespace {

Error damaged_model(const fs::path& path, const std::string& why) {
    return {GAP_EDGE_ERROR_BUNDLE,
            path.string() + " is damaged, or is not a model that gap-edge wrote: " + why +
                ". Copy it again, roll back or adapt again."};
}

// Of an adapted folder's model.onnx, the last good one.
Model checked_model(const fs::path& path, std::string& content) {
    const bool of_folder = path.filename() == files::kModel;
    const auto model = of_folder ? last_good(path.parent_path(), &content) : verify(path, &content);
    if (model) return *model;
    if (fs::exists(path)) throw damaged_model(path, "no good copy is beside it");
    throw Error(GAP_EDGE_ERROR_INPUT, "There is no model at " + path.string() +
                                          ". Name a bundle, or open an adaptation of it first.");
}

}  // namespace

struct Classifier::Loaded {
    std::string stamp, warning;
    std::shared_ptr<const Classes> classes;
    Preprocessing preprocessing;
    Session session;
};

Classifier::Classifier(const fs::path& model, int threads)
    : path_(fs::absolute(fs::is_directory(model) ? model / files::kModel : model)),
      threads_(threads),
      model_(load()) {}

std::shared_ptr<const Classifier::Loaded> Classifier::load() const try {
    while (true) {
        const std::string stamp = stamp_of(path_);
        const bool is_bundle = !stamp.empty() && path_.extension() != ".onnx";
        std::string content = is_bundle ? Bundle(path_).graph("model") : "";
        const Model model = is_bundle ? Model() : checked_model(path_, content);
        wire::require_self_contained(content);
        const auto metadata = wire::read_metadata(content);
        auto classes = std::make_shared<Classes>(read_classes(named(metadata, "classes", "entry")));
        Preprocessing steps = read_preprocessing(named(metadata, "preprocessing", "entry"));
        Session::Source source = std::move(content);
        if (model.path == path_) source = path_;
        Session session(path_.string(), std::move(source), threads_, true);
        if (stamp_of(path_) != stamp) continue;  // A run has replaced the file that was checked.
        return std::make_shared<Loaded>(Loaded{stamp, model.warning, classes, steps, session});
    }
} catch (const Flaw& flaw) {
    throw damaged_model(path_, flaw.what());
}

Prediction Classifier::predict(const Pixels& pixels) const {
    std::unique_lock alone(switching_);
    const std::shared_ptr<const Loaded> model = model_;
    alone.unlock();
    try {
        const Tensors outputs =
            model->session.run({{"images", model->preprocessing.apply(pixels)}});
        for (const auto& each : outputs) require(each.second.is_finite(), "it gives no numbers");
        const std::vector<double> values = named(outputs, "probabilities", "output").values();
        require(values.size() == model->classes->names.size(), "it has other classes than it says");
        return {
            model->classes,
            {values.begin(), values.end()},
            static_cast<size_t>(std::max_element(values.begin(), values.end()) - values.begin()),
            outputs.count("known") ? static_cast<float>(outputs.at("known").at(0)) : -1,
            model->warning};
    } catch (const Flaw& flaw) {
        throw damaged_model(path_, flaw.what());
    }
}

bool Classifier::refresh() {
    const std::lock_guard one_at_a_time(refreshing_);
    if (stamp_of(path_) == model_->stamp) return false;
    std::shared_ptr<const Loaded> other = load();
    const std::lock_guard alone(switching_);
    model_.swap(other);
    return true;
}

}  // namespace gap_edge
