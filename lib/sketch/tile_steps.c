/* The reduction loops round a register tile. */
#include "base/integer.h"
#include "sketch/tiling.h"

/* An axis this short is taken for the side of a window, and may be unrolled whole. */
enum { LONGEST_TAPS = 8 };
/* A window up to 5 x 5 may be unrolled whole. Of a longer sum only 3 x 3 steps are: a tile that
 * fills the registers has none for the loads that many taps would share. */
enum { LARGEST_WINDOW = 25, MOST_TAPS_IN_LONG_SUM = 9 };
/* A long axis is unrolled this many times, or times its period, or by the group that it is divided
 * into. Longer periods and groups would make the code too large. */
enum { MOST_UNROLLED = 4, LONGEST_PERIOD = 8, LARGEST_GROUP = 32 };
/* Below this depth, a tile's operands fit in the first cache, and blocks would only add stores. The
 * axis that is cut must itself have room for a few blocks, each a whole number of cache lines. */
enum { SHALLOWEST_BLOCKED_SUM = 384, SHORTEST_BLOCKED_AXIS = 64, BLOCK_MULTIPLE = 16 };
/* The depths on offer, from a panel that fits the first cache to one that fits the second. */
enum { SHALLOWEST_BLOCK = 128, DEEPEST_BLOCK = 1024 };

/* The longest reduction axis, which goes innermost; the last if the order must stay. */
static int longest_axis(const Stage *sum)
{
    int longest = sum->axis_count - 1;
    for (int i = sum->rank; i < sum->axis_count; i++) {
        if (sum->axes[i].extent->uses.depth > 0)
            return sum->axis_count - 1;
        if (sum->axes[i].var->extent > sum->axes[longest].var->extent &&
            sum->axes[i].var->extent > LONGEST_TAPS)
            longest = i;
    }
    return longest;
}

/* Short loops, from the inside out, may be unrolled whole. */
static void unroll_taps(const Sketcher *sketcher, const Stage *sum)
{
    bool is_window = extent_product(sum, sum->rank, sum->axis_count) <= LARGEST_WINDOW;
    int64_t most = is_window ? LARGEST_WINDOW : MOST_TAPS_IN_LONG_SUM;
    KnobChoices choices = {0};
    LoopList loops = {0};
    for (int axis = sum->axis_count - 1;
         axis >= sum->rank && extent_product(sum, axis, sum->axis_count) <= most &&
         !is_data_dependent(sum, axis);
         axis--) {
        add_loop(&loops, axis_loop(sum, axis));
        add_loop_choice(sketcher->arena, &choices, NULL, loops);
    }
    if (loops.count == 0)
        return;
    KnobRef taps = sketch_knob(sketcher->loops, sum, "taps", choices);
    sketch_unroll(sketcher->loops, LOOPS(chosen_loop(sum, taps)));
}

/* Steps that differ only modulo a divisor fold to constants once they are unrolled. */
static LoopRef unroll_steps(const Sketcher *sketcher, const Stage *sum, int axis)
{
    const Var *var = sum->axes[axis].var;
    int64_t period = axis_divisor(sum->expanded, var, TERM_MOD);
    int64_t group = axis_divisor(sum->expanded, var, TERM_DIV);
    int64_t fewest = period <= LONGEST_PERIOD ? period : 1;
    Numbers counts = doublings(fewest, MOST_UNROLLED * fewest, var->extent);
    add_number(&counts, group <= LARGEST_GROUP ? group : 1, var->extent);
    KnobRef count = sketch_number_knob(sketcher->loops, sum, "unroll", counts);
    LoopRef steps = sketch_split_inner(sketcher->loops, axis_loop(sum, axis), chosen(count), ".in");
    sketch_unroll(sketcher->loops, LOOPS(steps));
    return steps;
}

LoopList write_tile_steps(const Sketcher *sketcher, const Stage *sum, const Plan *plan)
{
    int axis = plan->dot ? sum->axis_count - 1 : longest_axis(sum);
    LoopRef inner = axis_loop(sum, axis);
    LoopList loops = JOIN(axis_loops(sum, sum->rank, axis),
                          axis_loops(sum, axis + 1, sum->axis_count), LOOPS(inner));
    if (plan->dot) {
        LoopRef group =
            sketch_split_inner(sketcher->loops, inner, fixed(plan->dot->group), ".group");
        sketch_tensorize(sketcher->loops, group, plan->dot);
    }
    if (is_data_dependent(sum, axis))
        return loops;
    if (!plan->dot && sum->axes[axis].var->extent <= LONGEST_TAPS)
        unroll_taps(sketcher, sum);
    else
        add_loop(&loops, unroll_steps(sketcher, sum, axis));
    return loops;
}

LoopRef write_sum_blocks(const Sketcher *sketcher, const Stage *sum, const Tiling *tiling)
{
    int axis = longest_axis(sum);
    int64_t extent = sum->axes[axis].var->extent;
    int64_t depth = extent_product(sum, sum->rank, sum->axis_count);
    bool is_shallow = depth < SHALLOWEST_BLOCKED_SUM || extent < SHORTEST_BLOCKED_AXIS;
    bool rows_share_operand = tiling->rows >= 0 && tiling->shares[tiling->rows];
    bool stores_narrower = sum->body->type != sum->buffer->type;
    if (is_shallow || is_data_dependent(sum, axis) || !rows_share_operand || stores_narrower)
        return (LoopRef){0};
    int64_t others = depth / smaller(extent, HUGE_EXTENT);
    Numbers sizes = {0};
    for (int64_t steps = SHALLOWEST_BLOCK; steps <= DEEPEST_BLOCK; steps *= 2) {
        /* A quarter over is better than one more block. */
        int64_t blocks = ceil_divide(extent * others, steps + (steps / 4));
        add_number(&sizes, round_up(ceil_divide(extent, blocks), BLOCK_MULTIPLE), extent);
    }
    add_number(&sizes, extent, extent);
    KnobRef size = sketch_number_knob(sketcher->loops, sum, "block", sizes);
    return sketch_split_outer(sketcher->loops, axis_loop(sum, axis), chosen(size), ".block");
}
