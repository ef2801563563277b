// Images in the pixel formats that cameras deliver.
#pragma once

#include <vector>

#include "gap_edge.h"

namespace gap_edge {

// A caller's image, checked against its buffers, which it reads as rows of opaque RGB.
class Pixels {
public:
    explicit Pixels(const gap_edge_image& given);

    void read_row(size_t y, uint8_t* rgb) const;
    // Whether it is of one colour, as from a dead lens.
    bool is_flat() const;

    const gap_edge_image image;

private:
    const uint8_t* at(int plane, size_t x, size_t y) const {
        const gap_edge_plane& chosen = planes_[plane];
        return chosen.data + y * chosen.row_stride + x * chosen.pixel_stride;
    }
    void place(int plane, size_t width, size_t height, size_t pixel_bytes);
    bool has_alpha() const;
    void read_packed(size_t y, uint8_t* rgb) const;
    void read_yuv(size_t y, uint8_t* rgb) const;

    gap_edge_plane planes_[3] = {};
    bool blends_ = false;
};

}  // namespace gap_edge
