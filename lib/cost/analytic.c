/* Turns a profile's counts into seconds, for a usual out-of-order core. The figures are rough,
 * since only the order of a task's schedules matters. */
#include "cost/profile.h"
#include "sketch/access.h"

#include <math.h>
#include <string.h>

static const double ISSUE_WIDTH = 5;
static const double LATENCY = 4;     /* of a multiply-add */
static const double WINDOW = 200;    /* instructions that the core looks ahead */
static const double DECODED = 3000;  /* instructions that it keeps decoded */
static const double LOOP_CYCLES = 4; /* to enter and leave one */
static const double REGION_SECONDS = 1e-6, BARRIER_SECONDS = 0.4e-6, CALL_SECONDS = 1e-8;

/* Cycles to fill a line of each cache from the next, and to start on a new run of lines. */
static const double line_cycles[CACHE_LEVELS] = {1.25, 3, 14};
static const double run_cycles[CACHE_LEVELS] = {0.5, 6, 40};

/* The cores that differ from the usual one. A name stands for all that begin with it. */
typedef struct {
    const char *cpu;
    double passes; /* cycles that a unit takes for the widest vector */
    double arithmetic_units, load_units;
} Core;

static const Core cores[] = {
    {"znver1", 2, 2, 2},     {"znver4", 2, 2, 2},      {"cortex-a35", 2, 1, 1},
    {"cortex-a5", 2, 2, 1},  {"cortex-a720", 1, 2, 3}, {"cortex-a725", 1, 2, 3},
    {"cortex-a72", 2, 2, 1}, {"cortex-a73", 2, 2, 2},  {"cortex-x", 1, 4, 3},
    {"neoverse-v", 1, 4, 3}, {"apple-", 1, 4, 3},      {"oryon-", 1, 4, 4},
};

static Core core_of(const Target *target)
{
    for (int i = 0; i < COUNT(cores); i++) {
        if (strncmp(target->cpu, cores[i].cpu, strlen(cores[i].cpu)) == 0)
            return cores[i];
    }
    return (Core){target->cpu, 1, 2, 2};
}

static double unit_bytes(const Target *target)
{
    return target->vector_bytes / core_of(target).passes;
}

/* What one block asks of each part of the core. */
typedef struct {
    double arithmetic, loads, stores, instructions;
} Slots;

static Slots count_slots(const Target *target, const Store *store)
{
    const Operations *operations = &store->operations;
    const double *loads = operations->loads;
    const double *stores = operations->stores;
    double passes = fmax(store->vector_bytes / unit_bytes(target), 1);
    double lanes = store->lanes;
    /* A transpose is shared by up to four columns, where the block has them. */
    double transposes = loads[LANES_COLUMN] / fmin(fmax(loads[LANES_COLUMN], 1), 4);
    double scattered = stores[LANES_NEAR] + stores[LANES_COLUMN] + stores[LANES_SCATTERED];
    double spills = fmin(1.5 * store->spilled / store->accumulators, 1) * store->copies;
    double shuffles =
        (2 * loads[LANES_NEAR]) + (transposes * lanes / 2) + (2 * loads[LANES_COLUMN]);
    double masks = operations->masked * (target_has(target, "avx512f") ? 0.5 : 6);
    double address_registers = target_has(target, "neon") ? 26 : 12;
    Slots slots = {
        .arithmetic = passes * (operations->vector_slots + shuffles),
        .loads = loads[LANES_SAME] +
                 (passes * (loads[LANES_ADJACENT] + (2 * loads[LANES_NEAR]) + spills)) +
                 (lanes * (transposes + (3 * loads[LANES_SCATTERED]))),
        .stores = stores[LANES_SAME] + (passes * (stores[LANES_ADJACENT] + spills)) +
                  (3 * lanes * scattered) + masks,
    };
    slots.instructions = ((slots.arithmetic + slots.loads + slots.stores) / passes) +
                         operations->index_slots +
                         fmax(operations->row_streams - address_registers, 0);
    return slots;
}

/* Each accumulator waits for its last update, unless the reduction is so short that the core
 * already sees the next one. */
static double latency_cycles(const Store *store, const Slots *slots)
{
    if (!store->accumulates)
        return 0;
    double instructions = slots->instructions;
    for (int i = store->rolled - 1; i >= 0 && store->loops[i].loop->reduces; i--)
        instructions *= store->loops[i].extent;
    double latency = type_is_float(store->stmt->target->type) || store->group > 1 ? LATENCY : 1;
    return (store->spilled > 0 ? 2 * latency : latency) * store->copies / store->accumulators *
           fmin(instructions / WINDOW, 1);
}

/* Sets the bounds within the core, and returns the seconds that they come to together. */
static double core_seconds(const Target *target, Store *store)
{
    Slots slots = count_slots(target, store);
    store->instructions = slots.instructions;
    double used = store->rows_used;
    Core core = core_of(target);
    double width = ISSUE_WIDTH * fmax(core.arithmetic_units / 2, 1);
    width /= slots.instructions > DECODED ? 2 : 1;
    const double cycles[] = {
        [BOUND_ARITHMETIC] = used * slots.arithmetic / core.arithmetic_units,
        /* A short tile saves the loads of only one of its operands. */
        [BOUND_LOADS] = (store->accumulates ? sqrt(used) : used) * slots.loads / core.load_units,
        [BOUND_STORES] = used * slots.stores,
        [BOUND_LATENCY] = latency_cycles(store, &slots),
        [BOUND_INSTRUCTIONS] = ((used * slots.instructions) + 2) / width,
    };
    for (int i = 0; i < COUNT(cycles); i++)
        store->bounds[i] = store->blocks * cycles[i] / CPU_HERTZ;
    return store->blocks * soft_maximum(cycles, COUNT(cycles)) / CPU_HERTZ;
}

static double traffic_seconds(Store *store)
{
    double sum = 0;
    for (int cache = 0; cache < CACHE_LEVELS; cache++) {
        double cycles = (store->misses[cache] * line_cycles[cache]) +
                        (store->missed_runs[cache] * run_cycles[cache]);
        sum += store->bounds[BOUND_L2 + cache] = cycles / CPU_HERTZ;
    }
    return sum;
}

static double control_seconds(const Target *target, Store *store)
{
    for (int i = 0; i < store->rolled; i++) {
        const Enclosing *own = &store->loops[i];
        if (own->body->first != store || own->loop->loop == LOOP_UNROLLED)
            continue;
        store->bounds[BOUND_LOOPS] += own->trips * LOOP_CYCLES / CPU_HERTZ;
        if (i == store->parallel && target->threads > 1)
            store->bounds[BOUND_BARRIERS] += own->trips * BARRIER_SECONDS;
    }
    return store->bounds[BOUND_LOOPS] + store->bounds[BOUND_BARRIERS];
}

static void add_to_body(Body *body, const Store *store)
{
    for (int bound = 0; bound < BOUND_KINDS; bound++)
        body->bounds[bound] += store->bounds[bound];
    body->seconds += store->seconds;
    body->instructions += store->instructions;
}

void estimate_times(Profile *profile)
{
    const Target *target = profile->target;
    bool in_region = false;
    for (int i = 0; i < profile->stores.count; i++) {
        Store *store = profile->stores.items[i];
        if (store->parallel >= 0 && target->threads > 1 && !in_region) {
            store->bounds[BOUND_BARRIERS] = REGION_SECONDS;
            in_region = true;
        }
        count_misses(profile, store);
        double core = core_seconds(target, store);
        double traffic = traffic_seconds(store);
        /* A reduction's steady loop lets the prefetchers run ahead. Other stores mostly wait. */
        double busy =
            store->accumulates ? soft_maximum((double[]){core, traffic}, 2) : core + traffic;
        store->seconds =
            busy + control_seconds(target, store) + (CALL_SECONDS / profile->stores.count);
        profile->seconds += store->seconds;
        add_to_body(&profile->whole, store);
        for (int level = 0; level < store->rolled; level++)
            add_to_body(store->loops[level].body, store);
    }
    profile->seconds = fmax(profile->seconds, CALL_SECONDS);
    profile->peak = target_peak(target);
}

double target_peak(const Target *target)
{
    return CPU_HERTZ * target->threads * core_of(target).arithmetic_units * 2 * unit_bytes(target) /
           sizeof(float);
}
