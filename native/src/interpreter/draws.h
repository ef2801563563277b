// The random generator. It has no state, so a resumed run and any other host draw the same.
#pragma once

#include <algorithm>
#include <numeric>

#include "tensor.h"

namespace gap_edge::draws {

// MurmurHash3's 32-bit finalizer.
inline uint32_t mix(uint32_t x) {
    x = (x ^ x >> 16) * 0x85EBCA6Bu;
    x = (x ^ x >> 13) * 0xC2B2AE35u;
    return x ^ x >> 16;
}

inline uint32_t bits(uint32_t key, uint32_t place) { return mix(mix(place + key) ^ key); }

inline uint32_t key(const std::string& name, std::vector<size_t> words) {
    for (const uint8_t byte : name) words.push_back(byte);
    uint32_t state = 0;
    for (const uint32_t word : words) state = mix(state + word + 0x9E3779B9u);
    return state;
}

// Numbers strictly between 0 and 1, from place `start` of the stream.
inline Tensor uniform(uint32_t key, const Shape& shape, uint32_t start = 0) {
    Tensor values({DType::float32, shape});
    std::generate_n(values.data<float>(), values.count(),
                    [&] { return ((bits(key, start++) >> 9) + 0.5f) / (1 << 23); });
    return values;
}

// A permutation. The stream never repeats a word, so there are no ties.
inline std::vector<int64_t> shuffle(uint32_t key, size_t count) {
    std::vector<int64_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(),
              [key](uint32_t a, uint32_t b) { return bits(key, a) < bits(key, b); });
    return order;
}

}  // namespace gap_edge::draws
