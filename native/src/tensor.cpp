#include "tensor.h"

#include <algorithm>
#include <cmath>

#include "errors.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "Bundles hold little-endian tensors.");

namespace gap_edge {
namespace {

size_t width_of(DType dtype) {
    switch (dtype) {
        case DType::uint8:
        case DType::int8:
        case DType::boolean: return 1;
        case DType::float16: return 2;
        case DType::float32:
        case DType::int32: return 4;
        case DType::int64: return 8;
    }
    throw Flaw("a tensor is of an unknown type");
}

double from_half(uint16_t bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    if (exponent == 31 && fraction) return NAN;
    const double size = exponent == 31 ? INFINITY
                        : exponent     ? std::ldexp(1024 + fraction, exponent - 25)
                                       : std::ldexp(fraction, -24);
    return bits >> 15 ? -size : size;
}

}  // namespace

DType dtype_named(const std::string& name) {
    static const std::map<std::string, DType> dtypes = {
        {"float32", DType::float32}, {"float16", DType::float16}, {"int64", DType::int64},
        {"int32", DType::int32},     {"int8", DType::int8},       {"uint8", DType::uint8},
        {"bool", DType::boolean}};
    return named(dtypes, name, "type");
}

size_t Layout::nbytes() const {
    uint64_t total = width_of(dtype);
    for (const uint64_t size : shape) {
        require(size <= kMostBytes && total * size <= kMostBytes, "a tensor is over 2 GiB");
        total *= size;
    }
    return total;
}

size_t Layout::count() const { return nbytes() / width_of(dtype); }

Layout Layout::times(size_t rows) const {
    Layout table = *this;
    table.shape.insert(table.shape.begin(), rows);
    return table;
}

Tensor::Tensor(const Layout& zeros)
    : Layout(zeros), bytes_(std::make_shared<std::vector<char>>(nbytes())) {}

Tensor::Tensor(const Layout& layout, std::string_view bytes)
    : Layout(layout), bytes_(std::make_shared<std::vector<char>>(bytes.begin(), bytes.end())) {
    require(bytes.size() == nbytes(), "a tensor does not have the size of its shape");
}

double Tensor::at(size_t place) const {
    require(place < bytes_->size() / width_of(dtype), "a tensor has too few values");
    switch (dtype) {
        case DType::float32: return data<float>()[place];
        case DType::float16: return from_half(data<uint16_t>()[place]);
        case DType::int64: return static_cast<double>(data<int64_t>()[place]);
        case DType::int32: return data<int32_t>()[place];
        case DType::int8: return data<int8_t>()[place];
        default: return data<uint8_t>()[place];
    }
}

std::vector<double> Tensor::values() const {
    std::vector<double> all(count());
    for (size_t place = 0; place < all.size(); place++) all[place] = at(place);
    return all;
}

bool Tensor::is_finite() const {
    for (size_t place = count(); place--;) {
        if (!std::isfinite(at(place))) return false;
    }
    return true;
}

void Tensor::add_scalar(const Tensor& other) {
    require(shape.empty() && *this == other, "a sum changes its type");
    switch (dtype) {
        case DType::float32: *data<float>() += *other.data<float>(); break;
        case DType::int64: *data<uint64_t>() += *other.data<uint64_t>(); break;
        case DType::int32: *data<uint32_t>() += *other.data<uint32_t>(); break;
        default: throw Flaw("a sum is neither of float32 nor of whole numbers");
    }
}

}  // namespace gap_edge
