// Calls a bundle's graphs, each on the tensors that it names.
#pragma once

#include <algorithm>

#include "bundle/reader.h"
#include "errors.h"
#include "interpreter/session.h"

namespace gap_edge {

class Engine {
public:
    Engine(const Bundle& source, int threads) : bundle(source), threads_(threads) {}

    bool reads(const std::string& graph, const std::string& input) const {
        const Names& inputs = bundle.manifest.graphs.at(graph).inputs;
        return std::find(inputs.begin(), inputs.end(), input) != inputs.end();
    }

    Tensors run(const std::string& graph, const Fetch& fetch) {
        const Graph& signature = bundle.manifest.graphs.at(graph);
        if (!sessions_.count(graph)) {
            // Such a graph starts a new phase, which needs the last one's memory.
            const bool reads_photos = reads(graph, "activations");
            if (reads_photos) release();
            sessions_.try_emplace(graph, "the graph " + in_quotes(graph), bundle.graph(graph),
                                  threads_, reads_photos || !signature.in_place.empty());
        }
        Tensors inputs;
        for (const std::string& name : signature.inputs) inputs[name] = fetch(name);
        return sessions_.at(graph).run(inputs, signature.in_place);
    }

    void release() {
        sessions_.clear();
        trim_heap();
    }

    const Bundle& bundle;

private:
    int threads_;
    std::map<std::string, Session> sessions_;
};

}  // namespace gap_edge
