/* Which stages run inside which: a reduction inside its epilogue, and on a CPU perhaps all of them
 * inside blocks of the last stage's rows, so that what they pass on stays in cache. */
#include "base/integer.h"
#include "sketch/rules.h"

/* Without reuse, a block need only hide the latency of each row's chain of operations. */
enum { MOST_PLAIN_ROWS = 16 };
/* With reuse, a block holds whole register tiles, whose height is often 6 or a power of two. */
enum { USUAL_TILE_ROWS = 6, MOST_TILED_ROWS = 128 };
/* Long runs of rows, cut from a size's bound, would leave a small call to one thread. */
enum { MOST_SIZED_ROWS = 32 };

/* Against 1 for the same stages at the root, which go through memory. */
static const double ROW_BLOCK_WEIGHT = 2;

Units find_units(const Sketcher *sketcher)
{
    const Schedule *schedule = sketcher->schedule;
    Units units = {0};
    for (int i = 0; i < schedule->stages.count; i++) {
        Stage *stage = schedule->stages.items[i];
        if (!stage->nest || (stage->reducer && fusable_consumer(schedule, stage)))
            continue;
        /* On a GPU a unit is a launch, and a stage of rank 0 has no loop to compute a sum in. */
        bool apart = target_is_gpu(sketcher->target) && stage->rank == 0 && !stage->reducer;
        Unit unit = {stage, .row_axes = stage->rank};
        for (int j = 0; j <= i; j++) {
            Stage *sum = schedule->stages.items[j];
            if (!sum->nest || !sum->reducer || (j < i && fusable_consumer(schedule, sum) != stage))
                continue;
            if (apart)
                PUSH(sketcher->arena, units,
                     (Unit){sum, .sums = {&schedule->stages.items[j], 1, 0}});
            else
                PUSH(sketcher->arena, unit.sums, sum);
        }
        PUSH(sketcher->arena, units, unit);
    }
    return units;
}

Error fuse_epilogues(Sketcher *sketcher, Fusion *fusion)
{
    *fusion = (Fusion){target_is_gpu(sketcher->target) ? "gpu" : "root", 1, find_units(sketcher)};
    return success();
}

/* Whether a block of the reader's rows along `axis` needs only a block of the stage's, with a halo.
 */
static bool slides_along(Arena *arena, const Stage *stage, const Stage *reader, int axis)
{
    Values loads = stage_loads(arena, reader, reader->expanded);
    bool slides = axis < stage->rank - 1 && axis < reader->rank - 1;
    for (int i = 0; i < loads.count && slides; i++) {
        for (int other = 0; other < reader->rank && loads.items[i]->buffer == stage->buffer;
             other++) {
            int64_t stride = 0;
            slides =
                slides &&
                index_stride(loads.items[i]->indices[axis], reader->axes[other].var, &stride) &&
                (other == axis ? stride > 0 : stride == 0);
        }
    }
    return slides;
}

/* How many leading axes all stages share with their readers, if they all lead to one output. */
static int count_shared_axes(const Sketcher *sketcher, const Units *units, bool halos)
{
    if (units->count < 2)
        return 0;
    const Stage *last = units->items[units->count - 1].stage;
    int shared = last->rank;
    for (int i = 0; i < sketcher->schedule->stages.count; i++) {
        const Stage *stage = sketcher->schedule->stages.items[i];
        Stages readers =
            stage->nest && stage != last ? stage_readers(sketcher->schedule, stage) : (Stages){0};
        if (stage->role == ROLE_OUTPUT && stage != last)
            return 0;
        for (int j = 0; j < readers.count; j++) {
            int common = common_outer_loops(sketcher->arena, stage, readers.items[j]);
            common += halos && slides_along(sketcher->arena, stage, readers.items[j], common);
            shared = (int)smaller(shared, common);
        }
        if (stage->nest && needs_tiling(sketcher->arena, stage))
            shared = (int)smaller(shared, stage->rank - 1);
    }
    while (shared > 0 && last->axes[shared - 1].var->extent <= 1)
        shared--;
    return shared;
}

static bool rows_share_operand(Arena *arena, const Units *units, int axis)
{
    for (int i = 0; i < units->count; i++) {
        const Stage *sum = units->items[i].sums.count ? units->items[i].sums.items[0] : NULL;
        Values loads = sum && needs_tiling(arena, sum) ? expanded_loads(arena, sum) : (Values){0};
        for (int j = 0; j < loads.count; j++) {
            if (!value_uses(loads.items[j], sum->axes[axis].var))
                return true;
        }
    }
    return false;
}

/* A halo is computed again for each block, so a block with one has at least two rows. */
static Numbers block_sizes(bool halos, bool reuses, int64_t longest)
{
    int64_t fewest = reuses ? USUAL_TILE_ROWS : 1;
    fewest = halos ? 2 : fewest;
    Numbers sizes = doublings(fewest, MOST_PLAIN_ROWS * fewest, longest);
    for (int64_t rows = MOST_PLAIN_ROWS; rows <= MOST_TILED_ROWS && reuses && !halos; rows *= 2)
        add_number(&sizes, rows, longest);
    return sizes;
}

/* A chunk for each thread, or just enough that the outer axes' steps divide among the threads. */
static Numbers chunk_counts(const Stage *last, int axis, int threads)
{
    int64_t steps = 1;
    for (int i = 0; i < axis; i++)
        steps *= last->axes[i].var->extent;
    Numbers counts = {0};
    add_number(&counts, threads / common_divisor(steps, threads), last->axes[axis].var->extent);
    add_number(&counts, threads, last->axes[axis].var->extent);
    return counts;
}

/* Each task is a chunk of rows, which it takes a block at a time through every stage. */
static RowBlocks write_row_blocks(const Sketcher *sketcher, const Units *units, int axis,
                                  bool halos)
{
    Builder builder = sketcher->loops;
    const Stage *last = units->items[units->count - 1].stage;
    int64_t extent = last->axes[axis].var->extent;
    bool reuses = rows_share_operand(sketcher->arena, units, axis);
    LoopRef rows = axis_loop(last, axis);
    LoopRef chunk;
    LoopRef block;
    if (index_is_constant(last->axes[axis].extent)) {
        KnobRef chunks = sketch_number_knob(builder, last, "row_chunks",
                                            chunk_counts(last, axis, sketcher->target->threads));
        chunk = sketch_split_outer(builder, rows, outer_extent(chosen(chunks)), "rows.chunk");
        KnobRef size =
            sketch_number_knob(builder, last, "row_block", block_sizes(halos, reuses, extent));
        block = sketch_split_outer(builder, rows, chosen(size), "rows.block");
    } else {
        Numbers sizes = block_sizes(halos, reuses, smaller(extent, MOST_SIZED_ROWS));
        KnobRef size = sketch_number_knob(builder, last, "row_block", sizes);
        LoopList parts = sketch_split(
            builder, rows, (Split){{fixed(1), chosen(size)}, {"rows.chunk", "rows.block", ""}});
        chunk = parts.items[0];
        block = parts.items[1];
    }
    share_loops(sketcher, JOIN(axis_loops(last, 0, axis), LOOPS(chunk)));
    for (int i = 0; i < units->count - 1; i++)
        sketch_compute_at(sketcher->placements, units->items[i].stage, block);
    return (RowBlocks){task_loop(last), block, axis + 1,
                       smaller(reuses ? ANY_ROWS : MOST_PLAIN_ROWS, extent)};
}

Error fuse_in_row_blocks(Sketcher *sketcher, Fusion *fusion)
{
    Units units = find_units(sketcher);
    int shared = count_shared_axes(sketcher, &units, false);
    bool halos = shared == 0;
    shared = halos ? count_shared_axes(sketcher, &units, true) : shared;
    if (shared > 0) {
        sketcher->blocks = write_row_blocks(sketcher, &units, shared - 1, halos);
        *fusion = (Fusion){"rows", ROW_BLOCK_WEIGHT, units};
    }
    return success();
}
