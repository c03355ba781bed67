/* The analytic model's view of a program, as text for people. */
#include "cost/gpu.h"
#include "cost/reasons.h"
#include "schedule/bounds.h"
#include "schedule/rewrites.h"
#include "sketch/access.h"

/* A share above this would print as 100%. */
static const double NEARLY_ALL = 0.995;

static void add_bytes(Text *text, double bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB"};
    int unit = 0;
    for (; bytes >= 1024 && unit + 1 < COUNT(units); unit++)
        bytes /= 1024;
    text_add(text, "%.*f %s", unit > 0 && bytes < 10, bytes, units[unit]);
}

static void add_seconds(Text *text, double seconds)
{
    static const char *const units[] = {"s", "ms", "us", "ns"};
    int unit = 0;
    for (; seconds < 1 && unit + 1 < COUNT(units); unit++)
        seconds *= 1000;
    text_add(text, "%.*f %s", seconds < 10 ? 2 : seconds < 100, seconds, units[unit]);
}

static void explain_tile(Text *text, const Profile *profile, const Store *store)
{
    text_add(text, "  %s  ", store->accumulates ? "register tile" : "block        ");
    if (store->lane)
        text_add(text, "%.0f x %.0f vectors of %d lanes", store->accumulators / store->tile_vectors,
                 store->tile_vectors, store->lanes);
    else
        text_add(text, "%.0f scalar%s", store->accumulators, store->accumulators == 1 ? "" : "s");
    if (store->accumulates)
        text_add(text, "; needs %.0f of %d registers: %s", store->registers,
                 profile->target->registers, store->spilled > 0 ? "spills" : "fits");
    text_add(text, "\n");
    if (store->rows_used < NEARLY_ALL || store->lanes_used < NEARLY_ALL)
        text_add(text, "  edges          %.0f%% of rows and %.0f%% of lanes are used\n",
                 100 * store->rows_used, 100 * store->lanes_used);
    for (int i = 0; i < store->accesses.count; i++) {
        const Access *access = &store->accesses.items[i];
        if (access->pattern > LANES_ADJACENT)
            text_add(text, "  strided        the lanes of %s are not neighbours in memory\n",
                     access->buffer->name);
    }
}

/* What the store itself touches while the loops from `level` inwards run. */
static double own_bytes(const Store *store, int level)
{
    double lines = 0;
    for (int i = 0; i < store->accesses.count; i++) {
        const Access *access = &store->accesses.items[i];
        lines += access->buffer->stage ? access->footprints[level].lines : 0; /* no accumulators */
    }
    return lines * LINE_BYTES;
}

static void explain_cache(Text *text, const Profile *profile, const Store *store, int cache)
{
    int level = store->fitting[cache];
    double capacity = cache_share(profile->target, cache);
    double bytes = body_at(profile, store, level)->bytes;
    text_add(text, "  L%d footprint   ", cache + 1);
    /* The whole call, and a host's loop that overflows the cache, are mostly other stages' data. */
    add_bytes(text, level == 0 || bytes > capacity ? own_bytes(store, level) : bytes);
    text_add(text, " of ");
    add_bytes(text, capacity);
    if (level == 0)
        text_add(text, " for the whole stage");
    else
        text_add(text, " for a step of %s", store->loops[level - 1].loop->var->name);
    if (store->misses[cache] >= 1) {
        text_add(text, "; a thread fetches ");
        add_bytes(text, store->misses[cache] * LINE_BYTES);
    }
    text_add(text, "\n");
}

static void explain_launch(Text *text, const Target *target, const GpuLaunch *launch)
{
    text_add(text, "  launch         %.0f block%s of %.0f thread%s, on %d multiprocessors\n",
             launch->blocks, launch->blocks == 1 ? "" : "s", launch->threads,
             launch->threads == 1 ? "" : "s", target->gpu.multiprocessors);
    text_add(text, "  resources      %.0f bytes of shared memory; about %.0f registers%s\n",
             launch->shared_bytes, launch->registers, launch->spilled > 0 ? ": spills" : "");
    text_add(text, "  occupancy      %.0f%%: room for %.0f block%s on each; %.3g waves\n",
             100 * launch->occupancy, launch->resident, launch->resident == 1 ? "" : "s",
             launch->waves);
}

static void explain_access(Text *text, const GpuAccess *access)
{
    text_add(text, "  %-14s %s, %d bytes at a time: ", access->written ? "writes" : "reads",
             access->buffer->name, access->width * type_info[access->buffer->type].bytes);
    if (access->space == SPACE_GLOBAL)
        text_add(text, "%.0f%% coalesced\n",
                 100 * access->fewest_transactions / access->transactions);
    else if (access->transactions > access->fewest_transactions)
        text_add(text, "%.3g-way bank conflicts\n",
                 access->transactions / access->fewest_transactions);
    else
        text_add(text, "no bank conflicts\n");
}

static void explain_gpu_stage(Text *text, const Profile *profile, const Store *store)
{
    const GpuStore *gpu = store->gpu;
    if (store->stage == gpu->launch->launch->stage)
        explain_launch(text, profile->target, gpu->launch);
    if (gpu->accumulators > 0)
        text_add(text, "  accumulators   %.0f in each thread\n", gpu->accumulators);
    if (gpu->team > 1)
        text_add(text, "  reduction      across %.0f threads\n", gpu->team);
    if (gpu->useful < NEARLY_ALL)
        text_add(text, "  edges          %.0f%% of steps are used\n", 100 * gpu->useful);
    for (int i = 0; i < gpu->accesses.count; i++)
        explain_access(text, &gpu->accesses.items[i]);
}

/* A stage is described by its costliest store. */
static void explain_stage(Text *text, const Profile *profile, const Stage *stage)
{
    const Store *chief = NULL;
    double seconds = 0;
    double bounds[BOUND_KINDS] = {0};
    for (int i = 0; i < profile->stores.count; i++) {
        const Store *store = profile->stores.items[i];
        if (store->stage != stage)
            continue;
        seconds += store->seconds;
        chief = chief && chief->seconds >= store->seconds ? chief : store;
        for (int bound = 0; bound < BOUND_KINDS; bound++)
            bounds[bound] += store->bounds[bound];
    }
    if (!chief)
        return;
    int worst = chief->gpu ? FIRST_GPU_BOUND : 0;
    for (int bound = worst; bound < BOUND_KINDS; bound++)
        worst = bounds[bound] > bounds[worst] ? bound : worst;
    text_add(text, "%s: %.1f%% of the estimated time, bound by %s\n", stage->name,
             100 * seconds / profile->seconds, bound_names[worst].description);
    const char *unfused = why_unfused(profile->program->schedule, stage);
    if (unfused)
        text_add(text, "  unfused        %s\n", unfused);
    if (chief->gpu) {
        explain_gpu_stage(text, profile, chief);
        return;
    }
    if (!chief->lane)
        text_add(text, "  scalar         %s\n", why_scalar(profile->program->schedule, stage));
    explain_tile(text, profile, chief);
    text_add(text, "  threads        %.3g of %d busy\n", chief->threads, profile->target->threads);
    for (int cache = 0; cache < CACHE_LEVELS; cache++) {
        if (profile->target->caches[cache] > 0)
            explain_cache(text, profile, chief, cache);
    }
}

static Type arithmetic_kind(Type type)
{
    if (!type_info[type].is_float)
        return TYPE_I64;
    return type == TYPE_F64 ? TYPE_F64 : TYPE_F32;
}

Type main_arithmetic(const Schedule *schedule)
{
    double operations[TYPE_COUNT] = {0};
    for (int i = 0; i < schedule->stages.count; i++) {
        const Stage *stage = schedule->stages.items[i];
        if (!stage->nest || stage->nest->in_create)
            continue;
        double points = 1;
        for (int axis = 0; axis < stage->axis_count; axis++)
            points *=
                axis_is_data_dependent(stage, axis) ? 1 : (double)stage->axes[axis].var->extent;
        operations[arithmetic_kind(stage->expanded->type)] += stage->reducer ? points : 0;
        Values nodes = nodes_in(schedule->ir->arena, stage->expanded);
        for (int j = 0; j < nodes.count; j++) {
            if (nodes.items[j]->kind == VALUE_APPLY && nodes.items[j]->type != TYPE_BOOL)
                operations[arithmetic_kind(nodes.items[j]->type)] += points;
        }
    }
    Type most = operations[TYPE_F64] > operations[TYPE_F32] ? TYPE_F64 : TYPE_F32;
    return operations[TYPE_I64] > operations[most] ? TYPE_I64 : most;
}

double rated_operations(const Schedule *schedule)
{
    for (int i = 0; i < schedule->stages.count; i++) {
        if (marked_bins(schedule->stages.items[i]))
            return 0;
    }
    return schedule->task->flops;
}

void explain_program(Text *text, const Program *program, double seconds)
{
    const Profile *profile = profile_program(program);
    text_add(text, "estimated ");
    add_seconds(text, profile->seconds);
    if (seconds > 0) {
        text_add(text, "; measured ");
        add_seconds(text, seconds);
    }
    if (seconds > 0 && rated_operations(program->schedule) > 0)
        text_add(text, ", %.1f %s", program->schedule->task->flops / seconds / 1e9,
                 main_arithmetic(program->schedule) == TYPE_I64 ? "GOP/s" : "GFLOP/s");
    text_add(text, "\n");
    for (int i = 0; i < program->schedule->stages.count; i++)
        explain_stage(text, profile, program->schedule->stages.items[i]);
}
