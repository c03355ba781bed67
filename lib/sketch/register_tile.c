/* Multi-level tiling round a register tile, whose vectors lie along a dimension. The loops are
 *
 *     task (chunks of rows, panels of columns)  [block of the reduction]  [panel]  tiles of rows
 *         the reduction  rows  columns
 *
 * An epilogue takes the outer loops, and its reductions are computed at the innermost of them. */
#include "base/integer.h"
#include "sketch/tiling.h"

/* A chunk of the tile's own rows should hold about a whole tile. Counts of chunks double up to
 * MANY_CHUNKS, and then grow faster, since they matter less. */
enum { FEWEST_CHUNK_ROWS = 8, MANY_CHUNKS = 16 };
/* Chunks are cut from a size's bound. Long ones would leave a small call to one thread. */
enum { SIZED_CHUNK_ROWS = 16 };
/* What a transposing epilogue reads at a time: shuffles work within 128 bits. */
enum { TRANSPOSED_COLUMNS = 4 };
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

/* With AVX-512, LLVM hoists the constants of an epilogue's functions out of the loop over tiles.
 * Where a size gives the tile several heights, it then spills the sums rather than those. */
static int hoisted_constants(const Sketcher *sketcher, const Stage *host, const Tiling *tiling)
{
    enum { CONSTANTS = 12 };
    bool is_sized = tiling->rows >= 0 && !index_is_constant(host->axes[tiling->rows].extent);
    return is_sized && !host->reducer && target_has(sketcher->target, "avx512f") &&
                   contents_of(sketcher->arena, host->expanded).costly_function
               ? CONSTANTS
               : 0;
}

static KnobRef offer_tiles(const Sketcher *sketcher, const Unit *unit, const Plan *plan,
                           const Tiling *tiling)
{
    const TileShape shape = {
        .outer_rows = tiling->outer_rows < 0 ? 1 : tiling->extents[tiling->outer_rows],
        .rows = tiling->rows < 0 ? 1 : tiling->extents[tiling->rows],
        .columns = larger(tiling->extents[tiling->columns], 1),
        .group = tiling->group,
        .temporaries = (plan->dot ? plan->dot->temporaries : 0) +
                       hoisted_constants(sketcher, unit->stage, tiling),
        .row_sums = plan->dot == &intrinsics[DOT_NEON_FLIPPED_U8I8],
        .reuses = tiling->rows_share && tiling->broadcasts,
    };
    return offer_register_tiles(sketcher, unit->sums.items[0], shape);
}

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
    int64_t period = axis_divisor(sketcher->arena, sum->expanded, var, TERM_MOD);
    int64_t group = axis_divisor(sketcher->arena, sum->expanded, var, TERM_DIV);
    int64_t fewest = period <= LONGEST_PERIOD ? period : 1;
    Numbers counts = doublings(fewest, MOST_UNROLLED * fewest, var->extent);
    add_number(&counts, group <= LARGEST_GROUP ? group : 1, var->extent);
    KnobRef count = sketch_number_knob(sketcher->loops, sum, "unroll", counts);
    LoopRef steps = sketch_split_inner(sketcher->loops, axis_loop(sum, axis), chosen(count), ".in");
    sketch_unroll(sketcher->loops, LOOPS(steps));
    return steps;
}

/* Splits and unrolls the reduction, and returns its loops. */
static LoopList write_tile_steps(const Sketcher *sketcher, const Stage *sum, const Plan *plan)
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

bool is_deep(const Stage *sum)
{
    int axis = longest_axis(sum);
    return extent_product(sum, sum->rank, sum->axis_count) >= SHALLOWEST_BLOCKED_SUM &&
           sum->axes[axis].var->extent >= SHORTEST_BLOCKED_AXIS && !is_data_dependent(sum, axis) &&
           sum->body->type == sum->buffer->type && !finds_index(sum->reducer);
}

/* Cuts a long reduction into blocks whose panels fit a cache. Returns their loop, if any. */
static LoopRef write_sum_blocks(const Sketcher *sketcher, const Stage *sum, const Tiling *tiling)
{
    int axis = longest_axis(sum);
    int64_t extent = sum->axes[axis].var->extent;
    int64_t depth = extent_product(sum, sum->rank, sum->axis_count);
    /* Within a block of few rows, a packed panel would not be used often enough. */
    bool has_rows = !sketcher->blocks || sketcher->blocks->cuts_sums;
    if (!is_deep(sum) || !tiling->rows_share || !has_rows || shares_packing(sketcher))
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

static bool is_tiled(const Tiling *tiling, int axis)
{
    return axis == tiling->columns || axis == tiling->rows || axis == tiling->outer_rows;
}

/* A stage's loops for one tile, and for the phases of its strided axes. */
typedef struct {
    LoopRef outer_rows, rows, columns;
    LoopRef phases[MAX_AXES];
} TileLoops;

static LoopList tile_order(const TileLoops *tile)
{
    return LOOPS(tile->outer_rows, tile->rows, tile->columns);
}

static TileLoops split_tile(Builder builder, const Stage *host, const Tiling *tiling, KnobRef shape)
{
    TileLoops tile = {0};
    for (int axis = 0; axis < host->rank; axis++) {
        LoopRef loop = axis_loop(host, axis);
        if (tiling->phases[axis] > 1)
            tile.phases[axis] =
                sketch_split_inner(builder, loop, fixed(tiling->phases[axis]), ".phase");
        if (axis == tiling->outer_rows) {
            Amount count = chosen_part(builder, shape, TILE_OUTER_ROWS);
            tile.outer_rows = sketch_split_inner(builder, loop, count, ".in");
        } else if (axis == tiling->rows) {
            Amount count = chosen_part(builder, shape, TILE_ROWS);
            bool even = index_is_constant(host->axes[axis].extent);
            tile.rows = sketch_split_inner(builder, loop, even ? at_most(count) : count, ".in");
        } else if (axis == tiling->columns) {
            Amount count = chosen_part(builder, shape, TILE_COLUMNS);
            tile.columns = sketch_split_inner(builder, loop, count, ".in");
        }
    }
    return tile;
}

/* The loops over tiles. */
typedef struct {
    LoopList batch;  /* each step has its own vector operand */
    LoopList chunks; /* of rows, which threads may share */
    LoopList rows;   /* within a chunk */
    LoopRef panel;   /* of columns */
    LoopRef block;   /* of the reduction, if it has those */
    bool sized;      /* the number of chunks follows a size, and may be 1 */
} OuterLoops;

static int choose_chunked_axis(const Sketcher *sketcher, const Stage *host, const Tiling *tiling)
{
    int chunked = -1;
    for (int axis = 0; axis < host->rank && !sketcher->blocks; axis++) {
        if (axis == tiling->columns || !(tiling->shares[axis] || axis == tiling->rows) ||
            tiling->extents[axis] <= 1)
            continue;
        chunked = axis;
        if (tiling->extents[axis] >= 2 * (int64_t)sketcher->target->threads)
            break;
    }
    return chunked;
}

static LoopRef split_chunks(const Sketcher *sketcher, const Stage *host, const Tiling *tiling,
                            int axis)
{
    int64_t extent = tiling->extents[axis];
    Numbers counts = NUMBERS(1);
    if (index_is_constant(host->axes[axis].extent)) {
        int64_t most = extent / (axis == tiling->rows ? FEWEST_CHUNK_ROWS : 1);
        for (int64_t count = sketcher->target->threads; count < most;
             count *= count < MANY_CHUNKS ? 2 : 4)
            add_number(&counts, count, extent);
        add_number(&counts, sketcher->target->threads, extent);
    } else {
        add_number(&counts, extent / SIZED_CHUNK_ROWS, extent);
    }
    add_number(&counts, extent, extent);
    KnobRef count = sketch_number_knob(sketcher->loops, host, "chunks", counts);
    return sketch_split_outer(sketcher->loops, axis_loop(host, axis), outer_extent(chosen(count)),
                              ".chunk");
}

static OuterLoops find_outer_loops(const Sketcher *sketcher, const Stage *host,
                                   const Tiling *tiling, const TileLoops *tile)
{
    OuterLoops outer = {.panel = axis_loop(host, tiling->columns)};
    int chunked = choose_chunked_axis(sketcher, host, tiling);
    for (int axis = 0; axis < host->rank; axis++) {
        add_loop(&outer.batch, tile->phases[axis]);
        if (axis == tiling->columns)
            continue;
        if (axis == chunked) {
            add_loop(&outer.chunks, split_chunks(sketcher, host, tiling, axis));
            outer.sized = !index_is_constant(host->axes[axis].extent);
        }
        if (!tiling->shares[axis] && !is_tiled(tiling, axis))
            add_loop(&outer.batch, axis_loop(host, axis));
        else
            add_loop(axis < chunked ? &outer.chunks : &outer.rows, axis_loop(host, axis));
    }
    return outer;
}

static void order_for_sharing(Builder builder, LoopList shared, LoopList own)
{
    sketch_reorder(builder, JOIN(shared, own));
    fuse_into_task(builder, shared);
}

/* A thread takes a chunk of rows through every panel, or tiles in the order of either rows or
 * columns. Returns the loop inside which a panel stays the same. */
static LoopRef offer_sharing(const Sketcher *sketcher, const OuterLoops *outer, LoopRef task,
                             LoopList inner)
{
    Builder builder = sketcher->loops;
    KnobChoices choices = {0};
    if (!outer->sized)
        add_loop_choice(sketcher->arena, &choices, "rows", LOOPS(outer->panel));
    add_loop_choice(sketcher->arena, &choices, "tiles", LOOPS(task));
    add_loop_choice(sketcher->arena, &choices, "columns", LOOPS(task));
    KnobRef share = sketch_knob(builder, task.stage, "share", choices);
    KnobRef way = knob_part(builder, share, 0);
    LoopList panel = LOOPS(outer->panel);
    LoopList own = JOIN(LOOPS(outer->block), outer->rows, inner);
    order_for_sharing(when(builder, way, "rows"), JOIN(outer->batch, outer->chunks),
                      JOIN(LOOPS(outer->block), panel, outer->rows, inner));
    order_for_sharing(when(builder, way, "tiles"), JOIN(outer->batch, outer->chunks, panel), own);
    order_for_sharing(when(builder, way, "columns"), JOIN(outer->batch, panel, outer->chunks), own);
    share_task(sketcher, task.stage);
    return chosen_loop(task.stage, knob_part(builder, share, 1));
}

/* Orders the host's loops, and shares the outer ones among the threads. */
static CopyPlaces order_loops(const Sketcher *sketcher, const Tiling *tiling,
                              const OuterLoops *outer, LoopList inner)
{
    LoopRef task = outer->block.stage ? outer->block : task_loop(outer->panel.stage);
    bool reused = outer->rows.count > 0 && tiling->rows_share;
    if (outer->chunks.count > 0)
        return (CopyPlaces){offer_sharing(sketcher, outer, task, inner), task, reused};
    if (sketcher->blocks && outer->block.stage) {
        sketch_reorder(sketcher->loops,
                       JOIN(outer->batch, LOOPS(outer->block, outer->panel), outer->rows, inner));
        return (CopyPlaces){outer->panel, task, reused};
    }
    sketch_reorder(sketcher->loops,
                   JOIN(outer->batch, LOOPS(outer->panel, outer->block), outer->rows, inner));
    share_loops(sketcher, JOIN(outer->batch, LOOPS(outer->panel)));
    task = sketcher->blocks ? sketcher->blocks->task : task;
    return (CopyPlaces){task, task, reused};
}

static void keep_in_registers(Builder builder, const TileLoops *tile)
{
    sketch_unroll(builder, LOOPS(tile->outer_rows, tile->rows));
    sketch_vectorize(builder, tile->columns);
}

static void write_epilogue(Builder builder, const Stage *host, const Tiling *tiling,
                           const TileLoops *tile)
{
    if (tiling->transposed) { /* its vectors lie along the rows */
        const char *name =
            arena_format(builder.draft->arena, "%s.quad", axis_loop(host, tiling->columns).name);
        sketch_unroll(builder, LOOPS(sketch_split_inner(builder, tile->columns,
                                                        fixed(TRANSPOSED_COLUMNS), name)));
        sketch_vectorize(builder, tile->rows);
    } else if (contents_of(builder.draft->arena, host->expanded).costly_function) {
        /* A long epilogue gains nothing from registers, and is slow to compile. */
        sketch_vectorize(builder, tile->columns);
    } else {
        keep_in_registers(builder, tile);
    }
}

static void write_attached_sum(const Sketcher *sketcher, const Stage *sum, const Plan *plan,
                               const Tiling *tiling)
{
    LoopList untiled = {0};
    for (int axis = 0; axis < sum->rank; axis++) {
        if (!is_tiled(tiling, axis))
            add_loop(&untiled, axis_loop(sum, axis));
    }
    const TileLoops tile = {axis_loop(sum, tiling->outer_rows), axis_loop(sum, tiling->rows),
                            .columns = axis_loop(sum, tiling->columns)};
    LoopList steps = write_tile_steps(sketcher, sum, plan);
    sketch_reorder(sketcher->loops, JOIN(untiled, steps, tile_order(&tile)));
    if (tiling->transposed)
        sketch_layout(sketcher->loops, JOIN(untiled, tile_order(&tile)));
    keep_in_registers(sketcher->loops, &tile);
}

/* The loop of which each step is one tile. */
static LoopRef innermost_outer_loop(const Sketcher *sketcher, const OuterLoops *outer)
{
    if (outer->rows.count > 0)
        return outer->rows.items[outer->rows.count - 1];
    return sketcher->blocks ? outer->panel : task_loop(outer->panel.stage);
}

void write_register_tile(Sketcher *sketcher, const Unit *unit, const Plan *plan)
{
    const Stage *host = unit->stage;
    const Stage *sum = unit->sums.items[0];
    Tiling tiling = find_tiling(sketcher, sum, plan->axis);
    tiling.transposed = tiling.transposed && tiling.rows == last_axis(sketcher, sum, sum->rank);
    const Stage *local =
        tiling.transposed && host == sum ? sketch_cache_write(sketcher->loops, sum) : NULL;
    TileLoops tile =
        split_tile(sketcher->loops, host, &tiling, offer_tiles(sketcher, unit, plan, &tiling));
    if (host == sum && !local) {
        LoopRef block = write_sum_blocks(sketcher, sum, &tiling);
        LoopList steps = write_tile_steps(sketcher, sum, plan);
        OuterLoops outer = find_outer_loops(sketcher, sum, &tiling, &tile);
        outer.block = block;
        CopyPlaces places = order_loops(sketcher, &tiling, &outer, JOIN(steps, tile_order(&tile)));
        keep_in_registers(sketcher->loops, &tile);
        write_operands(sketcher, sum, plan, &places);
        return;
    }
    OuterLoops outer = find_outer_loops(sketcher, host, &tiling, &tile);
    CopyPlaces places = order_loops(sketcher, &tiling, &outer, tile_order(&tile));
    write_epilogue(sketcher->loops, host, &tiling, &tile);
    for (int i = 0; i < unit->sums.count; i++) {
        const Stage *attached = local ? local : unit->sums.items[i];
        sketch_compute_at(sketcher->placements, attached, innermost_outer_loop(sketcher, &outer));
        write_attached_sum(sketcher, attached, plan, &tiling);
        write_operands(sketcher, attached, plan, &places);
    }
}

void plan_register_tile(const Sketcher *sketcher, Unit *unit)
{
    for (int i = 0; i < unit->vectors.count; i++) {
        if (unit->vectors.items[i].axis < unit->sums.items[0]->rank)
            add_vector_plan(sketcher, unit, write_register_tile, unit->vectors.items[i]);
    }
}
