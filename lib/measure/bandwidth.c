#include "measure/bandwidth.h"

#include "base/lock.h"
#include "measure/child.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 6, BYTES_IN_A_ROUND = 64 << 20 };

typedef struct {
    pthread_t thread;
    size_t bytes;
    atomic_int *reading; /* how many readers have yet to finish their rounds */
    double speed;
} Reader;

/* libc's memchr uses the widest loads that the CPU has, whatever flags kiln was built with. */
static double read_round(const char *data, size_t bytes)
{
    void *(*volatile search)(const void *, int, size_t) = memchr;
    size_t done = 0;
    double start = seconds_now();
    for (; done < BYTES_IN_A_ROUND; done += bytes)
        search(data, 0, bytes);
    return (double)done / (seconds_now() - start);
}

static void *keep_reading(void *context)
{
    Reader *reader = context;
    char *data = malloc(reader->bytes);
    if (data)
        memset(data, 1, reader->bytes);
    for (int round = 0; data && round < ROUNDS; round++)
        reader->speed = fmax(reader->speed, read_round(data, reader->bytes));
    /* The others must not have the memory to themselves for their last rounds. */
    atomic_fetch_sub(reader->reading, 1);
    while (data && atomic_load(reader->reading) > 0)
        read_round(data, reader->bytes);
    free(data);
    return NULL;
}

double measure_bandwidth(int threads, int64_t bytes)
{
    Reader *readers = calloc((size_t)threads, sizeof *readers);
    if (!readers || bytes <= 0 || machine_lock(LOCK_TO_TIME).failed) {
        free(readers);
        return 0;
    }
    atomic_int reading = threads;
    int started = 0;
    for (; started < threads; started++) {
        readers[started] = (Reader){.bytes = (size_t)bytes, .reading = &reading};
        if (pthread_create(&readers[started].thread, NULL, keep_reading, &readers[started]) != 0)
            break;
    }
    atomic_fetch_sub(&reading, threads - started);
    bool whole = started == threads;
    double speed = 0;
    for (int index = 0; index < started; index++) {
        pthread_join(readers[index].thread, NULL);
        speed += readers[index].speed;
        whole = whole && readers[index].speed > 0;
    }
    machine_unlock();
    free(readers);
    return whole ? speed : 0;
}
