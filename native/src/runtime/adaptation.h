// Adapts inside an app: in slices, across threads and across processes.
#pragma once

#include <atomic>

#include "runtime/job.h"

namespace gap_edge {

class Adaptation {
public:
    Adaptation(const fs::path& bundle, const fs::path& out, const fs::path& frames,
               const gap_edge_settings& settings);

    // Until done, or until `slice` pauses the run. Returns the record.
    Json run(const gap_edge_slice& slice);
    void clear();
    void save();

    Workspace space;

private:
    std::unique_lock<std::mutex> take_turn();
    Json drive(const gap_edge_slice& slice);
    void stop();

    std::atomic<bool> running_ = false;
    std::mutex next_, stepping_;
    std::optional<Job> job_;
};

}  // namespace gap_edge
