/* Multi-level tiling round a register tile, whose vectors lie along a dimension. The loops are
 *
 *     task (chunks of rows, panels of columns)  [block of the reduction]  [panel]  tiles of rows
 *         the reduction  rows  columns
 *
 * An epilogue takes the outer loops, and its reductions are computed at the innermost of them. */
#include "base/integer.h"
#include "sketch/tiling.h"

#include <inttypes.h>

static const char *say_tile_knob(Writer *writer, const Stage *sum, const Plan *plan,
                                 const Tiling *tiling)
{
    Values loads = expanded_loads(writer->arena, sum);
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
        .lanes = stage_lanes(writer->schedule, sum),
        .registers = writer->target->registers - (plan->dot ? plan->dot->temporaries : 0),
        .by_lane = target_has(writer->target, "neon"),
        .row_sums = plan->dot == &intrinsics[DOT_NEON_FLIPPED_U8I8],
        .reuses = tiling->rows >= 0 && tiling->shares[tiling->rows] &&
                  has_broadcast(writer, sum, tiling->columns),
    };
    return say_knob(writer, sum, "tile", tile_choices(writer->arena, &shape));
}

static bool is_tiled(const Tiling *tiling, int axis)
{
    return axis == tiling->columns || axis == tiling->rows || axis == tiling->outer_rows;
}

/* The loops within a tile: the rows, then the columns. */
static const char *tile_loops(Writer *writer, const Stage *stage, const Tiling *tiling,
                              bool columns, const char *suffix)
{
    const int axes[] = {tiling->outer_rows, tiling->rows, columns ? tiling->columns : -1};
    Text text = {.arena = writer->arena};
    for (int i = 0; i < COUNT(axes); i++) {
        if (axes[i] >= 0)
            text_add(&text, " %s%s", axis_name(stage, axes[i]), suffix);
    }
    return text_string(&text);
}

static void say_tile_splits(Writer *writer, const Stage *host, const Tiling *tiling,
                            const char *tile)
{
    const int axes[] = {tiling->outer_rows, tiling->rows, tiling->columns};
    for (int axis = 0; axis < host->rank; axis++) {
        const char *name = axis_name(host, axis);
        if (tiling->phases[axis] > 1)
            say(writer, &writer->lines, "split %s %s %" PRId64 " -> %s %s.phase", host->name, name,
                tiling->phases[axis], name, name);
        for (int i = 0; i < COUNT(axes); i++) {
            if (axes[i] == axis)
                say(writer, &writer->lines, "split %s %s %s%s[%d] -> %s %s.in", host->name, name,
                    i == 1 && index_is_constant(host->axes[axis].extent) ? "even " : "", tile, i,
                    name, name);
        }
    }
}

/* The loops over tiles, in four runs. */
typedef struct {
    Text batch;  /* each step has its own vector operand */
    Text chunks; /* of rows, which threads may share */
    Text rows;   /* within a chunk */
    const char *innermost;
    bool sized; /* the number of chunks follows a size, and may be 1 */
} Outer;

static int choose_chunked_axis(const Writer *writer, const Stage *host, const Tiling *tiling)
{
    int chunked = -1;
    for (int axis = 0; axis < host->rank && !writer->last; axis++) {
        if (axis == tiling->columns || !(tiling->shares[axis] || axis == tiling->rows) ||
            tiling->extents[axis] <= 1)
            continue;
        chunked = axis;
        if (tiling->extents[axis] >= 2 * (int64_t)writer->target->threads)
            break;
    }
    return chunked;
}

static void say_chunks(Writer *writer, const Stage *host, const Tiling *tiling, int axis)
{
    int64_t extent = tiling->extents[axis];
    Numbers counts = {0};
    add_number(&counts, 1, extent);
    if (index_is_constant(host->axes[axis].extent)) {
        for (int64_t count = writer->target->threads;
             count < extent / (axis == tiling->rows ? 8 : 1); count *= count < 16 ? 2 : 4)
            add_number(&counts, count, extent);
        add_number(&counts, writer->target->threads, extent);
    } else {
        /* Chunks are cut from a size's bound. Long ones would leave a small call to one thread. */
        add_number(&counts, extent / 16, extent);
    }
    add_number(&counts, extent, extent);
    const char *name = axis_name(host, axis);
    say(writer, &writer->lines, "split %s %s outer %s -> %s.chunk %s", host->name, name,
        say_knob(writer, host, "chunks", numbers_text(writer->arena, &counts)), name, name);
}

static Outer say_outer_loops(Writer *writer, const Stage *host, const Tiling *tiling)
{
    Outer outer = {
        {.arena = writer->arena}, {.arena = writer->arena}, {.arena = writer->arena}, NULL, false};
    int chunked = choose_chunked_axis(writer, host, tiling);
    for (int axis = (int)larger(writer->shared_axes - 1, 0); axis < host->rank; axis++) {
        const char *name = axis_name(host, axis);
        if (tiling->phases[axis] > 1)
            text_add(&outer.batch, " %s.phase", name);
        if (axis == tiling->columns)
            continue;
        if (axis == chunked) {
            say_chunks(writer, host, tiling, axis);
            text_add(&outer.chunks, " %s.chunk", name);
            outer.sized = !index_is_constant(host->axes[axis].extent);
        }
        if (!tiling->shares[axis] && !is_tiled(tiling, axis)) {
            text_add(&outer.batch, " %s", name);
        } else if (axis < chunked) {
            text_add(&outer.chunks, " %s", name);
        } else {
            text_add(&outer.rows, " %s", name);
            outer.innermost = name;
        }
    }
    return outer;
}

/* Orders the host's loops, and shares the outer ones among the threads. */
static Places say_sharing(Writer *writer, const Stage *host, const Tiling *tiling, Outer *outer,
                          const char *block, const char *inner)
{
    const char *name = host->name;
    const char *batch = text_string(&outer->batch);
    const char *chunks = text_string(&outer->chunks);
    const char *rows = text_string(&outer->rows);
    const char *panel = axis_name(host, tiling->columns);
    const char *task = *block ? block + 1 : "task.all";
    Places places = {arena_format(writer->arena, "%s %s", name, task), NULL,
                     *rows && tiling->rows >= 0 && tiling->shares[tiling->rows]};
    places.task = places.panel;
    if (writer->last) {
        say(writer, &writer->lines, "reorder %s%s %s%s%s%s", name, batch, panel, block, rows,
            inner);
        places.panel = places.task = arena_format(writer->arena, "%s task.all", writer->last->name);
        outer->innermost = outer->innermost ? outer->innermost : panel;
        return places;
    }
    outer->innermost = outer->innermost ? outer->innermost : "task.all";
    if (!*chunks) {
        say(writer, &writer->lines, "reorder %s%s %s%s%s%s", name, batch, panel, block, rows,
            inner);
        say_parallel(writer, name, arena_format(writer->arena, "%s %s", batch, panel));
        return places;
    }
    const char *by_rows = outer->sized ? "" : arena_format(writer->arena, "rows %s, ", panel);
    const char *share =
        say_knob(writer, host, "share",
                 arena_format(writer->arena, "%stiles %s, columns %s", by_rows, task, task));
    say(writer, &writer->lines, "if %s[0] == rows:", share);
    say(writer, &writer->lines, "  reorder %s%s%s%s %s%s%s", name, batch, chunks, block, panel,
        rows, inner);
    say(writer, &writer->lines, "  fuse %s%s%s -> task.all", name, batch, chunks);
    for (int columns_first = 0; columns_first < 2; columns_first++) {
        const char *shared = columns_first
                                 ? arena_format(writer->arena, "%s %s%s", batch, panel, chunks)
                                 : arena_format(writer->arena, "%s%s %s", batch, chunks, panel);
        say(writer, &writer->lines, "if %s[0] == %s:", share, columns_first ? "columns" : "tiles");
        say(writer, &writer->lines, "  reorder %s%s%s%s%s", name, shared, block, rows, inner);
        say(writer, &writer->lines, "  fuse %s%s -> task.all", name, shared);
    }
    say(writer, &writer->lines, "%sparallel %s task.all", writer->threaded, name);
    places.panel = arena_format(writer->arena, "%s %s[1]", name, share);
    return places;
}

static void say_tile_marks(Writer *writer, const Stage *stage, const Tiling *tiling, bool unrolled,
                           const char *suffix)
{
    if (unrolled && tiling->rows >= 0)
        say(writer, &writer->lines, "unroll %s%s", stage->name,
            tile_loops(writer, stage, tiling, false, suffix));
    say(writer, &writer->lines, "vectorize %s %s%s", stage->name, axis_name(stage, tiling->columns),
        suffix);
}

/* The epilogue's vectors lie along the rows, and it reads four columns at a time. */
static void say_transposing_epilogue(Writer *writer, const Stage *host, const Tiling *tiling)
{
    const char *columns = axis_name(host, tiling->columns);
    say(writer, &writer->lines, "split %s %s.in 4 -> %s.in %s.quad", host->name, columns, columns,
        columns);
    say(writer, &writer->lines, "unroll %s %s.quad", host->name, columns);
    say(writer, &writer->lines, "vectorize %s %s.in", host->name, axis_name(host, tiling->rows));
}

static void say_attached_sum(Writer *writer, const Stage *sum, const Plan *plan,
                             const Tiling *tiling)
{
    Text untiled = {.arena = writer->arena};
    for (int axis = 0; axis < sum->rank; axis++) {
        if (!is_tiled(tiling, axis))
            text_add(&untiled, " %s", axis_name(sum, axis));
    }
    const char *tile = tile_loops(writer, sum, tiling, true, "");
    const char *reduction = say_reduction(writer, sum, plan);
    say(writer, &writer->lines, "reorder %s%s%s%s", sum->name, text_string(&untiled), reduction,
        tile);
    if (tiling->transposed)
        say(writer, &writer->lines, "layout %s%s%s", sum->name, text_string(&untiled), tile);
    say_tile_marks(writer, sum, tiling, true, "");
}

static void write_with_epilogue(Writer *writer, const Stage *host, const Stages *sums,
                                const Plan *plan, const Tiling *tiling)
{
    Outer outer = say_outer_loops(writer, host, tiling);
    Places places = say_sharing(writer, host, tiling, &outer, "",
                                tile_loops(writer, host, tiling, true, ".in"));
    if (tiling->transposed)
        say_transposing_epilogue(writer, host, tiling);
    else /* a long epilogue gains nothing from registers, and is slow to compile */
        say_tile_marks(writer, host, tiling, !has_costly_function(host->expanded), ".in");
    for (int i = 0; i < sums->count; i++) {
        say(writer, &writer->placements, "compute_at %s %s %s", sums->items[i]->name, host->name,
            outer.innermost);
        say_attached_sum(writer, sums->items[i], plan, tiling);
        write_operands(writer, sums->items[i], plan, &places);
    }
}

void write_register_tile(Writer *writer, const Unit *unit, const Plan *plan)
{
    const Stage *sum = unit->sums.items[0];
    Tiling tiling = find_tiling(writer, sum, plan->axis);
    tiling.transposed = tiling.transposed && tiling.rows == last_axis(writer, sum, sum->rank);
    Stages sums = unit->sums;
    if (tiling.transposed && unit->stage == sum) {
        Stage *local = arena_copy(writer->arena, sum, sizeof *sum);
        local->name = arena_format(writer->arena, "%s.local", sum->name);
        say(writer, &writer->lines, "cache_write %s -> %s", sum->name, local->name);
        sums = (Stages){0};
        PUSH(writer->arena, sums, local);
    }
    say_tile_splits(writer, unit->stage, &tiling, say_tile_knob(writer, sum, plan, &tiling));
    if (sums.items[0] != unit->stage) {
        write_with_epilogue(writer, unit->stage, &sums, plan, &tiling);
        return;
    }
    const char *block = say_blocks(writer, sum, &tiling);
    const char *reduction = say_reduction(writer, sum, plan);
    Outer outer = say_outer_loops(writer, sum, &tiling);
    Places places = say_sharing(writer, sum, &tiling, &outer, block,
                                arena_format(writer->arena, "%s%s", reduction,
                                             tile_loops(writer, sum, &tiling, true, ".in")));
    say_tile_marks(writer, sum, &tiling, true, ".in");
    write_operands(writer, sum, plan, &places);
}
