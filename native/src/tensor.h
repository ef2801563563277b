// Tensors as bytes. A host moves them between graphs, and hardly computes with them.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace gap_edge {

// By ONNX's numbers.
enum class DType {
    float32 = 1,
    uint8 = 2,
    int8 = 3,
    int32 = 6,
    int64 = 7,
    boolean = 9,
    float16 = 10
};
using Shape = std::vector<int64_t>;

constexpr uint64_t kMostBytes = uint64_t{2} << 30;

DType dtype_named(const std::string& name);

struct Layout {
    DType dtype = DType::float32;
    Shape shape;

    // Both throw past kMostBytes, so no size can overflow.
    size_t count() const;
    size_t nbytes() const;
    Layout times(size_t rows) const;
    bool operator==(const Layout& other) const {
        return dtype == other.dtype && shape == other.shape;
    }
};

// Copies share their bytes.
class Tensor : public Layout {
public:
    Tensor() = default;
    explicit Tensor(const Layout& zeros);
    Tensor(const Layout& layout, std::string_view bytes);

    template <class Value>
    static Tensor of(DType dtype, const Shape& shape, const std::vector<Value>& values) {
        const auto* first = reinterpret_cast<const char*>(values.data());
        return {{dtype, shape}, {first, values.size() * sizeof(Value)}};
    }

    template <class Value = char>
    Value* data() const {
        return reinterpret_cast<Value*>(bytes_->data());
    }
    std::string_view bytes() const { return {bytes_->data(), bytes_->size()}; }
    double at(size_t place) const;
    std::vector<double> values() const;
    bool is_finite() const;
    void add_scalar(const Tensor& other);

private:
    std::shared_ptr<std::vector<char>> bytes_;
};

using Tensors = std::map<std::string, Tensor>;
using Fetch = std::function<Tensor(const std::string&)>;

}  // namespace gap_edge
