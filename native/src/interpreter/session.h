// An ONNX Runtime session, set up to share a small machine.
#pragma once

#include <filesystem>
#include <set>
#include <variant>

#include "tensor.h"

struct OrtSession;

namespace gap_edge {

// Returns freed pages to the system, or each phase of a run would add to the last one's peak.
void trim_heap();

// Copies share it, and any number of threads may run it at once.
class Session {
public:
    // Its bytes, or else its file, which spares one copy of them while it loads.
    using Source = std::variant<std::string, std::filesystem::path>;

    // `name` is for messages. An arena saves paging values in anew on each call, but keeps its
    // peak.
    Session(std::string name, Source model, int threads, bool arena);

    // All outputs, without the "out/" before their names. Those `in_place` overwrite their input.
    Tensors run(const Tensors& inputs, const std::set<std::string>& in_place = {}) const;

private:
    std::string name_;
    std::shared_ptr<OrtSession> session_;
    std::vector<std::string> outputs_;
};

}  // namespace gap_edge
