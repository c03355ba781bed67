/* The reduction loops round a register tile. */
#include "base/integer.h"
#include "sketch/tiling.h"

/* The longest reduction axis, which goes innermost; the last if the order must stay. */
static int longest_axis(const Stage *sum)
{
    int longest = sum->axis_count - 1;
    for (int i = sum->rank; i < sum->axis_count; i++) {
        if (sum->axes[i].extent->uses.depth > 0)
            return sum->axis_count - 1;
        if (sum->axes[i].var->extent > sum->axes[longest].var->extent &&
            sum->axes[i].var->extent > 8)
            longest = i;
    }
    return longest;
}

/* Short loops, from the inside out, may be unrolled whole. */
static void say_unrolled_taps(Writer *writer, const Stage *sum)
{
    /* A tile that fills the registers has none for the loads that many taps would share. */
    int64_t most = extent_product(sum, sum->rank, sum->axis_count) > 25 ? 9 : 25;
    Text choices = {.arena = writer->arena};
    Text loops = {.arena = writer->arena};
    for (int axis = sum->axis_count - 1;
         axis >= sum->rank && extent_product(sum, axis, sum->axis_count) <= most &&
         !is_data_dependent(sum, axis);
         axis--) {
        text_add(&loops, " %s", axis_name(sum, axis));
        text_add(&choices, "%s%s", choices.length ? "," : "", text_string(&loops));
    }
    if (choices.length)
        say(writer, &writer->lines, "unroll %s %s", sum->name,
            say_knob(writer, sum, "taps", text_string(&choices) + 1));
}

const char *say_reduction(Writer *writer, const Stage *sum, const Plan *plan)
{
    int inner = plan->dot ? sum->axis_count - 1 : longest_axis(sum);
    const char *name = axis_name(sum, inner);
    Text loops = {.arena = writer->arena};
    for (int i = sum->rank; i < sum->axis_count; i++) {
        if (i != inner)
            text_add(&loops, " %s", axis_name(sum, i));
    }
    text_add(&loops, " %s", name);
    int64_t extent = sum->axes[inner].var->extent;
    if (plan->dot) {
        say(writer, &writer->lines, "split %s %s %d -> %s %s.group", sum->name, name,
            plan->dot->group, name, name);
        say(writer, &writer->lines, "tensorize %s %s.group %s", sum->name, name, plan->dot->name);
    } else if (extent <= 8 && !is_data_dependent(sum, inner)) {
        say_unrolled_taps(writer, sum);
        return text_string(&loops);
    }
    if (is_data_dependent(sum, inner))
        return text_string(&loops);
    /* Steps that differ only modulo a divisor fold to constants once they are unrolled. */
    int64_t period = axis_divisor(sum->expanded, sum->axes[inner].var, TERM_MOD);
    int64_t group = axis_divisor(sum->expanded, sum->axes[inner].var, TERM_DIV);
    Numbers steps = {0};
    for (int64_t factor = 1; factor <= 4; factor *= 2)
        add_number(&steps, factor * (period <= 8 ? period : 1), extent);
    add_number(&steps, group <= 32 ? group : 1, extent);
    say(writer, &writer->lines, "split %s %s %s -> %s %s.in", sum->name, name,
        say_knob(writer, sum, "unroll", numbers_text(writer->arena, &steps)), name, name);
    say(writer, &writer->lines, "unroll %s %s.in", sum->name, name);
    text_add(&loops, " %s.in", name);
    return text_string(&loops);
}

const char *say_blocks(Writer *writer, const Stage *sum, const Tiling *tiling)
{
    int axis = longest_axis(sum);
    int64_t extent = sum->axes[axis].var->extent;
    if (extent_product(sum, sum->rank, sum->axis_count) < 384 || extent < 64 ||
        is_data_dependent(sum, axis) || tiling->rows < 0 || !tiling->shares[tiling->rows] ||
        sum->body->type != sum->buffer->type)
        return "";
    int64_t others = extent_product(sum, sum->rank, sum->axis_count) / smaller(extent, 1 << 30);
    Numbers sizes = {0};
    for (int64_t steps = 128; steps <= 1024; steps *= 2)
        add_number(
            &sizes,
            round_up(ceil_divide(extent, ceil_divide(extent * others, steps + (steps / 4))), 16),
            extent);
    add_number(&sizes, extent, extent);
    const char *name = axis_name(sum, axis);
    say(writer, &writer->lines, "split %s %s %s -> %s.block %s", sum->name, name,
        say_knob(writer, sum, "block", numbers_text(writer->arena, &sizes)), name, name);
    return arena_format(writer->arena, " %s.block", name);
}
