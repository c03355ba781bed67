/* Which axes a register tile should have, and whether a dot product can sum it. */
#include "sketch/tiling.h"
#include "base/integer.h"

/* Each phase of a strided axis has code of its own, so only short periods are parted. */
enum { MOST_PHASES = 4 };
/* Fewer would not fill even the narrowest vector of f32. */
enum { FEWEST_COLUMNS = 4 };

/* Of plain multiplications beside an exact dot product, which is never slower. */
static const double FALLBACK_WEIGHT = 0.05;
/* The share of lanes in use below which transposing the tile may pay. */
static const double POOR_FILL = 0.75;

static bool is_vector_operand(const Value *load, const Stage *sum, int columns)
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
        tiling.phases[axis] = period <= MOST_PHASES && axis >= sketcher->blocks.axes ? period : 1;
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

static bool suits_columns(const Sketcher *sketcher, const Stage *sum, int axis)
{
    return axis >= sketcher->blocks.axes && !is_data_dependent(sum, axis) &&
           axis_extent(sketcher, sum, axis) >= FEWEST_COLUMNS &&
           !find_tiling(sketcher, sum, axis).gathers;
}

/* Whether the intrinsic can sum the stage's products, perhaps from copies widened to i16. */
static bool suits_dot(const Sketcher *sketcher, const Stage *sum, int columns, const Intrinsic *dot)
{
    const Value *body = sum->expanded;
    int inner = sum->axis_count - 1;
    if (!intrinsic_available(dot, sketcher->target) || sum->reducer != REDUCE_SUM ||
        !value_applies(body, OP_MUL) || body->type != dot->sum ||
        sum->axes[inner].var->extent < dot->group || is_data_dependent(sum, inner))
        return false;
    Type types[2];
    for (int i = 0; i < 2; i++) {
        const Value *factor = sum->body->operand_count == 2 ? sum->body->operands[i] : sum->body;
        if (factor->kind != VALUE_CAST || factor->operands[0]->kind != VALUE_LOAD)
            return false;
        const Value *load = factor->operands[0];
        Walk walk = load_walk(load, sum->axes[inner].var);
        const Stage *source = load->buffer->stage;
        bool packed = source->role == ROLE_CONST
                          ? source->rank > 1 && !same_text(sketcher->layout, "none")
                          : is_vector_operand(load, sum, columns);
        int64_t stride = 0;
        bool in_order =
            walk == WALK_CONTIGUOUS &&
            index_stride(load->indices[load->index_count - 1], sum->axes[inner].var, &stride) &&
            stride == 1;
        if (walk < WALK_CONTIGUOUS || !(packed || in_order) || (load->uses.traits & USES_OPAQUE) ||
            (source->body && reads_only_constants(sketcher, source)))
            return false;
        types[i] =
            dot->left == TYPE_I16 && type_info[load->type].bytes == 1 ? TYPE_I16 : load->type;
    }
    return (types[0] == dot->left && types[1] == dot->right) ||
           (types[1] == dot->left && types[0] == dot->right);
}

static void add_plans(const Sketcher *sketcher, Unit *unit, int axis, const char *name)
{
    bool exact = false;
    for (const Intrinsic *dot = intrinsics; dot < intrinsics + DOT_COUNT && !exact; dot++) {
        bool suits = true;
        for (int i = 0; i < unit->sums.count; i++)
            suits = suits && suits_dot(sketcher, unit->sums.items[i], axis, dot);
        if (suits)
            add_plan(sketcher, unit,
                     (Plan){arena_format(sketcher->arena, "%s-%s", name, dot->name),
                            write_register_tile, 1, axis, .dot = dot});
        exact = suits && dot->sum == TYPE_I32;
    }
    add_plan(sketcher, unit,
             (Plan){name, write_register_tile, exact ? FALLBACK_WEIGHT : 1, .axis = axis});
}

/* Whether vectors along `axis`, with the last dimension for rows, may repay transposing the tile:
 * the last dimension fills vectors badly, or the vectors would come from a constant. */
static bool suits_transposing(const Sketcher *sketcher, const Stage *sum, int axis, int last)
{
    int lanes = stage_lanes(sketcher->schedule, sum);
    Tiling tiling = find_tiling(sketcher, sum, axis);
    if (sketcher->blocks.axes || axis_extent(sketcher, sum, axis) < lanes || tiling.rows != last ||
        !tiling.rows_share || tiling.phases[last] > 1 || !tiling.broadcasts ||
        !suits_columns(sketcher, sum, axis))
        return false;
    int64_t extent = axis_extent(sketcher, sum, last);
    return tiling.constant_vectors || (double)extent < POOR_FILL * (double)round_up(extent, lanes);
}

void plan_register_tile(const Sketcher *sketcher, Unit *unit)
{
    const Stage *sum = unit->sums.count ? unit->sums.items[0] : NULL;
    int last = sum ? last_axis(sketcher, sum, sum->rank) : -1;
    if (last >= 0 && suits_columns(sketcher, sum, last))
        add_plans(sketcher, unit, last, "tile");
    for (int axis = last - 1; axis >= 0; axis--) {
        if (suits_transposing(sketcher, sum, axis, last)) {
            add_plans(sketcher, unit, axis, "transposed-tile");
            return;
        }
    }
}
