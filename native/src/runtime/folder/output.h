// The adapted folder. Its model.onnx is always whole: the old one or the new one.
#pragma once

#include "runtime/folder/files.h"
#include "runtime/folder/history.h"
#include "runtime/folder/model_file.h"

namespace gap_edge {

// Refuses to write among someone else's files.
void make_output_folder(const fs::path& path);

// While it lives, it holds the folder against other runs.
class OutputFolder {
public:
    explicit OutputFolder(const fs::path& path);

    // Makes model.onnx and its spare the last good model, or else the bundle's, and returns that.
    // Its warning says if there was damage.
    Model repair(const Bundle& bundle) const;
    // Puts a run's model, its record and its other `changes` into place, all or none of them.
    void finish_run(const Model& in_use, const Model& model, const Json& record,
                    files::Changes changes, const Told& told) const;
    void roll_back() const;
    void release() const;

private:
    void commit(files::Changes changes, History history, const Model& model,
                const std::optional<Model>& previous = {}) const;

    fs::path path_;
    File lock_;
};

}  // namespace gap_edge
