// The files of an adapted folder, and how several of them change as one.
#pragma once

#include <map>

#include "storage.h"

namespace gap_edge::files {

constexpr const char* kModel = "model.onnx";
constexpr const char* kSpare = "spare.onnx";
constexpr const char* kPrevious = "previous.onnx";
constexpr const char* kRetired = "retired.onnx";
constexpr const char* kRecord = "run.json";
constexpr const char* kPredictions = "predictions.json";
constexpr const char* kContribution = "contribution.bin";
constexpr const char* kHistory = "history.json";
constexpr const char* kMarker = ".gap-edge";
constexpr const char* kLock = ".gap-edge.lock";

using Changes = std::map<std::string, Content>;

// The content of a file that is to go.
inline void deleted(const Sink& /*sink*/) {}

// New files gather in a folder beside the old ones. Renaming it commits them, and whoever next
// holds the adapted folder finishes moving them into place.
void commit(const fs::path& folder, const Changes& changes);
// Finishes the change that was committed, and drops one that was not.
void settle(const fs::path& folder);

}  // namespace gap_edge::files
