/* Makes every call from several threads at once, for the sanitizers to watch.
 *
 *     gap-edge-stress BUNDLE OUT FRAMES PHOTO...
 */

#include <gap_edge.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "photo.h"

enum { kPhotos = 120, kRuns = 3, kPause = 20000 };

static const char* out;
static gap_edge_adaptation* adaptation;
static gap_edge_classifier* classifier;
static gap_edge_image photos[kPhotos];
static atomic_int finished, predictions, switches;
static atomic_bool done;

#define EXPECT(condition) expect(condition, __LINE__)

static void expect(bool holds, int line) {
    if (holds) return;
    fprintf(stderr, "Line %d failed. The last error: %s\n", line, gap_edge_error_message());
    abort();
}

static void* add(void* unused) {
    for (int index = 0; !done; index = (index + 1) % kPhotos) {
        gap_edge_info info;
        EXPECT(!gap_edge_get_info(adaptation, &info));
        const char* label = info.takes_labels && index % 50 == 0 ? info.classes[0] : NULL;
        EXPECT(!gap_edge_add(adaptation, &photos[index], label, NULL));
        if (index == 1) EXPECT(!gap_edge_add_check(adaptation, &photos[1], info.classes[1]));
        usleep(kPause);
    }
    return unused;
}

static void* predict(void* unused) {
    while (!done) {
        bool changed;
        gap_edge_prediction prediction;
        EXPECT(!gap_edge_classifier_refresh(classifier, &changed));
        EXPECT(!gap_edge_predict(classifier, &photos[predictions++ % kPhotos], &prediction));
        float total = 0;
        for (size_t at = 0; at < prediction.class_count; at++)
            total += prediction.probabilities[at];
        EXPECT(fabsf(total - 1) < 1e-3 && *prediction.label && !prediction.warning);
        switches += changed;
        usleep(kPause);
    }
    return unused;
}

static bool cancel_at_times(const gap_edge_progress* progress, void* steps) {
    EXPECT(progress->fraction >= 0 && progress->fraction <= 1);
    return ++*(int*)steps % 97;
}

static void* run(void* unused) {
    int steps = 0;
    const gap_edge_slice slice = {
        .max_steps = 40, .on_progress = cancel_at_times, .user_data = &steps};
    while (finished < kRuns) {
        gap_edge_record record;
        const gap_edge_code code = gap_edge_run(adaptation, &slice, &record);
        EXPECT(!code || code == GAP_EDGE_ERROR_BUSY || code == GAP_EDGE_ERROR_TOO_FEW);
        if (!code && record.outcome != GAP_EDGE_PAUSED) finished++;
        usleep(kPause);
    }
    done = true;
    return unused;
}

static void* undo(void* unused) {
    while (!finished) usleep(kPause);
    gap_edge_code code;
    while ((code = gap_edge_rollback(out)) == GAP_EDGE_ERROR_BUSY) usleep(kPause / 10);
    EXPECT(!code);
    while ((code = gap_edge_release(out)) == GAP_EDGE_ERROR_BUSY) usleep(kPause / 10);
    EXPECT(!code && !gap_edge_clear(adaptation));
    return unused;
}

int main(int count, char** words) {
    EXPECT(count >= 4 + kPhotos);
    gap_edge_settings settings = gap_edge_default_settings();
    settings.epochs = 2;
    settings.threads = 1;
    settings.max_images = 100;
    settings.save_every = 0.05;
    out = words[2];
    EXPECT(!gap_edge_open(words[1], out, words[3], &settings, &adaptation));
    EXPECT(!gap_edge_classifier_open(out, 1, &classifier));
    for (int index = 0; index < kPhotos; index++) {
        EXPECT(photo_read(words[4 + index], 0, &photos[index]));
        EXPECT(!gap_edge_add(adaptation, &photos[index], NULL, NULL));
    }

    void* (*const jobs[])(void*) = {add, add, predict, predict, run, run, undo};
    enum { kThreads = sizeof jobs / sizeof *jobs };
    pthread_t threads[kThreads];
    for (int at = 0; at < kThreads; at++)
        EXPECT(!pthread_create(&threads[at], NULL, jobs[at], NULL));
    for (int at = 0; at < kThreads; at++) pthread_join(threads[at], NULL);

    EXPECT(switches > 0 && !gap_edge_close(adaptation));
    gap_edge_classifier_close(classifier);
    for (int index = 0; index < kPhotos; index++) photo_free(&photos[index]);
    printf("%d runs beside %d predictions, by %d models.\n", finished, predictions, switches + 1);
    return 0;
}
