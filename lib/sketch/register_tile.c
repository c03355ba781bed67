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

static KnobRef offer_tiles(const Sketcher *sketcher, const Stage *sum, const Plan *plan,
                           const Tiling *tiling)
{
    Values loads = expanded_loads(sketcher->arena, sum);
    int64_t group = 1;
    for (int i = 0; i < loads.count; i++) {
        if (load_walk(loads.items[i], sum->axes[tiling->columns].var) == WALK_GROUPED)
            group = axis_divisor(loads.items[i], sum->axes[tiling->columns].var, TERM_DIV);
    }
    const TileShape shape = {
        .outer_rows = tiling->outer_rows < 0 ? 1 : tiling->extents[tiling->outer_rows],
        .rows = tiling->rows < 0 ? 1 : tiling->extents[tiling->rows],
        .columns = larger(tiling->extents[tiling->columns], 1),
        .group = group,
        .lanes = stage_lanes(sketcher->schedule, sum),
        .registers = sketcher->target->registers - (plan->dot ? plan->dot->temporaries : 0),
        .by_lane = target_has(sketcher->target, "neon"),
        .row_sums = plan->dot == &intrinsics[DOT_NEON_FLIPPED_U8I8],
        .reuses = tiling->rows >= 0 && tiling->shares[tiling->rows] &&
                  has_broadcast(sketcher, sum, tiling->columns),
    };
    return sketch_knob(sketcher->loops, sum, "tile", tile_choices(sketcher->arena, &shape));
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
    for (int axis = 0; axis < host->rank && sketcher->blocks.axes == 0; axis++) {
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
    for (int axis = first_axis(sketcher); axis < host->rank; axis++) {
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
    bool reused = outer->rows.count > 0 && tiling->rows >= 0 && tiling->shares[tiling->rows];
    if (outer->chunks.count > 0)
        return (CopyPlaces){offer_sharing(sketcher, outer, task, inner), task, reused};
    sketch_reorder(sketcher->loops,
                   JOIN(outer->batch, LOOPS(outer->panel, outer->block), outer->rows, inner));
    share_loops(sketcher, JOIN(outer->batch, LOOPS(outer->panel)));
    task = sketcher->blocks.axes > 0 ? sketcher->blocks.task : task;
    return (CopyPlaces){task, task, reused};
}

static void keep_in_registers(Builder builder, const TileLoops *tile)
{
    sketch_unroll(builder, LOOPS(tile->outer_rows, tile->rows));
    sketch_vectorize(builder, tile->columns);
}

static void write_epilogue(Builder builder, const Tiling *tiling, const TileLoops *tile)
{
    const Stage *host = tile->columns.stage;
    if (tiling->transposed) { /* its vectors lie along the rows */
        const char *name =
            arena_format(builder.draft->arena, "%s.quad", axis_loop(host, tiling->columns).name);
        sketch_unroll(builder, LOOPS(sketch_split_inner(builder, tile->columns,
                                                        fixed(TRANSPOSED_COLUMNS), name)));
        sketch_vectorize(builder, tile->rows);
    } else if (contents_of(host->expanded).costly_function) {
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
    return sketcher->blocks.axes > 0 ? outer->panel : task_loop(outer->panel.stage);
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
        split_tile(sketcher->loops, host, &tiling, offer_tiles(sketcher, sum, plan, &tiling));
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
    write_epilogue(sketcher->loops, &tiling, &tile);
    for (int i = 0; i < unit->sums.count; i++) {
        const Stage *attached = local ? local : unit->sums.items[i];
        sketch_compute_at(sketcher->placements, attached, innermost_outer_loop(sketcher, &outer));
        write_attached_sum(sketcher, attached, plan, &tiling);
        write_operands(sketcher, attached, plan, &places);
    }
}
