// The end of a run: from its final state to a changed folder.
#pragma once

#include "runtime/folder/output.h"
#include "runtime/lesson.h"

namespace gap_edge {

inline bool is_outdated(const Plan& plan) {
    return plan.name == "auto" && plan.method.revision == 1;
}

struct Ending {
    // Fills in the run's `record`, and changes the folder as the verdict and the rulings say.
    Json commit(const OutputFolder& folder, Json record) const;

    const Workspace& space;
    Engine& engine;
    Loop& loop;
    const State& state;
    const std::vector<Frame>& roll;
    const Lesson& lesson;
    const Model& in_use;
};

}  // namespace gap_edge
