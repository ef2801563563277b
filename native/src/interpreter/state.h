// All that a run needs to go on. Saving it is resuming.
#pragma once

#include "tensor.h"

namespace gap_edge {

struct State {
    Tensors tensors;  // What the host gave and the graphs wrote. Any other is still as shipped.
    size_t visit = 0, step = 0;
    std::map<std::string, std::vector<double>> curves;
    bool diverged = false;
};

}  // namespace gap_edge
