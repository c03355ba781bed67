/* Turns a launch's counts into seconds, for a usual card. The figures are round ones from
 * NVIDIA's designs, not measurements; only the order of a task's schedules matters. */
#include "cost/gpu.h"
#include "sketch/access.h"
#include "target/cuda.h"

#include <math.h>

static const double HERTZ = 1.5e9, LAUNCH_SECONDS = 2.5e-6;

/* What one multiprocessor does in a cycle. */
static const double WARPS_ISSUED = 4, SECTORS_SERVED = 4, L2_BYTES = 32, DRAM_BYTES = 12;

/* Cycles that one thread waits. */
static const double ARITHMETIC_WAIT = 4, SHARED_WAIT = 25, GLOBAL_WAIT = 400, BARRIER_WAIT = 30;

/* Registers for addresses and counters, and the most loads that are under way in registers. */
static const double SPARE_REGISTERS = 24, MOST_IN_FLIGHT = 32;

static double words_of(const Stage *stage)
{
    return ceil(type_info[stage->buffer->type].bytes / 4.0);
}

static void count_resources(const Target *target, GpuLaunch *launch, Store *const *stores,
                            int count)
{
    double kept = SPARE_REGISTERS;
    double passing = 0;
    for (int i = 0; i < count; i++) {
        const GpuStore *store = stores[i]->gpu;
        const Stage *stage = store->stage;
        double loaded = store->traffic[SPACE_GLOBAL].bytes / 4;
        passing =
            fmax(passing, fmin(loaded + (store->traffic[SPACE_SHARED].bytes / 4), MOST_IN_FLIGHT));
        kept += store->accumulators * words_of(stage);
        if (!stage_is_shared(stage))
            continue;
        kept += stage->double_buffered ? store->copies * words_of(stage) : 0;
        launch->shared_bytes +=
            (double)stage->buffer->elements->constant * type_info[stage->buffer->type].bytes;
    }
    double threads = WARP_SIZE * launch->warps * fmax((double)launch->launch->resident_blocks, 1);
    double allowed =
        fmin(target->registers, 8 * floor(target->gpu.resident_registers / (8 * threads)));
    launch->registers = kept + passing;
    launch->spilled = fmax(launch->registers - allowed, 0);
}

static void count_occupancy(const GpuLimits *limits, GpuLaunch *launch)
{
    launch->resident = fmax(cuda_resident_blocks(limits, launch->threads,
                                                 fmax(launch->registers - launch->spilled, 1),
                                                 launch->shared_bytes),
                            1);
    launch->occupancy =
        fmin(launch->resident * launch->warps * WARP_SIZE / limits->resident_threads, 1);
    launch->waves = launch->blocks / limits->multiprocessors / launch->resident;
    launch->balance =
        launch->blocks / limits->multiprocessors / ceil(launch->blocks / limits->multiprocessors);
}

/* Timed calls follow one another, so tensors that fit the second cache stay there. */
static double uncached_share(const Profile *profile)
{
    const Task *task = profile->program->schedule->task;
    double bytes = 1 + (double)workload_bytes(task->workload, task->points[0], false);
    return fmax(1 - ((double)profile->target->caches[1] / 2 / bytes), 0);
}

/* How long one thread would take if it had the multiprocessor to itself. */
static double thread_cycles(const GpuStore *store, double instructions, double sharers)
{
    double chain = store->accumulators > 0 ? store->copies / store->accumulators : 1;
    double waits = 0;
    for (int i = 0; i < store->accesses.count; i++) {
        const GpuAccess *access = &store->accesses.items[i];
        if (access->written)
            continue;
        double wait = access->space == SPACE_SHARED ? SHARED_WAIT : GLOBAL_WAIT;
        waits = fmax(waits, wait * ceil(access->elements / MOST_IN_FLIGHT));
    }
    if (store->stage->double_buffered)
        waits /= 4;
    double shuffles = log2(store->team) * store->accumulators;
    /* Copies that are fetched together wait together. */
    return (store->runs * (fmax(instructions, chain * ARITHMETIC_WAIT) + (waits / sharers))) +
           (store->barriers * BARRIER_WAIT / sharers) + (store->starts * shuffles * SHARED_WAIT);
}

static void set_bounds(const Profile *profile, const GpuStore *store, double sharers,
                       double *bounds)
{
    const GpuLaunch *launch = store->launch;
    double multiprocessors = profile->target->gpu.multiprocessors;
    double blocks = ceil(launch->blocks / multiprocessors);
    GpuTraffic global = store->traffic[SPACE_GLOBAL];
    GpuTraffic shared = store->traffic[SPACE_SHARED];
    double spills = store->accumulators > 0
                        ? 2 * store->copies * fmin(launch->spilled / store->accumulators, 1)
                        : 0;
    double instructions =
        store->arithmetic + store->overhead + global.instructions + shared.instructions + spills;
    double shuffles = store->starts * log2(store->team) * store->accumulators;
    double distinct = 0;
    for (int i = 0; i < store->accesses.count; i++) {
        const GpuAccess *access = &store->accesses.items[i];
        double whole = evaluate_index(&profile->domain, access->buffer->elements) *
                       type_info[access->buffer->type].bytes;
        distinct += fmin(access->block_bytes * launch->blocks, whole);
    }
    const double cycles[BOUND_KINDS] = {
        [GPU_BOUND_ISSUE] = blocks * store->warps *
                            ((store->runs * instructions) + (2 * shuffles) + store->barriers) /
                            WARPS_ISSUED,
        [GPU_BOUND_MEMORY_PIPE] =
            blocks * store->warps *
            (shuffles +
             (store->runs * (shared.transactions + spills +
                             fmax(global.transactions / SECTORS_SERVED, global.instructions)))),
        [GPU_BOUND_L2] = blocks * global.block_bytes / L2_BYTES,
        [GPU_BOUND_DRAM] = distinct * uncached_share(profile) / multiprocessors / DRAM_BYTES,
        [GPU_BOUND_LATENCY] =
            ceil(blocks / launch->resident) * thread_cycles(store, instructions, sharers),
    };
    for (int bound = 0; bound < BOUND_KINDS; bound++)
        bounds[bound] = cycles[bound] / HERTZ;
}

/* Blocks at different points overlap one stage's waits with another's work, so the bounds add up
 * over the launch. Each stage gets a share of the result. */
void estimate_launch(Profile *profile, GpuLaunch *launch, Store *const *stores, int count)
{
    count_resources(profile->target, launch, stores, count);
    count_occupancy(&profile->target->gpu, launch);
    double bounds[BOUND_KINDS] = {0};
    double apart = 0;
    for (int i = 0; i < count; i++) {
        const Stage *stage = stores[i]->stage;
        double sharers = 1;
        for (int j = 0; j < count && stage_is_shared(stage); j++)
            sharers +=
                j != i && stage_is_shared(stores[j]->stage) && stores[j]->stage->at == stage->at;
        set_bounds(profile, stores[i]->gpu, sharers, stores[i]->bounds);
        for (int bound = 0; bound < BOUND_KINDS; bound++)
            bounds[bound] += stores[i]->bounds[bound];
        apart += stores[i]->seconds = fmax(soft_maximum(stores[i]->bounds, BOUND_KINDS), 1 / HERTZ);
    }
    launch->seconds = soft_maximum(bounds, BOUND_KINDS) + LAUNCH_SECONDS;
    for (int i = 0; i < count; i++)
        stores[i]->seconds *= launch->seconds / apart;
    profile->seconds += launch->seconds;
}

void finish_gpu_estimate(Profile *profile)
{
    profile->peak = HERTZ * profile->target->gpu.multiprocessors * WARPS_ISSUED * WARP_SIZE * 2;
    profile->seconds = fmax(profile->seconds, LAUNCH_SECONDS);
}
