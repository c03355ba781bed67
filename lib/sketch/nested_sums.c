#include "sketch/nested_sums.h"

#include "base/integer.h"

/* Fewer would leave most of a vector empty. */
enum { FEWEST_COLUMNS = 4 };
/* The most elements that one load may hold, as a byte holds two nibbles. */
enum { LONGEST_PERIOD = 8 };

const Var *columns_of(const TiledSum *sum)
{
    return sum->stage->axes[sum->columns].var;
}

static const Value *expand_vector_load(const Rewrite *rewrite, const Value *value)
{
    bool is_vector = value->kind == VALUE_LOAD && value_uses(value, rewrite->context);
    return is_vector ? expand_value(rewrite->ir, value) : NULL;
}

/* The dimension of `load` whose index is just `var`, or -1. */
static int dimension_at(Ir *ir, const Value *load, const Var *var)
{
    for (int i = 0; i < load->index_count; i++) {
        if (load->indices[i] == index_var(ir, var))
            return i;
    }
    return -1;
}

/* Whether `load` is the only read of a reduction, and takes another element at every step. */
static bool reads_inner_sum(const Sketcher *sketcher, const Stage *reader, const Value *load)
{
    const Stage *inner = load->buffer->stage;
    if (!inner->reducer || inner->order.count || inner->nest->recur != reader->nest->recur ||
        inner->role != ROLE_LET || is_data_dependent(inner, ANY_AXIS) ||
        stage_readers(sketcher->schedule, inner).count != 1)
        return false;
    Values loads = stage_loads(sketcher->arena, reader, reader->expanded);
    int own_axes = 0;
    for (int axis = 0; axis < reader->axis_count; axis++) {
        if (reader->axes[axis].var->extent <= 1)
            continue;
        if (dimension_at(sketcher->schedule->ir, load, reader->axes[axis].var) < 0)
            return false;
        own_axes++;
    }
    for (int i = 0; i < load->index_count; i++)
        own_axes -= !index_is_constant(load->indices[i]);
    return own_axes == 0 && count_loads(loads, loads.count, load->buffer) == 1;
}

bool is_laid_out(const Sketcher *sketcher, const Value *load)
{
    const Stage *source = load->buffer->stage;
    return source->role == ROLE_CONST && source->rank > 1 && !same_text(sketcher->layout, "none") &&
           !(load->uses.traits & USES_OPAQUE);
}

bool is_turned(const Sketcher *sketcher, const TiledSum *sum, const Value *load)
{
    return sum->reader && load_walk(load, columns_of(sum)) == WALK_STRIDED &&
           load->buffer->stage->role == ROLE_INPUT && is_worth_packing(sketcher, sum->stage, load);
}

/* Whether the groups of a load lie together: as it is, or else once it is packed. The variable
 * `group` counts within one, and `phase` within the period. */
static bool has_groups(const Value *load, const Var *group, const Var *phase, bool packed)
{
    int found = 0;
    for (int i = 0; i < load->index_count; i++) {
        const Index *index = load->indices[i];
        int64_t stride = 0;
        if (!index_stride(index, group, &stride) || stride < 0)
            return false;
        if (stride == 0)
            continue;
        found++;
        if (!packed && (stride != 1 || i < load->index_count - 1))
            return false;
        int64_t span = packed ? stride * group->extent : 1;
        for (int j = 0; j < index->count; j++) {
            const Part *part = &index->parts[j];
            bool is_within =
                part->term->var == group ||
                (part->term->var == phase && part->coefficient == 1 && stride == phase->extent);
            if (!is_within && part->coefficient % span != 0)
                return false;
        }
        if (index->constant % span != 0)
            return false;
    }
    return found == 1;
}

/* Whether two loads of a buffer stay the same distance apart, so that one pack suits both. */
static bool moves_alike(Ir *ir, const Value *load, const Value *other)
{
    for (int i = 0; i < load->index_count; i++) {
        if (!index_is_constant(index_subtract(ir, load->indices[i], other->indices[i])))
            return false;
    }
    return true;
}

/* Whether only the loads in a value differ within a group or from column to column. */
static bool varies_only_in_loads(const Value *value, const Var *group, const Var *columns)
{
    bool only =
        touches_memory(value->uses) || (!value_uses(value, group) && !value_uses(value, columns));
    for (int i = 0; i < value->operand_count; i++)
        only = only && varies_only_in_loads(value->operands[i], group, columns);
    return only;
}

bool needs_pack(const TiledSum *sum, const Value *load)
{
    const Var *var = sum->stage->axes[sum->axis].var;
    int64_t stride = 0;
    return value_uses(load, columns_of(sum)) || sum->period > 1 || load->index_count == 0 ||
           !index_stride(load->indices[load->index_count - 1], var, &stride) || stride != 1;
}

/* Sets the sum's axis, lap and period, and tells whether the intrinsic can take groups of it. */
static bool groups_along(const Sketcher *sketcher, TiledSum *sum, const Intrinsic *dot, int axis)
{
    Ir *ir = sketcher->schedule->ir;
    const Var *var = sum->stage->axes[axis].var;
    Values loads = loads_in(sketcher->arena, sum->term);
    sum->axis = axis;
    sum->period = 1;
    sum->lap = var->extent;
    for (int i = 0; i < loads.count; i++) {
        int64_t modulus = axis_divisor(sketcher->arena, loads.items[i], var, TERM_MOD);
        sum->lap = modulus > 1 ? modulus : sum->lap;
        sum->period =
            larger(sum->period, axis_divisor(sketcher->arena, loads.items[i], var, TERM_DIV));
    }
    int64_t step = sum->period * dot->group;
    if (var->extent == 0 || !index_is_constant(sum->stage->axes[axis].extent) ||
        sum->period > LONGEST_PERIOD || sum->lap % step != 0 || var->extent % sum->lap != 0)
        return false;
    const Var *parts[] = {ir_variable(ir, "lap", var->extent / sum->lap, 1),
                          ir_variable(ir, "step", sum->lap / step, 1),
                          ir_variable(ir, "group", dot->group, 1),
                          ir_variable(ir, "phase", sum->period, 1)};
    const Index *whole = index_constant(ir, 0);
    for (int i = 0; i < COUNT(parts); i++)
        whole = index_add_scaled(ir, index_var(ir, parts[i]), whole, parts[i]->extent);
    for (int i = 0; i < loads.count; i++) {
        const Value *load = loads.items[i];
        bool is_constant = is_laid_out(sketcher, load);
        if (!moves_alike(ir, load, find_load(&loads, load->buffer)) ||
            (load->uses.traits & USES_OPAQUE) ||
            (value_uses(load, columns_of(sum)) && !is_constant &&
             (load->buffer->stage->role == ROLE_CONST ||
              !is_worth_packing(sketcher, sum->stage, load))) ||
            !has_groups(value_substitute(ir, load, var, whole), parts[2], parts[3],
                        is_constant || needs_pack(sum, load)))
            return false;
    }
    Addends addends = term_addends(ir, sum->term);
    for (int i = 0; i < addends.count; i++) {
        const Addend *addend = &addends.items[i];
        Dot match = {0};
        if (match_dot(ir, dot, addend->product, &match).failed ||
            value_uses(addend->condition, columns_of(sum)) ||
            !varies_only_in_loads(value_substitute(ir, addend->product, var, whole), parts[2],
                                  columns_of(sum)))
            return false;
    }
    return true;
}

/* Whether it is a product of two loads, which the register-tile rule has dot products for. */
static bool is_plain_product(const Value *term)
{
    bool plain = value_applies(term, OP_MUL);
    for (int i = 0; i < 2 && plain; i++) {
        const Value *factor = term->operands[i];
        plain = (factor->kind == VALUE_CAST ? factor->operands[0] : factor)->kind == VALUE_LOAD;
    }
    return plain;
}

/* Only of integers, for which a dot product is never slower than plain multiplications. */
static void choose_dot(const Sketcher *sketcher, TiledSum *sum)
{
    Ir *ir = sketcher->schedule->ir;
    const Stage *stage = sum->stage;
    Var *lane = ir_variable(ir, "lane", columns_of(sum)->extent, 1);
    lane->is_lane = true;
    const Value *product = value_substitute(ir, term_addends(ir, sum->term).items[0].product,
                                            columns_of(sum), index_var(ir, lane));
    Dot match = {0};
    const Intrinsic *dot = best_intrinsic(ir, sketcher->target, product, 0, &match);
    if (!dot || dot->sum != TYPE_I32 || stage->reducer != REDUCE_SUM || sum->has_inner)
        return;
    for (int axis = stage->axis_count - 1; axis >= stage->rank && !sum->dot; axis--)
        sum->dot = groups_along(sketcher, sum, dot, axis) ? dot : NULL;
}

/* Adds a sum and then those within it. False if some vector would have to be gathered. */
static bool add_sums(const Sketcher *sketcher, TiledSum draft, TiledSums *sums)
{
    Ir *ir = sketcher->schedule->ir;
    const Stage *stage = draft.stage;
    TiledSum *sum = arena_copy(sketcher->arena, &draft, sizeof draft);
    PUSH(sketcher->arena, *sums, sum);
    sum->term = rewrite_value(
        &(Rewrite){.ir = ir, .replace = expand_vector_load, .context = (void *)columns_of(sum)},
        stage->body);
    bool suits = !is_data_dependent(stage, ANY_AXIS);
    bool gathers = false;
    Values loads = expanded_loads(sketcher->arena, stage);
    for (int i = 0; i < loads.count && suits; i++) {
        const Value *load = loads.items[i];
        if (!reads_inner_sum(sketcher, stage, load)) {
            gathers |= load_walk(load, columns_of(sum)) == WALK_STRIDED &&
                       !is_laid_out(sketcher, load) && !is_turned(sketcher, sum, load);
            continue;
        }
        sum->has_inner = true;
        const TiledSum inner = {
            load->buffer->stage, sum, dimension_at(ir, load, columns_of(sum)),
            .rows = sum->rows < 0 ? -1 : dimension_at(ir, load, stage->axes[sum->rows].var)};
        suits = add_sums(sketcher, inner, sums);
    }
    if (suits && (sum->reader || !is_plain_product(sum->term)))
        choose_dot(sketcher, sum);
    /* An outer sum's vectors are few beside those of its inner ones. */
    return suits && (!gathers || sum->dot || sum->has_inner);
}

int count_dots(const TiledSums *sums)
{
    int count = 0;
    for (int i = 0; i < sums->count; i++)
        count += sums->items[i]->dot != NULL;
    return count;
}

TiledSums find_tiled_sums(const Sketcher *sketcher, const Unit *unit)
{
    TiledSums best = {0};
    const Stage *host = unit->stage;
    for (int columns = host->rank - 1; columns >= 0 && !host->order.count; columns--) {
        int rows = last_axis(sketcher, host, host->rank);
        rows = rows == columns ? last_axis(sketcher, host, columns) : rows;
        TiledSums sums = {0};
        bool suits = host->axes[columns].var->extent >= FEWEST_COLUMNS;
        for (int i = 0; i < unit->sums.count && suits; i++)
            suits = add_sums(
                sketcher, (TiledSum){unit->sums.items[i], .columns = columns, .rows = rows}, &sums);
        if (suits && (sums.count > unit->sums.count || count_dots(&sums) > 0) &&
            (best.count == 0 || count_dots(&sums) > count_dots(&best)))
            best = sums;
    }
    return best;
}
