#include "measure/peak.h"

#include "base/lock.h"
#include "measure/child.h"
#include "target/host.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { CHAINS = 12, STEPS = 100000, ROUNDS = 100 };
enum { READING_ROUNDS = 6, BYTES_IN_A_ROUND = 64 << 20 };

#ifdef __x86_64__
/* Twelve independent chains, which no compiler flag can change. */
#define SPIN(kind)                                                                                 \
    __asm__ volatile("vzeroall\n1:\n\t.irp n,0,1,2,3,4,5,6,7,8,9,10,11\n\t"                        \
                     "vfmadd231ps %%" kind "15, %%" kind "15, %%" kind "\\n\n\t.endr\n\t"          \
                     "dec %0\n\tjnz 1b\n\tvzeroupper"                                              \
                     : "+r"(steps)                                                                 \
                     :                                                                             \
                     : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7",       \
                       "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15")

static int spin(int vector_bytes)
{
    int64_t steps = STEPS;
    if (vector_bytes >= 64) {
        SPIN("zmm");
        return 16;
    }
    SPIN("ymm");
    return 8;
}
#elif defined(__aarch64__)
/* Twelve chains cannot fill four units of latency four, so this takes two steps at once. */
#define EACH_CHAIN ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23\n\t"

static int spin(int vector_bytes)
{
    int64_t steps = STEPS / 2;
    __asm__ volatile("movi v31.4s, #0\n\t" EACH_CHAIN "movi v\\n\\().4s, #0\n\t.endr\n"
                     "1:\n\t" EACH_CHAIN "fmla v\\n\\().4s, v31.4s, v31.4s\n\t.endr\n\t"
                     "subs %0, %0, #1\n\tb.ne 1b"
                     : "+r"(steps)
                     :
                     : "cc", "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10",
                       "v11", "v12", "v13", "v14", "v15", "v16", "v17", "v18", "v19", "v20", "v21",
                       "v22", "v23", "v31");
    return vector_bytes / (int)sizeof(float);
}
#endif

double measure_core_peak(const Target *target)
{
    if (!(target_has(target, "fma") || target_has(target, "neon")) || host_is_emulated() ||
        target_runs_here(target).failed || machine_lock(LOCK_TO_TIME).failed)
        return 0;
    double best = 0;
    for (int round = 0; round < ROUNDS; round++) {
        double start = seconds_now();
        int lanes = spin(target->vector_bytes);
        best = fmax(best, 2.0 * lanes * CHAINS * STEPS / (seconds_now() - start));
    }
    machine_unlock();
    return best;
}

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
    for (int round = 0; data && round < READING_ROUNDS; round++)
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
