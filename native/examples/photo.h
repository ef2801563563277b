/* Stands in for an app's camera: reads JPEG and PNG files. It ignores colour profiles. */
#ifndef PHOTO_H
#define PHOTO_H

#include <gap_edge.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A large JPEG is shrunk as far as `least_side` allows, unless that is 0. */
bool photo_read(const char* path, int least_side, gap_edge_image* image);
void photo_free(gap_edge_image* image);

#ifdef __cplusplus
}
#endif

#endif
