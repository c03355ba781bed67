/* A reduction whose term reads inner reductions, such as a product with weights that are quantised
 * in blocks: the inner sum is a block's integer dot product, and the outer one scales and adds
 * those. All of them share one register tile, so that no inner sum reaches memory:
 *
 *     task (panels of columns)  tiles of rows  the outer reduction
 *         the inner reduction  rows  columns
 *         rows  columns
 *
 * A lone sum gets the same tile if its dot product has factors to unpack. */
#include "base/integer.h"
#include "sketch/tiling.h"

/* With a dot product, against 1 for the same stages at the root. */
static const double NESTED_WEIGHT = 24;

/* Fewer would leave most of a vector empty. */
enum { FEWEST_COLUMNS = 4 };
/* The widest tile, and the registers that unpacking, broadcasts and scales take from any. */
enum { MOST_VECTORS = 4, SPARE_REGISTERS = 3 };
/* An inner reduction of so many instructions a vector is unrolled whole. */
enum { MOST_UNROLLED = 16 };
/* The most elements that one load may hold, as a byte holds two nibbles. */
enum { LONGEST_PERIOD = 8 };
/* With fewer columns than this for each thread, the threads share the rows too. */
enum { FEWEST_COLUMNS_A_THREAD = 256 };
/* Elements. A smaller copy is not worth waking the threads for. */
enum { SMALLEST_SHARED_COPY = 8192 };

/* A reduction in the tile. */
typedef struct TiledSum {
    const Stage *stage;
    const struct TiledSum *reader; /* NULL for an outermost one */
    int columns, rows;             /* its axes; there may be no rows */
    const Value *term;             /* with the inlined stages that differ by column put in */
    bool has_inner;
    const Intrinsic *dot;
    /* With a dot product, `axis` is cut into [laps of `lap`] x steps x group x [period]. */
    int axis;
    int64_t lap, period;
} TiledSum;

typedef LIST(TiledSum *) TiledSums;

static const Var *columns_of(const TiledSum *sum)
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
    if (!inner->reducer || inner->role != ROLE_LET || is_data_dependent(inner, ANY_AXIS) ||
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

static bool is_laid_out(const Sketcher *sketcher, const Value *load)
{
    const Stage *source = load->buffer->stage;
    return source->role == ROLE_CONST && source->rank > 1 && !same_text(sketcher->layout, "none") &&
           !(load->uses.traits & USES_OPAQUE);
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

/* Whether a sum with a dot product reads a copy in its own order of what is not a constant. */
static bool needs_pack(const TiledSum *sum, const Value *load)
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
            gathers |=
                load_walk(load, columns_of(sum)) == WALK_STRIDED && !is_laid_out(sketcher, load);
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

static int count_dots(const TiledSums *sums)
{
    int count = 0;
    for (int i = 0; i < sums->count; i++)
        count += sums->items[i]->dot != NULL;
    return count;
}

/* The unit's sums and those within, with the columns that allow the most dot products. Empty if it
 * has neither those nor inner sums, or no dimension suits. */
static TiledSums find_sums(const Sketcher *sketcher, const Unit *unit)
{
    TiledSums best = {0};
    const Stage *host = unit->stage;
    for (int columns = host->rank - 1; columns >= 0; columns--) {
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

/* Each element of a tile has an inner accumulator, and an outer one. The outer ones are used once
 * a block, so a tile in which only the inner ones have registers may be the best. */
static KnobRef offer_tiles(const Sketcher *sketcher, const Stage *host, const TiledSum *sum)
{
    int64_t lanes = stage_lanes(sketcher->schedule, sum->stage);
    int64_t columns = host->axes[sum->columns].var->extent;
    int64_t rows = sum->rows < 0 ? 1 : host->axes[sum->rows].var->extent;
    KnobChoices choices = {0};
    for (int64_t vectors = 1; vectors <= MOST_VECTORS; vectors *= 2) {
        int64_t most = (sketcher->target->registers - SPARE_REGISTERS - vectors) / vectors;
        const int64_t heights[] = {most / 2, sum->has_inner ? 2 * most / 3 : most - 1};
        for (int i = 0; i < COUNT(heights); i++) {
            int64_t height = ceil_divide(rows, ceil_divide(rows, larger(heights[i], 1)));
            add_tuple(sketcher->arena, &choices, TUPLE(height, smaller(vectors * lanes, columns)));
        }
    }
    return sketch_knob(sketcher->loops, host, "tile", choices);
}

/* Cuts the reduction into groups, and returns its other loops. Those that take the same vectors
 * apart come last, so that each is loaded once. */
static LoopList write_groups(const Sketcher *sketcher, const TiledSum *sum, LoopRef *group)
{
    Builder builder = sketcher->loops;
    const Stage *stage = sum->stage;
    Values loads = loads_in(sketcher->arena, sum->term);
    LoopList loading = {0};
    LoopList unpacking = {0};
    for (int axis = stage->rank; axis < stage->axis_count; axis++) {
        bool moves = false;
        for (int i = 0; i < loads.count; i++)
            moves |= value_uses(loads.items[i], columns_of(sum)) &&
                     value_uses(loads.items[i], stage->axes[axis].var);
        if (axis != sum->axis)
            add_loop(moves ? &loading : &unpacking, axis_loop(stage, axis));
    }
    LoopRef steps = axis_loop(stage, sum->axis);
    if (sum->lap < stage->axes[sum->axis].var->extent)
        add_loop(&unpacking, sketch_split_outer(builder, steps, fixed(sum->lap), ".lap"));
    if (sum->period > 1)
        add_loop(&unpacking, sketch_split_inner(builder, steps, fixed(sum->period), ".phase"));
    *group = sketch_split_inner(builder, steps, fixed(sum->dot->group), ".group");
    sketch_tensorize(builder, *group, sum->dot);
    return JOIN(loading, LOOPS(steps), unpacking);
}

/* Unrolls a short reduction whole, and of a long one only the loops that unpack. */
static void unroll_steps(const Sketcher *sketcher, const TiledSum *sum, LoopList steps)
{
    const Stage *stage = sum->stage;
    int64_t count =
        extent_product(stage, stage->rank, stage->axis_count) / (sum->dot ? sum->dot->group : 1);
    LoopList unrolled = {0};
    bool past_axis = false;
    for (int i = 0; i < steps.count; i++) {
        if (count <= MOST_UNROLLED || past_axis)
            add_loop(&unrolled, steps.items[i]);
        past_axis |= sum->dot && same_text(steps.items[i].name, axis_loop(stage, sum->axis).name) &&
                     count / (sum->lap / sum->period / sum->dot->group) <= MOST_UNROLLED;
    }
    sketch_unroll(sketcher->loops, unrolled);
}

/* For a sum that is computed a tile at a time. */
static void write_attached(const Sketcher *sketcher, const TiledSum *sum, LoopRef at)
{
    const Stage *stage = sum->stage;
    LoopList others = {0};
    for (int axis = 0; axis < stage->rank; axis++) {
        if (axis != sum->columns && axis != sum->rows)
            add_loop(&others, axis_loop(stage, axis));
    }
    LoopRef group = {0};
    LoopList steps = sum->dot ? write_groups(sketcher, sum, &group)
                              : axis_loops(stage, stage->rank, stage->axis_count);
    LoopList tile = LOOPS(axis_loop(stage, sum->rows), axis_loop(stage, sum->columns));
    sketch_reorder(sketcher->loops, JOIN(others, steps, tile, LOOPS(group)));
    sketch_layout(sketcher->loops, JOIN(others, tile));
    if (!sum->has_inner)
        unroll_steps(sketcher, sum, steps);
    sketch_unroll(sketcher->loops, LOOPS(axis_loop(stage, sum->rows)));
    sketch_vectorize(sketcher->loops, axis_loop(stage, sum->columns));
    sketch_compute_at(sketcher->placements, stage, at);
}

/* Returns the loop of which each step is one tile. */
static LoopRef write_host(const Sketcher *sketcher, const Stage *host, const TiledSum *sum)
{
    Builder builder = sketcher->loops;
    KnobRef shape = offer_tiles(sketcher, host, sum);
    LoopRef rows = axis_loop(host, sum->rows);
    LoopRef panels = axis_loop(host, sum->columns);
    LoopRef height = sketch_split_inner(builder, rows, chosen_part(builder, shape, 0), ".in");
    LoopRef width = sketch_split_inner(builder, panels, chosen_part(builder, shape, 1), ".in");
    LoopList shared = LOOPS(panels);
    for (int axis = 0; axis < host->rank; axis++) {
        if (axis != sum->columns && axis != sum->rows)
            add_loop(&shared, axis_loop(host, axis));
    }
    sketch_reorder(builder,
                   JOIN(shared, LOOPS(rows),
                        axis_loops(host, host->rank, host == sum->stage ? host->axis_count : 0),
                        LOOPS(height, width)));
    bool shares_rows =
        !rows.stage || host->axes[sum->columns].var->extent <
                           (int64_t)FEWEST_COLUMNS_A_THREAD * sketcher->target->threads;
    if (shares_rows)
        add_loop(&shared, rows);
    fuse_into_task(builder, shared);
    share_task(sketcher, host);
    sketch_unroll(builder, LOOPS(height));
    sketch_vectorize(builder, width);
    return shares_rows ? task_loop(host) : rows;
}

/* Whether two sums cut their loops alike and read `source` alike, and so can share a pack of it. */
static bool walk_alike(const Sketcher *sketcher, const TiledSum *first, const TiledSum *second,
                       const Stage *source)
{
    if (first->dot != second->dot || first->reader != second->reader ||
        first->columns != second->columns ||
        first->stage->axis_count != second->stage->axis_count ||
        (first->dot && (first->axis != second->axis || first->period != second->period)))
        return false;
    Ir *ir = sketcher->schedule->ir;
    Binding bindings[MAX_AXES];
    for (int i = 0; i < first->stage->axis_count; i++) {
        if (first->stage->axes[i].extent != second->stage->axes[i].extent)
            return false;
        bindings[i] =
            (Binding){second->stage->axes[i].var, index_var(ir, first->stage->axes[i].var)};
    }
    const Rewrite rename = {
        .ir = ir, .bindings = bindings, .binding_count = first->stage->axis_count};
    Values own = loads_in(sketcher->arena, first->term);
    Values others = loads_in(sketcher->arena, rewrite_value(&rename, second->term));
    return find_load(&own, source->buffer) == find_load(&others, source->buffer);
}

static const Stage *copy_for(const Sketcher *sketcher, const Stage *source, const Stage *reader)
{
    return derived_stage(sketcher->loops, source,
                         arena_format(sketcher->arena, "for.%s", reader->name));
}

static void share_large_copy(const Sketcher *sketcher, Builder builder, const Stage *copy)
{
    if (extent_product(copy, 0, copy->rank) >= SMALLEST_SHARED_COPY)
        share_copy(sketcher, builder, copy);
}

/* Computes an inlined stage that every column reads just once, for all the sums that read it. */
static const Stage *write_broadcast(const Sketcher *sketcher, const TiledSums *sums,
                                    const TiledSum *sum, const Stage *source)
{
    Stages readers = {0};
    for (int i = 0; i < sums->count; i++) {
        const TiledSum *other = sums->items[i];
        if (!other->has_inner &&
            stage_reads(sketcher->arena, other->stage, other->stage->body, source))
            PUSH(sketcher->arena, readers, (Stage *)other->stage);
    }
    if (readers.count == 0 || !HOLDS(readers, sum->stage))
        return source;
    const Stage *copy = copy_for(sketcher, source, readers.items[0]);
    if (readers.items[0] == sum->stage) {
        sketch_common_copy(sketcher->packs, SOURCE_ORDER, source, &readers, copy);
        sketch_vectorize(sketcher->packs, axis_loop(copy, copy->rank - 1));
        share_large_copy(sketcher, sketcher->packs, copy);
    }
    return copy;
}

/* A constant is packed once for all the sums that walk it alike, such as those of the low and the
 * high nibbles, and so is streamed once. */
static void write_constant(const Sketcher *sketcher, const TiledSums *sums, const TiledSum *sum,
                           const Stage *source)
{
    Stages readers = {0};
    for (int i = 0; i < sums->count; i++) {
        if (walk_alike(sketcher, sum, sums->items[i], source))
            PUSH(sketcher->arena, readers, (Stage *)sums->items[i]->stage);
    }
    if (readers.count == 0 || readers.items[0] != sum->stage)
        return;
    const Stage *copy = copy_for(sketcher, source, sum->stage);
    sketch_common_copy(sketcher->packs, READER_ORDER, source, &readers, copy);
    if (same_text(sketcher->layout, "create"))
        sketch_compute_create(sketcher->packs, copy);
    else
        share_copy(sketcher, sketcher->packs, copy);
    if (!sum->has_inner)
        offer_prefetch(sketcher, sum->stage, copy);
}

/* The copies of what is not a constant. */
static void write_copies(const Sketcher *sketcher, const TiledSums *sums, const TiledSum *sum)
{
    Values loads = loads_in(sketcher->arena, sum->term);
    for (int i = 0; i < loads.count; i++) {
        const Value *load = loads.items[i];
        const Stage *source = load->buffer->stage;
        if (count_loads(loads, i, load->buffer) > 0 || is_laid_out(sketcher, load))
            continue;
        if (source->place == PLACE_INLINE && !sum->has_inner)
            source = write_broadcast(sketcher, sums, sum, source);
        if (sum->dot && needs_pack(sum, load)) {
            const Stage *copy = derived_stage(sketcher->loops, source, sum->stage->name);
            sketch_copy(sketcher->packs, READER_ORDER, source, sum->stage, SAME_TYPE, copy);
            share_large_copy(sketcher, sketcher->packs, copy);
        }
    }
}

static void write_nested_sums(Sketcher *sketcher, const Unit *unit, const Plan *plan)
{
    const TiledSums *sums = plan->details;
    TiledSum local = *sums->items[0];
    const TiledSums alone = {(TiledSum *[]){&local}, 1, 0};
    if (local.stage == unit->stage && local.dot) {
        local.stage = sketch_cache_write(sketcher->loops, local.stage);
        sums = &alone;
    }
    LoopRef tile = write_host(sketcher, unit->stage, sums->items[0]);
    for (int i = 0; i < sums->count; i++) {
        const TiledSum *sum = sums->items[i];
        const Stage *reader = sum->reader ? sum->reader->stage : NULL;
        if (sum->stage != unit->stage)
            write_attached(sketcher, sum,
                           reader ? axis_loop(reader, reader->axis_count - 1) : tile);
        write_copies(sketcher, sums, sum);
    }
    /* Last, since packing through an inlined stage puts all such stages into the reader. */
    for (int i = 0; i < sums->count; i++) {
        Values loads = loads_in(sketcher->arena, sums->items[i]->term);
        for (int j = 0; j < loads.count; j++) {
            const Value *load = loads.items[j];
            if (count_loads(loads, j, load->buffer) == 0 && is_laid_out(sketcher, load))
                write_constant(sketcher, sums, sums->items[i], load->buffer->stage);
        }
    }
}

static bool is_inner(const TiledSums *sums, const Stage *stage)
{
    for (int i = 0; i < sums->count; i++) {
        if (sums->items[i]->stage == stage && sums->items[i]->reader)
            return true;
    }
    return false;
}

Error fuse_nested_sums(Sketcher *sketcher, Fusion *fusion)
{
    Units units = find_units(sketcher);
    TiledSums all = {0};
    for (int i = units.count - 1; i >= 0; i--) {
        Unit *unit = &units.items[i];
        TiledSums sums = is_inner(&all, unit->stage) ? (TiledSums){0} : find_sums(sketcher, unit);
        if (sums.count == 0)
            continue;
        add_plan(sketcher, unit,
                 (Plan){"blocks", write_nested_sums, 1, sums.items[0]->columns,
                        .details = arena_copy(sketcher->arena, &sums, sizeof sums)});
        for (int j = 0; j < sums.count; j++)
            PUSH(sketcher->arena, all, sums.items[j]);
    }
    if (all.count == 0)
        return success();
    *fusion = (Fusion){"nested", .weight = count_dots(&all) ? NESTED_WEIGHT : 1};
    for (int i = 0; i < units.count; i++) {
        if (!is_inner(&all, units.items[i].stage))
            PUSH(sketcher->arena, fusion->units, units.items[i]);
    }
    return success();
}
