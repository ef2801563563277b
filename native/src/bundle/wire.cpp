#include "bundle/wire.h"

#include "errors.h"

namespace gap_edge::wire {
namespace {

// Field numbers from onnx.proto.
constexpr int kModelGraph = 7, kModelMetadata = 14, kGraphNode = 1, kGraphInitializer = 5;
constexpr int kNodeAttribute = 5, kAttributeTensor = 5, kEntryKey = 1, kEntryValue = 2;
constexpr int kTensorDims = 1, kTensorType = 2, kTensorName = 8, kTensorData = 9;
constexpr size_t kSealBytes = 78;
constexpr const char* kNotOnnx = "a graph is not valid ONNX";

std::string varint(uint64_t value) {
    std::string bytes;
    for (; value >= 128; value >>= 7) bytes += static_cast<char>(value | 128);
    return bytes + static_cast<char>(value);
}

std::string header(int field, size_t length) { return varint(field << 3 | 2) + varint(length); }

uint64_t take_varint(std::string_view& rest) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && !rest.empty(); shift += 7) {
        const uint8_t byte = rest.front();
        rest.remove_prefix(1);
        value |= uint64_t{byte & 127u} << shift;
        if (byte < 128) return value;
    }
    throw Flaw(kNotOnnx);
}

void each_message(std::string_view message, uint64_t wanted, const Sink& visit) {
    each_field(message, [&](const Field& field) {
        if (field.number == wanted) visit(field.bytes);
    });
}

void forbid(std::string_view message, std::initializer_list<uint64_t> numbers, const char* flaw) {
    each_field(message, [&](const Field& field) {
        for (const uint64_t number : numbers) require(field.number != number || !field.value, flaw);
    });
}

void check_tensor(std::string_view tensor) {
    forbid(tensor, {13, 14}, "a graph holds a reference to another file");
}

void check_node(std::string_view node) {
    forbid(node, {7}, "a graph holds an op from outside standard ONNX");
    each_message(node, kNodeAttribute, [](std::string_view attribute) {
        forbid(attribute, {6, 11}, "a graph holds a subgraph");
        forbid(attribute, {10, 22, 23}, "a graph holds a tensor list or a sparse tensor");
        each_message(attribute, kAttributeTensor, check_tensor);
    });
}

}  // namespace

std::string number(int field, uint64_t value) { return varint(field << 3) + varint(value); }

std::string text(int field, std::string_view bytes) {
    return header(field, bytes.size()).append(bytes);
}

void each_field(std::string_view message, const std::function<void(const Field&)>& visit) {
    while (!message.empty()) {
        const uint64_t key = take_varint(message), encoding = key & 7;
        require(!(key >> 32) && (encoding <= 2 || encoding == 5), kNotOnnx);
        const uint64_t value = encoding == 1 ? 8 : encoding == 5 ? 4 : take_varint(message);
        const uint64_t length = encoding == 0 ? 0 : value;
        require(length <= message.size(), "a graph is cut short");
        visit({key >> 3, value, message.substr(0, length)});
        message.remove_prefix(length);
    }
}

void initializer(const std::string& name, const Tensor& values, const Sink& sink) {
    const size_t size = values.bytes().size();
    std::string tensor;
    for (const int64_t side : values.shape) tensor += number(kTensorDims, side);
    tensor += number(kTensorType, static_cast<int>(values.dtype));
    tensor += text(kTensorName, name) + header(kTensorData, size);
    const std::string graph = header(kGraphInitializer, tensor.size() + size) + tensor;
    sink(header(kModelGraph, graph.size() + size) + graph);
    sink(values.bytes());
}

std::string metadata(const std::string& key, const std::string& value) {
    return text(kModelMetadata, text(kEntryKey, key) + text(kEntryValue, value));
}

std::map<std::string, Initializer> read_initializers(std::string_view model) {
    std::map<std::string, Initializer> all;
    each_message(model, kModelGraph, [&](std::string_view graph) {
        each_message(graph, kGraphInitializer, [&](std::string_view tensor) {
            std::string name;
            Initializer found;
            each_field(tensor, [&](const Field& field) {
                if (field.number == kTensorDims) found.layout.shape.push_back(field.value);
                if (field.number == kTensorType) found.layout.dtype = DType(field.value & 255);
                if (field.number == kTensorName) name = field.bytes;
                if (field.number == kTensorData) found.bytes = field.bytes;
            });
            all[name] = found;
        });
    });
    return all;
}

std::map<std::string, std::string> read_metadata(std::string_view model) {
    std::map<std::string, std::string> entries;
    each_message(model, kModelMetadata, [&](std::string_view entry) {
        std::string key;
        each_message(entry, kEntryKey, [&](std::string_view bytes) { key = bytes; });
        each_message(entry, kEntryValue, [&](std::string_view bytes) { entries[key] = bytes; });
    });
    return entries;
}

Content sealed(Content content) {
    return [content = std::move(content)](const Sink& sink) {
        Sha256 checksum;
        content([&](std::string_view part) {
            checksum.update(part);
            sink(part);
        });
        sink(metadata("checksum", checksum.hex()));
    };
}

std::optional<std::string_view> unsealed(std::string_view bytes) {
    if (bytes.size() < kSealBytes) return {};
    const std::string_view body = bytes.substr(0, bytes.size() - kSealBytes);
    if (bytes.substr(body.size()) != metadata("checksum", sha256_of(body))) return {};
    return body;
}

void require_self_contained(std::string_view model) {
    forbid(model, {20, 25}, "a graph holds a function or training information");
    each_message(model, kModelGraph, [](std::string_view graph) {
        forbid(graph, {15}, "a graph holds a sparse tensor");
        each_message(graph, kGraphNode, check_node);
        each_message(graph, kGraphInitializer, check_tensor);
    });
}

}  // namespace gap_edge::wire
