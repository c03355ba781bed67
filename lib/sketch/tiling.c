/* Which axes a register tile should have, once those of its vectors are known. */
#include "sketch/tiling.h"
#include "base/integer.h"

/* Each phase of a strided axis has code of its own, so only short periods are parted. */
enum { MOST_PHASES = 4 };

bool is_vector_operand(const Value *load, const Stage *sum, int columns)
{
    return load_walk(load, sum->axes[columns].var) >= WALK_CONTIGUOUS;
}

Tiling find_tiling(const Sketcher *sketcher, const Stage *sum, int columns)
{
    Tiling tiling = {columns,
                     -1,
                     -1,
                     .group = 1,
                     .constant_vectors = true,
                     .transposed = columns != last_axis(sketcher, sum, sum->rank)};
    Values loads = expanded_loads(sketcher->arena, sum);
    for (int axis = sum->rank - 1; axis >= 0; axis--) {
        /* Outputs whose indices are alike modulo a stride take the same branches. */
        int64_t period = axis == columns ? 1
                                         : axis_divisor(sketcher->arena, sum->expanded,
                                                        sum->axes[axis].var, TERM_MOD);
        tiling.phases[axis] =
            period <= MOST_PHASES && !is_blocked(sketcher, sum, axis) ? period : 1;
        tiling.extents[axis] = ceil_divide(axis_extent(sketcher, sum, axis), tiling.phases[axis]);
        for (int i = 0; i < loads.count && axis != columns; i++)
            tiling.shares[axis] |= is_vector_operand(loads.items[i], sum, columns) &&
                                   !value_uses(loads.items[i], sum->axes[axis].var);
        if (!tiling.shares[axis] || tiling.extents[axis] <= 1 || is_data_dependent(sum, axis))
            continue;
        if (tiling.rows < 0)
            tiling.rows = axis;
        else if (tiling.outer_rows < 0)
            tiling.outer_rows = axis;
    }
    int other = last_axis(sketcher, sum, columns);
    if (tiling.rows < 0 && other >= 0 && !is_data_dependent(sum, other))
        tiling.rows = other;
    /* Outer rows need room for two whole sets of rows, and for a register of each operand. */
    if (tiling.outer_rows >= 0 && 2 * tiling.extents[tiling.rows] + 2 > sketcher->target->registers)
        tiling.outer_rows = -1;
    tiling.rows_share = tiling.rows >= 0 && tiling.shares[tiling.rows];
    for (int i = 0; i < loads.count; i++) {
        const Value *load = loads.items[i];
        Walk walk = load_walk(load, sum->axes[columns].var);
        bool constant = load->buffer->stage->role == ROLE_CONST;
        bool reused = tiling.rows >= 0 && !value_uses(load, sum->axes[tiling.rows].var);
        tiling.broadcasts |= walk < WALK_CONTIGUOUS;
        tiling.constant_vectors &= walk < WALK_CONTIGUOUS || constant;
        tiling.gathers |= walk == WALK_STRIDED && !constant && !reused;
        if (walk == WALK_GROUPED)
            tiling.group = axis_divisor(sketcher->arena, load, sum->axes[columns].var, TERM_DIV);
    }
    return tiling;
}
