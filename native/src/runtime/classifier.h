// Labels photos with an adapted model, or with a bundle's model as shipped.
#pragma once

#include <mutex>

#include "bundle/manifest.h"
#include "interpreter/session.h"
#include "storage.h"

namespace gap_edge {

// Names that C can read too.
struct Classes {
    explicit Classes(Names all) : names(std::move(all)) {
        for (const std::string& name : names) texts.push_back(name.c_str());
    }
    Classes(const Classes&) = delete;
    Classes& operator=(const Classes&) = delete;

    const Names names;
    std::vector<const char*> texts;
};

struct Prediction {
    std::shared_ptr<const Classes> classes;
    std::vector<float> probabilities;
    size_t best = 0;
    float known = -1;
    std::string warning;
};

// Predicts from any thread, also while a run is adapting the same folder.
class Classifier {
public:
    // `model` is an adapted folder, its model.onnx, or a bundle.
    Classifier(const fs::path& model, int threads);

    Prediction predict(const Pixels& pixels) const;
    // Switches to the model now on disk, if it has changed. On an error the old one stays.
    bool refresh();

private:
    struct Loaded;
    std::shared_ptr<const Loaded> load() const;

    const fs::path path_;
    const int threads_;
    std::mutex refreshing_;
    mutable std::mutex switching_;
    std::shared_ptr<const Loaded> model_;
};

}  // namespace gap_edge
