// A user's settings, checked against a bundle and made definite.
#pragma once

#include "bundle/manifest.h"
#include "gap_edge.h"

namespace gap_edge {

constexpr const char* kOther = "_other";

struct Plan {
    Plan(const Manifest& manifest, const gap_edge_settings& settings);

    std::string name;
    const Method& method;
    std::vector<double> prior;
    size_t batch_size, epochs, max_images;
    uint32_t seed;
    int threads;
    double save_every;
};

int64_t setting(const char* name, int64_t value, int64_t least, int64_t most);

// The same for the usual ways to type one name.
std::string loose_name(const std::string& name);
// A class's index, their number for `_other`, or -1.
int64_t find_label(const std::string& name, const Names& classes);
// As that, but it refuses a name that it cannot find.
int64_t label_of(const std::string& name, const Names& classes);

}  // namespace gap_edge
