/* A libcuda.so.1 with one card, an sm_90, for tests on machines that have none. It is as strict as
 * the real one about contexts, pointers and launch limits, and a fault ruins the context.
 *   FAKE_GPU_FAIL="FUNCTION RESULT"  makes that function fail
 *   FAKE_GPU_LOG=FILE                lists the calls, one a line, and "evicted" after a write that
 *                                    fills the L2 cache */
#include "ptx.h"

#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#pragma GCC visibility push(default)

enum {
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    NO_DEVICE = 100,
    INVALID_CONTEXT = 201,
    INVALID_PTX = 218,
    UNSUPPORTED_PTX_VERSION = 222,
    NOT_FOUND = 500,
    ILLEGAL_ADDRESS = 700,
};
enum { MOST_SHARED_BYTES = 232448, L2_BYTES = 1 << 20 };

static pid_t initialised_in;
static int retained, ruin;
static _Thread_local void *contexts[8];
static _Thread_local int depth;

static void note(const char *event)
{
    const char *path = getenv("FAKE_GPU_LOG");
    FILE *log = path ? fopen(path, "ae") : NULL;
    if (log) {
        fprintf(log, "%s\n", event);
        fclose(log);
    }
}

static int enter(const char *function, bool needs_context)
{
    note(function);
    const char *fail = getenv("FAKE_GPU_FAIL");
    size_t length = strlen(function);
    if (fail && strncmp(fail, function, length) == 0 && fail[length] == ' ')
        return (int)strtol(fail + length, NULL, 10);
    if (initialised_in != getpid())
        return NOT_INITIALIZED;
    if (!needs_context)
        return 0;
    return contexts[depth] && retained > 0 ? ruin : INVALID_CONTEXT;
}

#define ENTER(needs_context)                                                                       \
    do {                                                                                           \
        int refusal = enter(__func__, needs_context);                                              \
        if (refusal)                                                                               \
            return refusal;                                                                        \
    } while (0)

/* NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's. */

int cuGetErrorName(int result, const char **name)
{
#define NAME(result)                                                                               \
    case result:                                                                                   \
        *name = "CUDA_ERROR_" #result;                                                             \
        return 0
    switch (result) {
        NAME(INVALID_VALUE);
        NAME(OUT_OF_MEMORY);
        NAME(NOT_INITIALIZED);
        NAME(NO_DEVICE);
        NAME(INVALID_CONTEXT);
        NAME(INVALID_PTX);
        NAME(UNSUPPORTED_PTX_VERSION);
        NAME(NOT_FOUND);
        NAME(ILLEGAL_ADDRESS);
    default:
        return INVALID_VALUE;
    }
}

/* The real driver cannot be used by the child of a process that used it. */
int cuInit(unsigned flags)
{
    initialised_in = initialised_in ? initialised_in : getpid();
    ENTER(false);
    return flags ? INVALID_VALUE : 0;
}

int cuDeviceGet(int *device, int ordinal)
{
    ENTER(false);
    *device = ordinal;
    return ordinal ? INVALID_VALUE : 0;
}

int cuDeviceGetName(char *name, int length, int device)
{
    ENTER(false);
    snprintf(name, (size_t)length, "Fake GPU %d", device);
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    static const int values[] = {
        [1] = 1024,  [10] = 32, [12] = 65536,  [16] = 7,     [38] = L2_BYTES,
        [39] = 2048, [75] = 9,  [81] = 233472, [82] = 65536, [97] = MOST_SHARED_BYTES};
    ENTER(false);
    *value = attribute < COUNT(values) ? values[attribute] : 0;
    return device ? INVALID_VALUE : 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device)
{
    ENTER(false);
    retained++;
    *context = &retained;
    return device ? INVALID_VALUE : 0;
}

int cuDevicePrimaryCtxRelease_v2(int device)
{
    ENTER(false);
    return device || retained-- == 0 ? INVALID_VALUE : 0;
}

int cuCtxGetCurrent(void **context)
{
    ENTER(false);
    *context = contexts[depth];
    return 0;
}

int cuCtxSetCurrent(void *context)
{
    ENTER(false);
    contexts[depth] = context;
    return 0;
}

int cuCtxPushCurrent_v2(void *context)
{
    ENTER(false);
    if (context != &retained || depth + 1 == COUNT(contexts))
        return INVALID_VALUE;
    contexts[++depth] = context;
    return 0;
}

int cuCtxPopCurrent_v2(void **context)
{
    ENTER(false);
    if (depth == 0)
        return INVALID_CONTEXT;
    *context = contexts[depth--];
    return 0;
}

int cuCtxSynchronize(void)
{
    return enter(__func__, true);
}

/* A stream is a counter of what was done on it, which a test can read. */
static int use_stream(int *stream)
{
    if (stream)
        ++*stream;
    return 0;
}

int cuStreamSynchronize(int *stream)
{
    ENTER(true);
    return use_stream(stream);
}

int cuMemAlloc_v2(uint64_t *pointer, size_t bytes)
{
    ENTER(true);
    if (bytes == 0)
        return INVALID_VALUE;
    *pointer = global_allocate(bytes);
    return *pointer ? 0 : OUT_OF_MEMORY;
}

int cuMemFree_v2(uint64_t pointer)
{
    ENTER(true);
    return global_free(pointer) ? 0 : INVALID_VALUE;
}

static int copy(void *to, const void *from, size_t bytes)
{
    return to && from && memcpy(to, from, bytes) ? 0 : INVALID_VALUE;
}

int cuMemcpyHtoD_v2(uint64_t to, const void *from, size_t bytes)
{
    ENTER(true);
    return copy(global_at(to, bytes), from, bytes);
}

int cuMemcpyDtoH_v2(void *to, uint64_t from, size_t bytes)
{
    ENTER(true);
    return copy(to, global_at(from, bytes), bytes);
}

int cuMemcpyDtoHAsync_v2(void *to, uint64_t from, size_t bytes, int *stream)
{
    return use_stream(stream) + cuMemcpyDtoH_v2(to, from, bytes);
}

int cuMemsetD8_v2(uint64_t to, unsigned char byte, size_t bytes)
{
    ENTER(true);
    char *memory = global_at(to, bytes);
    if (memory && bytes >= L2_BYTES)
        note("evicted");
    return memory && memset(memory, byte, bytes) ? 0 : INVALID_VALUE;
}

int cuMemsetD8Async(uint64_t to, unsigned char byte, size_t bytes, int *stream)
{
    return use_stream(stream) + cuMemsetD8_v2(to, byte, bytes);
}

int cuModuleLoadData(PtxModule **module, const char *text)
{
    ENTER(true);
    Arena arena = {0};
    PtxModule *made = NEW(&arena, PtxModule);
    made->arena = arena;
    Error error = ptx_parse(text, made);
    if (error.failed) {
        fprintf(stderr, "fake GPU: %s\n", error.message);
        return INVALID_PTX;
    }
    *module = made;
    return 0;
}

int cuModuleUnload(const PtxModule *module)
{
    ENTER(true);
    Arena arena = module->arena;
    arena_free(&arena);
    return 0;
}

int cuModuleGetFunction(Entry **entry, const PtxModule *module, const char *name)
{
    ENTER(true);
    for (int i = 0; i < module->entries.count; i++) {
        *entry = module->entries.items[i];
        if (same_text((*entry)->name, name))
            return 0;
    }
    return NOT_FOUND;
}

int cuFuncSetAttribute(Entry *entry, int attribute, int value)
{
    ENTER(true);
    if (attribute != 8 || value > MOST_SHARED_BYTES)
        return INVALID_VALUE;
    entry->most_shared_bytes = (uint64_t)value;
    return 0;
}

/* As on a card, a kernel's fault is reported by the next call. */
int cuLaunchKernel(const Entry *entry, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   int *stream, void *const *parameters, void *const *extra)
{
    ENTER(true);
    uint64_t threads = (uint64_t)block_x * block_y * block_z;
    if (extra || threads == 0 || threads > entry->most_threads || block_z > 64 ||
        shared_bytes > entry->most_shared_bytes || grid_x - 1 >= INT32_MAX ||
        grid_y - 1 >= UINT16_MAX || grid_z - 1 >= UINT16_MAX)
        return INVALID_VALUE;
    Error fault =
        ptx_launch(entry, (const unsigned[]){grid_x, grid_y, grid_z},
                   (const unsigned[]){block_x, block_y, block_z}, shared_bytes, parameters[0]);
    if (fault.failed) {
        fprintf(stderr, "fake GPU: %s\n", fault.message);
        ruin = ILLEGAL_ADDRESS;
    }
    return use_stream(stream);
}

int cuEventCreate(struct timespec **event, unsigned flags)
{
    static Arena events;
    ENTER(true);
    *event = NEW(&events, struct timespec);
    return flags ? INVALID_VALUE : 0;
}

int cuEventRecord(struct timespec *event, int *stream)
{
    ENTER(true);
    clock_gettime(CLOCK_MONOTONIC, event);
    return use_stream(stream);
}

int cuEventSynchronize(const struct timespec *event)
{
    ENTER(true);
    return event ? 0 : INVALID_VALUE;
}

int cuEventElapsedTime(float *milliseconds, const struct timespec *start,
                       const struct timespec *end)
{
    ENTER(true);
    *milliseconds = ((float)(end->tv_sec - start->tv_sec) * 1e3F) +
                    ((float)(end->tv_nsec - start->tv_nsec) * 1e-6F);
    return 0;
}

/* NOLINTEND(readability-identifier-naming) */

#pragma GCC visibility pop
