/* A whole app, with photo files for its camera.
 *
 *     gap-edge-example adapt model.gap adapted frames [PHOTO...]
 *     gap-edge-example predict adapted PHOTO...
 *     gap-edge-example rollback adapted
 *
 * Stop `adapt` with Ctrl-C, or kill it, and the same command goes on from there.
 */

#include <gap_edge.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "photo.h"

enum { kMostThreads = 4 };

static atomic_bool cancelled;

static void cancel(int number) {
    (void)number;
    cancelled = true;
}

static void check(gap_edge_code code) {
    if (code == GAP_EDGE_OK) return;
    fprintf(stderr, "%s\n", gap_edge_error_message());
    fflush(stdout);
    _Exit(1); /* Other threads may still be at work. */
}

static bool read_or_skip(const char* path, int least_side, gap_edge_image* image) {
    if (photo_read(path, least_side, image)) return true;
    fprintf(stderr, "Skipped %s, which is not a whole JPEG or PNG file.\n", path);
    return false;
}

typedef struct {
    gap_edge_adaptation* adaptation;
    char** photos;
    int count;
    atomic_int next;
} Roll;

static void* add_photos(void* shared) {
    Roll* roll = shared;
    gap_edge_info info;
    check(gap_edge_get_info(roll->adaptation, &info));
    for (int index; !cancelled && (index = roll->next++) < roll->count;) {
        gap_edge_image image;
        if (!read_or_skip(roll->photos[index], info.least_side, &image)) continue;
        check(gap_edge_add(roll->adaptation, &image, NULL, roll->photos[index]));
        photo_free(&image);
    }
    return NULL;
}

/* Each frame is computed on the thread that adds it, so a whole roll gains from several. */
static void add_on_each_core(Roll* roll) {
    pthread_t others[kMostThreads];
    const long cores = sysconf(_SC_NPROCESSORS_ONLN);
    int started = 0;
    while (started + 1 < cores && started + 1 < kMostThreads &&
           pthread_create(&others[started], NULL, add_photos, roll) == 0) {
        started++;
    }
    add_photos(roll);
    while (started) pthread_join(others[--started], NULL);
}

static bool show_progress(const gap_edge_progress* progress, void* user_data) {
    (void)user_data;
    if (isatty(STDERR_FILENO)) fprintf(stderr, "Adapting: %3.0f%%\r", 100 * progress->fraction);
    return !cancelled;
}

static void adapt(const char* bundle, const char* out, const char* frames, char** photos,
                  int count) {
    Roll roll = {.photos = photos, .count = count};
    signal(SIGINT, cancel);
    signal(SIGTERM, cancel);
    check(gap_edge_open(bundle, out, frames, NULL, &roll.adaptation));
    add_on_each_core(&roll);
    if (!cancelled) {
        const gap_edge_slice slice = {.on_progress = show_progress};
        gap_edge_record record;
        check(gap_edge_run(roll.adaptation, &slice, &record));
        printf("%s, on %zu photos. %s\n", record.reason_code, record.images, record.reason);
    }
    check(gap_edge_close(roll.adaptation));
}

static void predict(const char* model, char** photos, int count) {
    gap_edge_classifier* classifier;
    check(gap_edge_classifier_open(model, 0, &classifier));
    for (int index = 0; index < count; index++) {
        gap_edge_image image;
        gap_edge_prediction prediction;
        if (!read_or_skip(photos[index], 0, &image)) continue;
        check(gap_edge_predict(classifier, &image, &prediction));
        printf("%s\t%s\t%.4f\n", photos[index], prediction.label, prediction.confidence);
        photo_free(&image);
    }
    gap_edge_classifier_close(classifier);
}

int main(int count, char** words) {
    if (count >= 5 && !strcmp(words[1], "adapt")) {
        adapt(words[2], words[3], words[4], words + 5, count - 5);
    } else if (count >= 4 && !strcmp(words[1], "predict")) {
        predict(words[2], words + 3, count - 3);
    } else if (count == 3 && !strcmp(words[1], "rollback")) {
        check(gap_edge_rollback(words[2]));
    } else {
        fputs(
            "Give one of:\n  adapt BUNDLE OUT FRAMES [PHOTO...]\n  predict OUT PHOTO...\n"
            "  rollback OUT\n",
            stderr);
        return 2;
    }
    return 0;
}
