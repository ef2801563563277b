// Just enough of protobuf to read and write ONNX models, which merge when they are concatenated.
#pragma once

#include "storage.h"
#include "tensor.h"

namespace gap_edge::wire {

std::string number(int field, uint64_t value);
std::string text(int field, std::string_view bytes);

struct Field {
    uint64_t number;
    uint64_t value;  // The number that it holds, or else the length of its bytes
    std::string_view bytes;
};

void each_field(std::string_view message, const std::function<void(const Field&)>& visit);

// What adds a weight, or an entry of metadata, to the model that it follows.
void initializer(const std::string& name, const Tensor& values, const Sink& sink);
std::string metadata(const std::string& key, const std::string& value);

struct Initializer {
    Layout layout;
    std::string_view bytes;
};

std::map<std::string, Initializer> read_initializers(std::string_view model);
std::map<std::string, std::string> read_metadata(std::string_view model);

// The content, and then its checksum as one more entry of metadata.
Content sealed(Content content);
// What is before the seal, if that is there and right.
std::optional<std::string_view> unsealed(std::string_view bytes);

// Refuses a model that could make ONNX Runtime read another file.
void require_self_contained(std::string_view model);

}  // namespace gap_edge::wire
