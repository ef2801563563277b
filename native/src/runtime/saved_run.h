// An unfinished run on disk. It derives from private photos, so it lives beside the frames.
#pragma once

#include "interpreter/state.h"
#include "json.h"
#include "storage.h"

namespace gap_edge {

struct SavedRun {
    std::string run_id;
    std::string request;              // A digest of the bundle, the settings and the check photos
    std::string against;              // The checksum of the model in use
    std::vector<std::string> roll;    // The files of its frames
    std::vector<std::string> labels;  // Theirs, as it began
    Json skipped = Json::array();
    double seconds = 0;
    State state;

    // A damaged one is only work to do again.
    static std::optional<SavedRun> load(const fs::path& folder);
    void save(const fs::path& folder) const;
    static void remove(const fs::path& folder);
};

}  // namespace gap_edge
