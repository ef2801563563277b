#include "photo.h"

#include <libexif/exif-data.h>
#include <png.h>
#include <stdio.h>
#include <stdlib.h>
#include <turbojpeg.h>

enum { kLargestFile = 256 << 20, kMostPixels = 100 << 20 };

static uint8_t* allocate(gap_edge_image* image, gap_edge_pixel_format format, int width,
                         int height) {
    const uint64_t pixels = (uint64_t)width * height;
    const size_t size = pixels * (format == GAP_EDGE_RGBA ? 4 : 3);
    uint8_t* data = pixels && pixels <= kMostPixels ? malloc(size) : NULL;
    *image = (gap_edge_image){format, width, height, .planes = {{.data = data, .size = size}}};
    return data;
}

static void read_orientation(const uint8_t* file, size_t size, gap_edge_image* image) {
    static const int rotations[] = {0, 0, 0, 180, 180, 90, 90, 270, 270};
    ExifData* exif = exif_data_new_from_data(file, size);
    if (!exif) return;
    const ExifEntry* entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    if (entry && entry->size >= 2) {
        const unsigned turn = exif_get_short(entry->data, exif_data_get_byte_order(exif));
        image->rotation = turn <= 8 ? rotations[turn] : 0;
        image->mirrored = turn == 2 || turn == 4 || turn == 5 || turn == 7;
    }
    exif_data_unref(exif);
}

static bool read_jpeg(const uint8_t* file, size_t size, int least_side, gap_edge_image* image) {
    tjhandle decoder = tjInitDecompress();
    int width, height, subsampling, colours, shrink = 1;
    bool whole = !tjDecompressHeader3(decoder, file, size, &width, &height, &subsampling, &colours);
    if (whole) {
        const int shorter = width < height ? width : height;
        while (least_side && shrink < 8 && shorter / (2 * shrink) >= least_side) shrink *= 2;
        width = (width + shrink - 1) / shrink;
        height = (height + shrink - 1) / shrink;
        uint8_t* data = allocate(image, GAP_EDGE_RGB, width, height);
        whole = data && !tjDecompress2(decoder, file, size, data, width, 0, height, TJPF_RGB, 0);
        read_orientation(file, size, image);
    }
    tjDestroy(decoder);
    return whole;
}

static bool read_png(const uint8_t* file, size_t size, gap_edge_image* image) {
    png_image png = {.version = PNG_IMAGE_VERSION};
    if (!png_image_begin_read_from_memory(&png, file, size)) return false;
    png.format = PNG_FORMAT_RGBA;
    uint8_t* data = allocate(image, GAP_EDGE_RGBA, (int)png.width, (int)png.height);
    const bool whole = data && png_image_finish_read(&png, NULL, data, 0, NULL);
    png_image_free(&png);
    return whole;
}

bool photo_read(const char* path, int least_side, gap_edge_image* image) {
    *image = (gap_edge_image){0};
    FILE* stream = fopen(path, "rb");
    if (!stream) return false;
    const long size = fseek(stream, 0, SEEK_END) ? 0 : ftell(stream);
    uint8_t* file = size > 0 && size <= kLargestFile ? malloc(size) : NULL;
    const bool whole =
        file && !fseek(stream, 0, SEEK_SET) && fread(file, size, 1, stream) &&
        (file[0] == 0xFF ? read_jpeg(file, size, least_side, image) : read_png(file, size, image));
    fclose(stream);
    free(file);
    if (!whole) photo_free(image);
    return whole;
}

void photo_free(gap_edge_image* image) {
    free((void*)image->planes[0].data);
    image->planes[0].data = NULL;
}
