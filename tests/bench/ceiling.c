/* usage: ceiling THREADS [BYTES]
 * Prints the machine's f32 operations a second in multiply-adds that touch no memory, or the
 * bytes a second at which it reads a buffer of that size over and over. */
#include "stopwatch.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined __AVX512F__
enum { VECTOR_BYTES = 64 };
#elif defined __AVX__
enum { VECTOR_BYTES = 32 };
#else
enum { VECTOR_BYTES = 16 };
#endif

typedef float Vector __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t Bits __attribute__((vector_size(VECTOR_BYTES)));

/* Enough independent chains to hide the latency, and few enough for sixteen registers. */
enum { CHAINS = 12, CHAIN_LENGTH = 100000, LANES = VECTOR_BYTES / sizeof(float) };
/* A call reads at least CALL_BYTES, so that starting the threads does not count. */
enum { UNROLL = 4, CALL_BYTES = 16 << 20 };

typedef struct {
    int threads;
    const Bits *buffer;
    size_t share; /* vectors for each thread */
    size_t passes;
} Probe;

static void multiply_add(void)
{
    volatile float opaque = 0.5F;
    Vector factor = (Vector){0} + opaque, chains[CHAINS];
    for (int chain = 0; chain < CHAINS; chain++)
        chains[chain] = factor + (float)chain;
    for (int step = 0; step < CHAIN_LENGTH; step++) {
#pragma GCC unroll 12
        for (int chain = 0; chain < CHAINS; chain++)
            chains[chain] = chains[chain] * factor + factor;
    }
    volatile Vector kept = factor;
#pragma GCC unroll 12
    for (int chain = 0; chain < CHAINS; chain++)
        kept += chains[chain];
    (void)kept;
}

static void read_vectors(const volatile Bits *vectors, size_t count)
{
    for (size_t at = 0; at < count; at += UNROLL) {
#pragma GCC unroll 4
        for (size_t next = 0; next < UNROLL; next++)
            (void)vectors[at + next];
    }
}

static void run_probe(void *state)
{
    const Probe *probe = state;
#pragma omp parallel for num_threads(probe->threads) schedule(static)
    for (int thread = 0; thread < probe->threads; thread++) {
        if (!probe->buffer)
            multiply_add();
        for (size_t pass = 0; probe->buffer && pass < probe->passes; pass++)
            read_vectors(probe->buffer + (size_t)thread * probe->share, probe->share);
    }
}

static double measure_peak(int threads)
{
    Probe probe = {.threads = threads};
    return 2.0 * LANES * CHAINS * CHAIN_LENGTH * threads / time_call((Call){run_probe, &probe});
}

/* 0 if there is no room for the buffer. */
static double measure_bandwidth(int threads, size_t wanted)
{
    size_t share = (wanted / sizeof(Bits) / (size_t)threads / UNROLL + 1) * UNROLL;
    size_t bytes = share * (size_t)threads * sizeof(Bits);
    Bits *buffer = aligned_alloc(sizeof(Bits), bytes);
    if (!buffer)
        return 0;
    /* Pages that were never written are all one page of zeros. */
    memset(buffer, 1, bytes);
    Probe probe = {threads, buffer, share, CALL_BYTES / bytes + 1};
    double seconds = time_call((Call){run_probe, &probe});
    free(buffer);
    return (double)(bytes * probe.passes) / seconds;
}

int main(int argc, char **argv)
{
    int threads = argc == 2 || argc == 3 ? (int)strtol(argv[1], NULL, 10) : 0;
    if (threads < 1) {
        fputs("usage: ceiling THREADS [BYTES]\n", stderr);
        return 2;
    }
    double rate =
        argc == 2 ? measure_peak(threads) : measure_bandwidth(threads, strtoull(argv[2], NULL, 10));
    if (rate == 0) {
        fputs("bench: no room for the buffer that measures bandwidth\n", stderr);
        return 1;
    }
    printf("%.0f\n", rate);
    return 0;
}
