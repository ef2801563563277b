// An ONNX Runtime session, set up to share a small machine.
#pragma once

#include <set>

#include "tensor.h"

struct OrtSession;

namespace gap_edge {

// Returns freed pages to the system, or each phase of a run would add to the last one's peak.
void trim_heap();

// Any number of threads may run it at once.
class Session {
public:
    // `name` is for messages. An arena saves paging values in anew on each call, but keeps its
    // peak.
    Session(std::string name, std::string model, int threads, bool arena);

    // All outputs, without the "out/" before their names. Those `in_place` overwrite their input.
    Tensors run(const Tensors& inputs, const std::set<std::string>& in_place = {}) const;

private:
    std::string name_;
    std::shared_ptr<OrtSession> session_;
    std::vector<std::string> outputs_;
};

}  // namespace gap_edge
