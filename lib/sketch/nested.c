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
#include "sketch/nested_sums.h"

/* With a dot product, against 1 for the same stages at the root. */
static const double NESTED_WEIGHT = 24;

/* The widest tile, and the registers that unpacking, broadcasts and scales take from any. */
enum { MOST_VECTORS = 4, SPARE_REGISTERS = 3 };
/* An inner reduction of so many instructions a vector is unrolled whole. */
enum { MOST_UNROLLED = 16 };
/* With fewer columns than this for each thread, the threads share the rows too. */
enum { FEWEST_COLUMNS_A_THREAD = 256 };
/* Elements. A smaller copy is not worth waking the threads for. */
enum { SMALLEST_SHARED_COPY = 8192 };

/* Each element of a tile has an inner accumulator, and an outer one. The outer ones are used once
 * a block, so a tile in which only the inner ones have registers may be the best. */
static KnobRef offer_tiles(const Sketcher *sketcher, const Stage *host, const TiledSum *sum)
{
    int64_t lanes = stage_lanes(sketcher->schedule, sum->stage);
    int64_t columns = host->axes[sum->columns].var->extent;
    int64_t rows = sum->rows < 0 ? 1 : host->axes[sum->rows].var->extent;
    KnobChoices choices = {0};
    for (int64_t vectors = 1; vectors <= MOST_VECTORS; vectors *= 2) {
        if (shares_packing(sketcher) && vectors != SHARED_PANEL_VECTORS)
            continue;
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
    if (sum->has_inner)
        prefetch_cold_scales(sketcher, copy);
    else
        offer_prefetch(sketcher, sum->stage, copy);
}

/* The copies of what is not a constant. */
static void write_copies(const Sketcher *sketcher, const TiledSums *sums, const TiledSum *sum,
                         LoopRef tile)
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
        } else if (is_turned(sketcher, sum, load)) {
            const Stage *copy = derived_stage(sketcher->loops, source, sum->stage->name);
            sketch_copy(sketcher->packs, READER_ORDER, source, sum->stage, SAME_TYPE, copy);
            sketch_compute_at(sketcher->packs, copy, tile);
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
        write_copies(sketcher, sums, sum, tile);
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
        TiledSums sums =
            is_inner(&all, unit->stage) ? (TiledSums){0} : find_tiled_sums(sketcher, unit);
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
