/* Along which axis a reduction's vectors may lie, and whether a dot product can sum them. */
#include "base/integer.h"
#include "sketch/tiling.h"

/* A shorter axis would leave most of a vector empty. */
enum { SHORTEST_AXIS = 8 };
/* Packing an input costs about as much as a strided pass, so it needs many to repay it. */
enum { FEWEST_PACKED_READS = 16 };
/* Fewer would not fill even the narrowest vector of f32. */
enum { FEWEST_COLUMNS = 4 };

/* Of plain multiplications beside an exact dot product, which is never slower. */
static const double FALLBACK_WEIGHT = 0.05;
/* The share of lanes in use below which transposing the tile may pay. */
static const double POOR_FILL = 0.75;

static void offer(const Sketcher *sketcher, Unit *unit, Vectors vectors)
{
    PUSH(sketcher->arena, unit->vectors, vectors);
}

static bool suits_columns(const Sketcher *sketcher, const Stage *sum, int axis)
{
    return !is_data_dependent(sum, axis) && axis_extent(sketcher, sum, axis) >= FEWEST_COLUMNS &&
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

/* Offers vectors along a dimension: with each dot product that suits, and without one. */
static void offer_dimension(const Sketcher *sketcher, Unit *unit, int axis, const char *name)
{
    bool exact = false;
    for (const Intrinsic *dot = intrinsics; dot < intrinsics + DOT_COUNT && !exact; dot++) {
        bool suits = true;
        for (int i = 0; i < unit->sums.count; i++)
            suits = suits && suits_dot(sketcher, unit->sums.items[i], axis, dot);
        if (suits)
            offer(sketcher, unit,
                  (Vectors){arena_format(sketcher->arena, "%s-%s", name, dot->name), 1, axis, dot});
        exact = suits && dot->sum == TYPE_I32;
    }
    offer(sketcher, unit, (Vectors){name, exact ? FALLBACK_WEIGHT : 1, axis, NULL});
}

void vectorize_last_dimension(const Sketcher *sketcher, Unit *unit)
{
    const Stage *sum = unit->sums.items[0];
    int last = last_axis(sketcher, sum, sum->rank);
    if (last >= 0 && suits_columns(sketcher, sum, last))
        offer_dimension(sketcher, unit, last, "tile");
}

/* Whether vectors along `axis`, with the last dimension for rows, may repay transposing the tile:
 * the last dimension fills vectors badly, or the vectors would come from a constant. */
static bool suits_transposing(const Sketcher *sketcher, const Stage *sum, int axis, int last)
{
    int lanes = stage_lanes(sketcher->schedule, sum);
    Tiling tiling = find_tiling(sketcher, sum, axis);
    if (sketcher->blocks || axis_extent(sketcher, sum, axis) < lanes || tiling.rows != last ||
        !tiling.rows_share || tiling.phases[last] > 1 || !tiling.broadcasts ||
        !suits_columns(sketcher, sum, axis))
        return false;
    int64_t extent = axis_extent(sketcher, sum, last);
    return tiling.constant_vectors || (double)extent < POOR_FILL * (double)round_up(extent, lanes);
}

void vectorize_other_dimension(const Sketcher *sketcher, Unit *unit)
{
    const Stage *sum = unit->sums.items[0];
    int last = last_axis(sketcher, sum, sum->rank);
    for (int axis = last - 1; axis >= 0; axis--) {
        if (suits_transposing(sketcher, sum, axis, last)) {
            offer_dimension(sketcher, unit, axis, "transposed-tile");
            return;
        }
    }
}

bool is_worth_packing(const Sketcher *sketcher, const Stage *sum, const Value *load)
{
    int64_t reads = 1;
    for (int axis = 0; axis < sum->rank; axis++)
        reads = smaller(
            reads * (value_uses(load, sum->axes[axis].var) ? 1 : sum->axes[axis].var->extent),
            FEWEST_PACKED_READS);
    Role role = load->buffer->stage->role;
    return role == ROLE_CONST || (role == ROLE_INPUT && reads >= FEWEST_PACKED_READS &&
                                  !sketcher->blocks && !(load->uses.traits & USES_OPAQUE));
}

int contiguous_axis(const Sketcher *sketcher, const Stage *sum)
{
    Values loads = expanded_loads(sketcher->arena, sum);
    for (int axis = sum->axis_count - 1; axis >= sum->rank; axis--) {
        bool suits = sum->axes[axis].var->extent >= SHORTEST_AXIS && !is_data_dependent(sum, axis);
        for (int i = 0; i < loads.count && suits; i++)
            suits = load_walk(loads.items[i], sum->axes[axis].var) != WALK_STRIDED ||
                    is_worth_packing(sketcher, sum, loads.items[i]);
        if (suits)
            return axis;
    }
    return -1;
}

void vectorize_reduction(const Sketcher *sketcher, Unit *unit)
{
    int axis = contiguous_axis(sketcher, unit->sums.items[0]);
    if (axis >= 0)
        offer(sketcher, unit, (Vectors){"reduction", 1, axis, NULL});
}

void vectorize_panels(const Sketcher *sketcher, Unit *unit)
{
    vectorize_last_dimension(sketcher, unit);
    vectorize_other_dimension(sketcher, unit);
    vectorize_reduction(sketcher, unit);
    unit->vectors.count = (int)smaller(unit->vectors.count, 1);
}
