// Errors, which api.cpp turns into a code and a message.
#pragma once

#include <stdexcept>
#include <string>

#include "gap_edge.h"

namespace gap_edge {

// Its message gives the cause and the remedy.
struct Error : std::runtime_error {
    Error(gap_edge_code kind, const std::string& message) : runtime_error(message), code(kind) {}
    gap_edge_code code;
};

// What is wrong with untrusted bytes. Whoever knows their file adds its name and the remedy.
struct Flaw : std::runtime_error {
    using runtime_error::runtime_error;
};

inline void require(bool condition, const char* flaw) {
    if (!condition) throw Flaw(flaw);
}

inline void require_input(bool condition, const std::string& message) {
    if (!condition) throw Error(GAP_EDGE_ERROR_INPUT, message);
}

inline std::string in_quotes(const std::string& name) { return '"' + name.substr(0, 200) + '"'; }

// The entry of a map that a bundle has promised.
template <class Map>
const auto& named(const Map& map, const std::string& name, const char* kind) {
    const auto found = map.find(name);
    if (found == map.end()) throw Flaw(std::string("it lacks the ") + kind + " " + in_quotes(name));
    return found->second;
}

}  // namespace gap_edge
