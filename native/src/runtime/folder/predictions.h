// predictions.json: what the shipped and the new model made of each photo.
#pragma once

#include "bundle/manifest.h"
#include "storage.h"

namespace gap_edge {

// It is empty if the bundle's program leaves no such tables.
Content predictions_file(const Tensors& state, Names photos, const Names& classes,
                         const std::string& run_id);

}  // namespace gap_edge
