/* Facts about NVIDIA's generations. */
#include "target/cuda.h"

#include "base/integer.h"
#include "base/text.h"
#include "target/architecture.h"
#include "target/cuda_driver.h"

#include <math.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/utsname.h>

enum {
    KILOBYTE = 1024,
    WARP_SIZE = 32,
    BLOCK_THREADS = 1024,
    STATIC_SHARED_BYTES = 48 * KILOBYTE,
    THREAD_REGISTERS = 255,
    VECTOR_BYTES = 16,
};

/* Multiprocessors and the second cache are those of a typical card. Sizes are in kilobytes. */
typedef struct {
    const char *name;
    int multiprocessors, resident_threads, resident_blocks, resident_shared;
    int caches[2];
} Generation;

/* Oldest first, up to the newest that LLVM 19 knows. */
static const Generation generations[] = {
    {"sm_50", 5, 2048, 32, 64, {24, 2048}},      {"sm_52", 24, 2048, 32, 96, {48, 3072}},
    {"sm_53", 2, 2048, 32, 64, {24, 256}},       {"sm_60", 56, 2048, 32, 64, {24, 4096}},
    {"sm_61", 28, 2048, 32, 96, {48, 2816}},     {"sm_62", 2, 2048, 32, 64, {24, 512}},
    {"sm_70", 80, 2048, 32, 96, {128, 6144}},    {"sm_72", 8, 2048, 32, 96, {128, 512}},
    {"sm_75", 40, 1024, 16, 64, {96, 4096}},     {"sm_80", 108, 2048, 32, 164, {192, 40960}},
    {"sm_86", 82, 1536, 16, 100, {128, 6144}},   {"sm_87", 16, 1536, 16, 164, {192, 4096}},
    {"sm_89", 128, 1536, 24, 100, {128, 73728}}, {"sm_90", 132, 2048, 32, 228, {256, 51200}},
};

static const struct {
    const char *name;
    size_t offset;
    int lowest, highest;
} fields[] = {
#define FIELD(name, lowest, highest) {#name, offsetof(GpuLimits, name), lowest, highest}
    FIELD(warp_size, WARP_SIZE, WARP_SIZE),
    FIELD(block_threads, WARP_SIZE, BLOCK_THREADS),
    FIELD(block_shared_bytes, 0, 227 * KILOBYTE),
    FIELD(thread_local_bytes, 0, 512 * KILOBYTE),
    FIELD(virtual_threads, 1, 1024),
    FIELD(multiprocessors, 1, 4096),
    FIELD(resident_threads, WARP_SIZE, 1 << 16),
    FIELD(resident_blocks, 1, 1024),
    FIELD(resident_shared_bytes, 0, 1 << 24),
    FIELD(resident_registers, 1024, 1 << 24),
#undef FIELD
};

static int capability_of(const char *generation)
{
    return (int)strtol(generation + strlen("sm_"), NULL, 10);
}

static Target describe(Arena *arena, const Generation *generation)
{
    Target target = {
        .arch = "cuda",
        .cpu = generation->name,
        .threads = 1,
        .vector_bytes = VECTOR_BYTES,
        .registers = THREAD_REGISTERS,
        .gpu = {.warp_size = WARP_SIZE,
                .block_threads = BLOCK_THREADS,
                .block_shared_bytes = STATIC_SHARED_BYTES,
                .thread_local_bytes = 4 * KILOBYTE,
                .virtual_threads = WARP_SIZE / 4,
                .multiprocessors = generation->multiprocessors,
                .resident_threads = generation->resident_threads,
                .resident_blocks = generation->resident_blocks,
                .resident_shared_bytes = generation->resident_shared * KILOBYTE,
                .resident_registers = 64 * KILOBYTE,
                .capability = capability_of(generation->name)},
    };
    PUSH(arena, target.keys, "cuda");
    PUSH(arena, target.keys, "gpu");
    for (int level = 0; level < COUNT(generation->caches); level++)
        target.caches[level] = (int64_t)generation->caches[level] * KILOBYTE;
    return target;
}

Error cuda_describe_generation(Arena *arena, const char *generation, Target *target)
{
    Text known = {.arena = arena};
    for (int i = 0; i < COUNT(generations); i++) {
        if (same_text(generation, generations[i].name)) {
            *target = describe(arena, &generations[i]);
            return success();
        }
        text_add(&known, "%s%s", i ? ", " : "", generations[i].name);
    }
    return failure("unknown GPU generation `%.32s`; these are known: %s (newer cards run code "
                   "for the last)",
                   generation, text_string(&known));
}

static double in_units(double amount, double unit)
{
    return ceil(amount / unit) * unit;
}

/* A warp's registers come from one quarter of the file, or on sm_60 from one half. A block must
 * still fit as if there were quarters, and two of the Tegras let it have only half of them all. */
static double blocks_by_registers(const GpuLimits *limits, double warps, double registers)
{
    double of_warp = in_units(registers * limits->warp_size, 256);
    bool halved = limits->capability == 53 || limits->capability == 62;
    if (of_warp * in_units(warps, 4) > limits->resident_registers / (halved ? 2.0 : 1.0))
        return 0;
    double parts = limits->capability == 60 ? 2 : 4;
    return parts * floor(limits->resident_registers / parts / of_warp) / warps;
}

/* From sm_80 on, the driver takes a kilobyte in each block. Before sm_70, none can ask for more
 * than it may declare; from then on the memory is carved out of L1, 8 kilobytes at least. */
static double blocks_by_shared_memory(const GpuLimits *limits, double bytes)
{
    if (limits->capability < 70 && bytes > STATIC_SHARED_BYTES)
        return 0;
    double granted =
        limits->capability >= 80 ? in_units(bytes + KILOBYTE, 128) : in_units(bytes, 256);
    double carved =
        fmax(limits->resident_shared_bytes, limits->capability >= 70 ? 8 * KILOBYTE : 0);
    return granted > 0 ? carved / granted : INFINITY;
}

double cuda_resident_blocks(const GpuLimits *limits, double threads, double registers,
                            double shared_bytes)
{
    if (threads > BLOCK_THREADS)
        return 0;
    double warps = ceil(threads / limits->warp_size);
    double blocks =
        fmin(limits->resident_threads / (warps * limits->warp_size), limits->resident_blocks);
    blocks = fmin(blocks, blocks_by_registers(limits, warps, registers));
    return floor(fmin(blocks, blocks_by_shared_memory(limits, shared_bytes)));
}

static int device_capability(const CudaDevice *device)
{
    return (10 * device->major) + device->minor;
}

Error cuda_describe_present(Arena *arena, Target *target)
{
    CudaDevice device;
    Error error = cuda_describe_device(&device);
    if (error.failed)
        return failure("%s; to tune for a card elsewhere, name its generation, as in `cuda:sm_90`",
                       error.message);
    int row = COUNT(generations) - 1;
    while (row >= 0 && capability_of(generations[row].name) > device_capability(&device))
        row--;
    if (row < 0)
        return failure("this GPU (%s) is sm_%d, and kiln needs %s or later", device.name,
                       device_capability(&device), generations[0].name);
    *target = describe(arena, &generations[row]);
    GpuLimits *limits = &target->gpu;
    target->caches[1] = device.l2_bytes;
    limits->multiprocessors = device.multiprocessors;
    limits->block_threads = (int)smaller(device.threads_per_block, BLOCK_THREADS);
    limits->block_shared_bytes = (int)smaller(device.shared_bytes_per_block, STATIC_SHARED_BYTES);
    limits->resident_threads = device.threads_per_multiprocessor;
    limits->resident_shared_bytes = device.shared_bytes_per_multiprocessor;
    limits->resident_registers = device.registers_per_multiprocessor;
    return success();
}

Error cuda_runs_here(const Target *target)
{
    CudaDevice device;
    TRY(cuda_describe_device(&device));
    if (device_capability(&device) < target->gpu.capability)
        return failure("this GPU (%s) is sm_%d, so it cannot run code for %s", device.name,
                       device_capability(&device), target->cpu);
    return success();
}

Error cuda_host_target(Arena *arena, Target *target)
{
    struct utsname system = {0};
    uname(&system);
    TRY(target_from_name(arena, system.machine, target));
    target->threads = 1;
    return success();
}

Error cuda_read_limits(Arena *arena, const json_t *json, GpuLimits *limits)
{
    if (json && !json_is_object(json))
        return failure("target.gpu must be an object");
    for (int i = 0; i < COUNT(fields); i++)
        TRY(target_read_count(json_object_get(json, fields[i].name),
                              arena_format(arena, "gpu.%s", fields[i].name), fields[i].lowest,
                              fields[i].highest, (int *)((char *)limits + fields[i].offset)));
    return success();
}

json_t *cuda_limits_to_json(const GpuLimits *limits)
{
    json_t *json = json_object();
    for (int i = 0; i < COUNT(fields); i++) {
        const int *value = (const int *)((const char *)limits + fields[i].offset);
        json_object_set_new(json, fields[i].name, json_integer(*value));
    }
    return json;
}
