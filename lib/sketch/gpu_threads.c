/* The rules without tiles: a thread for each vector of outputs, or a team of threads for each row
 * that reduces across them. */
#include "base/integer.h"
#include "sketch/gpu.h"

#include <math.h>

/* A sum up to a 3 x 3 x 3 window is unrolled whole. */
enum { UNROLLED_STEPS = 27 };
/* Threads in a block. Larger ones leave a multiprocessor few blocks to switch between, so a team
 * outgrows USUAL_BLOCK only if there are too few rows to fill the card. */
enum { SMALLEST_BLOCK = 32, USUAL_BLOCK = 256, LARGEST_MAP_BLOCK = 512 };
/* A smaller team would not fill a sector with its vectors. Each row that it takes has registers. */
enum { SMALLEST_TEAM = 4, MOST_TEAM_SIZES = 4, MOST_TEAM_ROWS = 8 };
/* Outputs so few that a thread for each leaves most of the card idle; and so many that tiles don't.
 */
enum { FEW_OUTPUTS = 256, MANY_OUTPUTS = 1024 };
/* Weights, against 1 for a tile that suits the sum. Even a poor plan gets a few samples. */
static const double FAVOURED = 2, ORDINARY = 0.5, UNLIKELY = 0.1, OUTCLASSED = 0.02;

Amount offer_vector(const Sketcher *sketcher, const Stage *stage, int axis, int lanes)
{
    int64_t widest = common_divisor(stage->axes[axis].var->extent, lanes);
    Numbers widths = {0};
    add_number(&widths, widest / 2, lanes);
    add_number(&widths, widest, lanes);
    return chosen(sketch_number_knob(sketcher->loops, stage, "vector", widths));
}

/* Cuts a vector off `lanes_axis`, and fuses what is left of the axes into one loop. */
static LoopRef flatten(const Sketcher *sketcher, const Stage *stage, int first, int end,
                       int lanes_axis, int width, const char *name)
{
    Builder builder = sketcher->loops;
    LoopList axes = axis_loops(stage, first, end);
    if (lanes_axis >= first) {
        LoopRef lanes =
            sketch_split_inner(builder, axis_loop(stage, lanes_axis),
                               offer_vector(sketcher, stage, lanes_axis, width), "vector.lanes");
        if (lanes_axis < end - 1)
            sketch_reorder(builder, JOIN(axes, LOOPS(lanes)));
        sketch_vectorize(builder, lanes);
    }
    return sketch_fuse(builder, axes, name);
}

/* Unrolling lets a thread have several loads on their way at once. */
static void write_serial_sum(Builder builder, const Stage *sum)
{
    if (is_data_dependent(sum, ANY_AXIS))
        return;
    if (count_steps(sum) <= UNROLLED_STEPS) {
        sketch_unroll(builder, axis_loops(sum, sum->rank, sum->axis_count));
        return;
    }
    KnobRef count = sketch_number_knob(builder, sum, "unroll", NUMBERS(1, 4, 8, 16));
    LoopRef last = axis_loop(sum, sum->axis_count - 1);
    sketch_unroll(builder,
                  LOOPS(sketch_split_inner(builder, last, chosen(count), "step.unrolled")));
}

/* Shares the loop among blocks, `count` steps to each, and returns the loop within a block. */
static LoopRef bind_blocks(Builder builder, LoopRef all, Amount count, const char *name,
                           Thread thread)
{
    LoopList parts = sketch_split(builder, all, (Split){{count}, {"block.all", name}});
    sketch_bind(builder, parts.items[0], BLOCK_X);
    sketch_bind(builder, parts.items[1], thread);
    return parts.items[1];
}

static void write_thread_map(Sketcher *sketcher, const Unit *unit, const Plan *plan)
{
    const Stage *host = unit->stage;
    LoopRef thread = {0};
    if (host->rank > 0) {
        LoopRef all = flatten(sketcher, host, 0, host->rank, plan->axis, unit_lanes(sketcher, unit),
                              "map.all");
        double most = fmin(fmax(count_outputs(host), SMALLEST_BLOCK), LARGEST_MAP_BLOCK);
        Numbers counts =
            doublings(SMALLEST_BLOCK, (int64_t)most, sketcher->target->gpu.block_threads);
        KnobRef count = sketch_number_knob(sketcher->loops, host, "threads", counts);
        thread = bind_blocks(sketcher->loops, all, chosen(count), "thread.all", THREAD_X);
    }
    for (int i = 0; i < unit->sums.count; i++) {
        const Stage *sum = unit->sums.items[i];
        if (sum != host) {
            sketch_compute_at(sketcher->loops, sum, thread);
            sketch_vectorize(sketcher->loops, axis_loop(sum, plan->axis));
        }
        write_serial_sum(sketcher->loops, sum);
    }
}

/* A thread for each output would read across memory, or leave the card idle. */
static bool needs_teams(const SumTraits *traits)
{
    return traits->along_memory || traits->outputs <= FEW_OUTPUTS;
}

/* It suits anything, so it is always on offer, if seldom sampled where tiles or teams are better.
 */
void plan_thread_map(const Sketcher *sketcher, Unit *unit)
{
    if (unit->joined)
        return;
    int column = last_axis(sketcher, unit->stage, unit->stage->rank);
    for (int i = 0; i < unit->sums.count && column >= 0; i++)
        column = is_data_dependent(unit->sums.items[i], column) ? -1 : column;
    SumTraits traits = find_traits(sketcher, unit);
    bool outclassed =
        traits.reuse >= HEAVY_REUSE || (traits.steps >= LONG_SUM && needs_teams(&traits));
    add_plan(sketcher, unit,
             (Plan){"map", write_thread_map, outclassed ? OUTCLASSED : ORDINARY, .axis = column});
}

/* In vectors: the longest that a team walks. */
static double row_length(const Sketcher *sketcher, const Unit *unit)
{
    double longest = 1;
    for (int i = -1; i < unit->sums.count; i++) {
        const Stage *stage = i < 0 ? unit->stage : unit->sums.items[i];
        Box whole = whole_box(stage);
        int64_t lanes = common_divisor(whole.sizes[larger(stage->axis_count - 1, 0)],
                                       stage_lanes(sketcher->schedule, stage));
        longest =
            fmax(longest, box_volume(&whole, unit->row_axes, stage->axis_count) / (double)lanes);
    }
    return longest;
}

/* Rows to a block, and threads to a row. Teams start as large as leaves each thread a vector, and
 * get smaller while the rows are enough to keep the card busy. */
static KnobChoices team_choices(const Sketcher *sketcher, const Unit *unit)
{
    const GpuLimits *limits = &sketcher->target->gpu;
    double rows = count_points(unit->stage, 0, unit->row_axes);
    double length = row_length(sketcher, unit);
    int64_t largest = SMALLEST_TEAM;
    while (2 * (double)largest <= length && 2 * largest <= limits->block_threads &&
           (largest < USUAL_BLOCK || rows < limits->multiprocessors))
        largest *= 2;
    KnobChoices choices = {0};
    for (int64_t team = larger(largest >> (MOST_TEAM_SIZES - 1), SMALLEST_TEAM); team <= largest;
         team *= 2) {
        Numbers heights = {0};
        for (int64_t threads = SMALLEST_BLOCK;
             threads <= smaller(USUAL_BLOCK, limits->block_threads); threads *= 2)
            add_number(&heights, threads / team, (int64_t)fmin(rows, (double)threads));
        for (int i = 0; i < heights.count; i++)
            add_tuple(sketcher->arena, &choices, TUPLE(heights.values[i], team));
    }
    return choices;
}

/* Neighbouring threads of a team take neighbouring vectors of the row. `rows` goes inside. */
static void write_team_walk(const Sketcher *sketcher, const Stage *stage, int first, Amount team,
                            LoopRef rows)
{
    Builder builder = sketcher->loops;
    int last = last_axis(sketcher, stage, stage->axis_count);
    bool contiguous = !stage->reducer || reduces_along_memory(sketcher->arena, stage);
    LoopRef all = flatten(sketcher, stage, first, stage->axis_count, contiguous ? last : -1,
                          stage_lanes(sketcher->schedule, stage), "walk.all");
    KnobRef unrolled = sketch_number_knob(builder, stage, "unroll", NUMBERS(1, 2, 4, 8));
    LoopList parts = sketch_split(
        builder, all,
        (Split){{chosen(unrolled), team}, {"walk.step", "walk.unrolled", "walk.thread"}});
    sketch_reorder(builder, LOOPS(parts.items[2], parts.items[0], parts.items[1], rows));
    sketch_bind(builder, parts.items[2], THREAD_X);
    sketch_unroll(builder, LOOPS(parts.items[1]));
}

/* A dimension along which the sums read their largest operands again, or -1. A team that takes
 * several of its rows loads those once. */
static int sharing_axis(const Sketcher *sketcher, const Unit *unit)
{
    for (int axis = unit->row_axes - 1; axis >= 0 && !unit->joined; axis--) {
        bool shares = unit->stage->axes[axis].var->extent > 1;
        for (int i = 0; i < unit->sums.count; i++) {
            const Value *largest = largest_load(sketcher->arena, unit->sums.items[i]);
            shares = shares && largest && !value_uses(largest, unit->sums.items[i]->axes[axis].var);
        }
        if (shares)
            return axis;
    }
    return -1;
}

static LoopRef split_own_rows(Builder builder, const Unit *unit, int sharing)
{
    const Stage *host = unit->stage;
    Numbers counts = doublings(2, MOST_TEAM_ROWS, host->axes[sharing].var->extent);
    KnobRef count = sketch_number_knob(builder, host, "rows", counts);
    LoopRef own = sketch_split_inner(builder, axis_loop(host, sharing), chosen(count), "row.own");
    sketch_reorder(builder, JOIN(axis_loops(host, 0, unit->row_axes), LOOPS(own)));
    sketch_unroll(builder, LOOPS(own));
    return own;
}

static void write_cross_thread(Sketcher *sketcher, const Unit *unit, const Plan *plan)
{
    (void)plan;
    Builder builder = sketcher->loops;
    const Stage *host = unit->stage;
    KnobRef shape = sketch_knob(builder, host, "team", team_choices(sketcher, unit));
    Amount team = chosen_part(builder, shape, 1);
    int sharing = sharing_axis(sketcher, unit);
    LoopRef own = sharing >= 0 ? split_own_rows(builder, unit, sharing) : (LoopRef){0};
    LoopRef teams = sketch_fuse(builder, axis_loops(host, 0, unit->row_axes), "row.all");
    if (teams.stage)
        teams = bind_blocks(builder, teams, chosen_part(builder, shape, 0), "row.thread", THREAD_Y);
    if (host->axis_count > unit->row_axes)
        write_team_walk(sketcher, host, unit->row_axes, team, own);
    for (int i = 0; i < unit->sums.count; i++) {
        const Stage *stage = unit->sums.items[i];
        if (stage == host)
            continue;
        sketch_compute_at(builder, stage, teams);
        sketch_unroll(builder, LOOPS(axis_loop(stage, sharing)));
        if (stage->reducer)
            write_team_walk(sketcher, stage, stage->rank, team, axis_loop(stage, sharing));
    }
}

static double weigh_teams(const SumTraits *traits)
{
    bool reuses = traits->reuse >= HEAVY_REUSE;
    if (traits->steps < SHORTEST_TEAM_SUM || (reuses && traits->outputs > MANY_OUTPUTS))
        return 0;
    if (!reuses && needs_teams(traits))
        return traits->steps >= LONG_SUM ? FAVOURED : ORDINARY;
    return traits->steps >= LONG_SUM ? UNLIKELY : 0;
}

void plan_cross_thread(const Sketcher *sketcher, Unit *unit)
{
    SumTraits traits = find_traits(sketcher, unit);
    add_plan(sketcher, unit,
             (Plan){unit->joined ? "rows" : "reduce", write_cross_thread,
                    .weight = unit->joined ? 1 : weigh_teams(&traits)});
}
