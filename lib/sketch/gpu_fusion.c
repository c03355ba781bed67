/* Which stages share a launch on a GPU, and which long sums are cut into two launches. */
#include "sketch/gpu.h"

#include <math.h>

/* Against 1 for a launch for each unit, which passes every row through memory several times. */
static const double JOINED_WEIGHT = 8;
/* Cutting a sum into this many parts is as promising as leaving it whole. */
static const double PARTS_A_WEIGHT = 8;

/* Whether teams of threads can compute the unit's sums, with no reuse lost. */
static bool suits_teams(const Sketcher *sketcher, const Unit *unit)
{
    for (int i = 0; i < unit->sums.count; i++) {
        const Stage *sum = unit->sums.items[i];
        if (is_data_dependent(sum, ANY_AXIS) || count_steps(sum) < SHORTEST_TEAM_SUM ||
            sum_reuse(sketcher->arena, sum) >= HEAVY_REUSE)
            return false;
    }
    return true;
}

static bool holds(const Unit *unit, const Stage *stage)
{
    return stage == unit->stage || HOLDS(unit->sums, stage);
}

/* Whether `guest` has one value for each of the host's rows, which only that row needs. */
static bool can_join(const Sketcher *sketcher, const Unit *host, const Unit *guest)
{
    const Stage *stage = guest->stage;
    if (stage->role != ROLE_LET || stage->rank == 0 || !suits_teams(sketcher, guest) ||
        (host->sums.count > 0 ? stage->rank != host->row_axes : guest->sums.count == 0))
        return false;
    Stages readers = stage_readers(sketcher->schedule, stage);
    for (int i = 0; i < readers.count; i++) {
        if (readers.items[i]->nest &&
            (!holds(host, readers.items[i]) ||
             common_outer_loops(sketcher->arena, stage, readers.items[i]) < stage->rank))
            return false;
    }
    return true;
}

static void join(Arena *arena, Unit *host, const Unit *guest)
{
    host->sums.capacity = 0; /* the list may be another's */
    for (int i = 0; i < guest->sums.count; i++)
        PUSH(arena, host->sums, guest->sums.items[i]);
    if (!holds(host, guest->stage))
        PUSH(arena, host->sums, guest->stage);
    host->row_axes = guest->stage->rank;
    host->joined = true;
}

/* Moves reductions over rows into the units that use them, as a softmax's or a norm's. */
Error fuse_rows_on_gpu(Sketcher *sketcher, Fusion *fusion)
{
    Units apart = find_units(sketcher);
    Unit *all = apart.items;
    for (int host = apart.count - 1; host > 0; host--) {
        bool hosts = all[host].stage && suits_teams(sketcher, &all[host]);
        for (int guest = host - 1; guest >= 0 && hosts; guest--) {
            if (!all[guest].stage || !can_join(sketcher, &all[host], &all[guest]))
                continue;
            join(sketcher->arena, &all[host], &all[guest]);
            all[guest].stage = NULL;
            *fusion = (Fusion){"gpu", .weight = JOINED_WEIGHT};
        }
    }
    for (int i = 0; i < apart.count; i++) {
        if (all[i].stage)
            PUSH(sketcher->arena, fusion->units, all[i]);
    }
    return success();
}

/* How a sum with few outputs is cut to keep the card busy, by the rule that will suit its parts. */
typedef struct {
    double outputs;  /* that keep a multiprocessor busy */
    double shortest; /* steps that are worth a part's store */
    double most;     /* parts, which the second launch has to add up */
} Cutting;

static const Cutting FOR_TILES = {4096, 64, 16}, FOR_TEAMS = {4, 1024, INFINITY},
                     FOR_THREADS = {1024, 16, 256};

static double wanted_parts(const Sketcher *sketcher, const Stage *sum)
{
    const Cutting *cutting = reduces_along_memory(sketcher->arena, sum) ? &FOR_TEAMS : &FOR_THREADS;
    cutting = sum_reuse(sketcher->arena, sum) >= HEAVY_REUSE ? &FOR_TILES : cutting;
    double room = sketcher->target->gpu.multiprocessors / count_outputs(sum);
    return fmin(fmin(cutting->outputs * room, count_steps(sum) / cutting->shortest), cutting->most);
}

/* The outermost axis that is long enough, or else the longest. */
static int axis_to_cut(const Stage *sum, double parts)
{
    int chosen = sum->rank;
    for (int axis = sum->rank;
         axis < sum->axis_count && (double)sum->axes[chosen].var->extent < parts; axis++)
        chosen = sum->axes[axis].var->extent > sum->axes[chosen].var->extent ? axis : chosen;
    return chosen;
}

static void cut_sum(Builder builder, const Stage *sum, double parts)
{
    int axis = axis_to_cut(sum, parts);
    int64_t extent = sum->axes[axis].var->extent;
    int64_t length = 1;
    while ((double)length * parts < (double)extent && 2 * length < extent)
        length *= 2;
    Numbers lengths = {0};
    add_number(&lengths, length / 2, extent);
    add_number(&lengths, length, extent);
    add_number(&lengths, 2 * length < extent ? 2 * length : length, extent);
    KnobRef knob = sketch_number_knob(builder, sum, "part", lengths);
    builder_assume(builder, length > 1); /* the middling one */
    sketch_rfactor(builder,
                   sketch_split_outer(builder, axis_loop(sum, axis), chosen(knob), ".part"), true);
}

/* The tiling rules then analyse the live schedule, where partial sums are a stage like any other.
 */
Error cut_sums_on_gpu(Sketcher *sketcher, Fusion *fusion)
{
    double weight = 0;
    for (int i = 0; i < sketcher->schedule->stages.count; i++) {
        const Stage *sum = sketcher->schedule->stages.items[i];
        bool cuttable = sum->nest && sum->reducer && !is_data_dependent(sum, ANY_AXIS) &&
                        sum->axis_count < MAX_AXES;
        double parts = cuttable ? wanted_parts(sketcher, sum) : 0;
        if (parts < 2)
            continue;
        weight = fmax(weight, fmin(parts / PARTS_A_WEIGHT, JOINED_WEIGHT));
        cut_sum(sketcher->loops, sum, parts);
    }
    const SketchDraft *draft = sketcher->loops.draft;
    TRY(draft->refusal);
    TRY(infer_bounds(draft->live));
    sketcher->schedule = draft->live;
    *fusion = (Fusion){"gpu-split", weight, find_units(sketcher)};
    return success();
}
