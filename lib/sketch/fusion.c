/* Which stages run inside which: a reduction inside its epilogue, and on a CPU perhaps whole groups
 * of them inside blocks of the stage that reads them, so that what they pass on stays in cache. */
#include "base/integer.h"
#include "sketch/groups.h"

/* Without reuse, a block need only hide the latency of each row's chain of operations. */
enum { MOST_PLAIN_ROWS = 16 };
/* With reuse, a block holds whole register tiles, whose height is often 6 or a power of two. */
enum { USUAL_TILE_ROWS = 6, MOST_TILED_ROWS = 128 };
/* Long runs of rows, cut from a size's bound, would leave a small call to one thread. */
enum { MOST_SIZED_ROWS = 32 };
/* A block whose operands are packed anew for it must be tall, to repay that. */
enum { FEWEST_TALL_ROWS = 48, MOST_TALL_ROWS = 192, SHALLOWEST_CUT_SUM = 768, DEEP_STRIP = 256 };
/* Of the widest usual tile. */
enum { STRIP_MULTIPLE = 64 };

/* Against 1 for the same stages at the root, which go through memory. */
static const double ROW_BLOCK_WEIGHT = 2, DEEP_WEIGHT = 0.5;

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

static bool rows_share_operand(Arena *arena, const Group *group, int axis)
{
    for (int i = 0; i < group->members.count; i++) {
        const Member *member = &group->members.items[i];
        const Stage *sum = member->stage;
        bool tiled = sum->reducer && needs_tiling(arena, sum) &&
                     extent_product(sum, 0, sum->rank) >
                         LONGEST_SHORT_AXIS * sum->axes[follower(member, axis)].var->extent;
        Values loads = tiled ? expanded_loads(arena, sum) : (Values){0};
        for (int j = 0; j < loads.count; j++) {
            /* Unlike a bias, it has an axis of the reduction and another of the tile. */
            if (loads.items[j]->index_count > 1 &&
                !value_uses(loads.items[j], sum->axes[follower(member, axis)].var))
                return true;
        }
    }
    return false;
}

/* Whether some stage's vectors would lie along the axis. */
static bool holds_vectors(const Sketcher *sketcher, const Group *group, int axis)
{
    for (int i = 0; i < group->members.count; i++) {
        const Member *member = &group->members.items[i];
        if (!member->stage->reducer && (i == 0 || member->stage->rank > 1) &&
            member->stage->rank >= group->host->rank &&
            follower(member, axis) == vector_axis(sketcher, member->stage))
            return true;
    }
    return false;
}

/* Blocks go along an axis whose rows share an operand, or have a halo; or else along the last. */
static Cut choose_axes(const Sketcher *sketcher, const Group *group)
{
    const Stage *host = group->host;
    Cut cut = {.strip = -1};
    int best = -1;
    for (int axis = 0; axis < host->rank; axis++) {
        if (!(group->axes >> axis & 1))
            continue;
        bool vectors = holds_vectors(sketcher, group, axis);
        bool halo = has_halo(group, axis);
        int rank = halo ? 4 - (best >= 0 && has_halo(group, cut.rows)) : 1;
        rank = rows_share_operand(sketcher->arena, group, axis) ? (int)larger(rank, 2) : rank;
        if (vectors &&
            (halo || host->axes[axis].var->extent <
                         FEWEST_BLOCK_VECTORS * (int64_t)stage_lanes(sketcher->schedule, host)))
            rank = 0;
        cut.batch |= halo || vectors ? 0 : 1U << axis;
        cut.rows = rank >= best ? axis : cut.rows;
        best = (int)larger(best, rank);
    }
    cut.batch &= ~(1U << cut.rows);
    return cut;
}

static const Member *find_merging(const Group *group)
{
    for (int i = 0; i < group->members.count; i++) {
        if (group->members.items[i].stage->rate)
            return &group->members.items[i];
    }
    return NULL;
}

static Numbers block_sizes(const Sketcher *sketcher, const Group *group, Cut *cut)
{
    const StageAxis *axis = &group->host->axes[cut->rows];
    bool reuses = rows_share_operand(sketcher->arena, group, cut->rows);
    int64_t longest = axis->var->extent;
    cut->usual_height = reuses ? ANY_ROWS : MOST_PLAIN_ROWS;
    if (holds_vectors(sketcher, group, cut->rows)) {
        int64_t lanes = stage_lanes(sketcher->schedule, group->host);
        cut->usual_height = USUAL_BLOCK_VECTORS * lanes;
        cut->apart = true;
        return doublings(FEWEST_BLOCK_VECTORS * lanes, MOST_BLOCK_VECTORS * lanes, longest);
    }
    if (find_merging(group) && !cut->apart)
        return doublings(FEWEST_TALL_ROWS, MOST_TALL_ROWS, longest);
    longest = cut->apart ? smaller(longest, MOST_SIZED_ROWS) : longest;
    int64_t fewest = reuses ? USUAL_TILE_ROWS : 1;
    Numbers sizes = doublings(fewest, MOST_PLAIN_ROWS * fewest, longest);
    for (int64_t rows = MOST_PLAIN_ROWS; rows <= MOST_TILED_ROWS && reuses; rows *= 2)
        add_number(&sizes, rows, longest);
    return sizes;
}

static void write_merging(Sketcher *sketcher, const Unit *unit, const Plan *plan)
{
    (void)plan;
    const Stage *stage = unit->stage;
    sketch_reorder(sketcher->loops,
                   JOIN(LOOPS(axis_loop(stage, stage->rank)), axis_loops(stage, 0, stage->rank)));
    sketch_vectorize(sketcher->loops, axis_loop(stage, stage->rank - 1));
}

/* What an online softmax merges is computed a block of its row at a time. */
static void attach_to_merging(const Sketcher *sketcher, const Stage *merged, const Blocks *outer,
                              Units *units)
{
    Group group = find_group(sketcher, merged, 1U << merged->rank, NULL);
    Blocks *blocks = NEW(sketcher->arena, Blocks);
    blocks->task = blocks->block = axis_loop(merged, merged->rank);
    blocks->bounded = true;
    for (int i = 0; i < outer->parts.count; i++)
        PUSH(sketcher->arena, blocks->parts, outer->parts.items[i]);
    shorten_axis(sketcher->arena, blocks, &group, merged->rank, 1);
    attach_group(sketcher, &group, blocks, units, (Builder){0});
    for (Unit *unit = units->items; unit < units->items + units->count; unit++) {
        if (unit->stage == merged)
            add_plan(sketcher, unit, (Plan){"merge", write_merging, .weight = 1});
    }
}

/* Each task is a chunk of rows, which it takes a block at a time through every stage. */
static void write_row_blocks(const Sketcher *sketcher, const Group *group, Units *units)
{
    Builder builder = sketcher->loops;
    const Stage *host = group->host;
    Cut cut = choose_axes(sketcher, group);
    cut.apart = !index_is_constant(host->axes[cut.rows].extent);
    Numbers sizes = block_sizes(sketcher, group, &cut);
    if (!cut.apart)
        cut.chunks = chosen(
            sketch_number_knob(builder, host, "row_chunks", chunk_counts(sketcher, group, &cut)));
    cut.height = chosen(sketch_number_knob(builder, host, "row_block", sizes));
    const Member *merging = find_merging(group);
    Blocks *blocks = write_blocks(sketcher, group, &cut);
    blocks->cuts_sums = !merging;
    bool slides = has_halo(group, cut.rows) && !cut.apart && !merging;
    attach_group(sketcher, group, blocks, units, slides ? sketcher->placements : (Builder){0});
    if (merging)
        attach_to_merging(sketcher, merging->stage, blocks, units);
}

Units apart_from_epilogue(Arena *arena, const Units *units, int at)
{
    Units parted = {0};
    for (int i = 0; i < units->count; i++) {
        Unit unit = units->items[i];
        for (int j = 0; i == at && j < unit.sums.count; j++)
            PUSH(arena, parted, (Unit){unit.sums.items[j], .sums = {&unit.sums.items[j], 1, 0}});
        unit.sums = i == at ? (Stages){0} : unit.sums;
        PUSH(arena, parted, unit);
    }
    return parted;
}

Error fuse_in_row_blocks(Sketcher *sketcher, Fusion *fusion)
{
    Units units = find_units(sketcher);
    bool fused = false;
    for (int i = units.count - 1; i >= 0; i--) {
        Unit *unit = &units.items[i];
        if (unit->blocks || unit->stage->place != PLACE_ROOT ||
            (unit->sums.count > 0 && find_bins(sketcher->schedule, unit->sums.items[0])))
            continue;
        Group group = best_group(sketcher, unit->stage, NULL);
        if (group.bytes > 0) {
            write_row_blocks(sketcher, &group, &units);
            fused = true;
            continue;
        }
        fused |= fuse_along_sum(sketcher, &units, i);
    }
    if (fused)
        *fusion = (Fusion){sketcher->family ? sketcher->family : "rows", ROW_BLOCK_WEIGHT, units};
    return success();
}

static bool is_reduction(const Stage *stage)
{
    return stage->reducer;
}

/* A deep product goes through a large block of its result several times, a part of the reduction
 * each time. The epilogue follows the last. */
Error fuse_after_deep_sums(Sketcher *sketcher, Fusion *fusion)
{
    Builder builder = sketcher->loops;
    Units units = find_units(sketcher);
    for (int i = units.count - 1; i >= 0; i--) {
        const Stage *host = units.items[i].stage;
        const Stage *sum = units.items[i].sums.count == 1 ? units.items[i].sums.items[0] : host;
        if (sum == host || host->rank < 2 || !is_deep(sum) || !needs_tiling(sketcher->arena, sum) ||
            extent_product(sum, sum->rank, sum->axis_count) < SHALLOWEST_CUT_SUM ||
            host->axes[host->rank - 2].var->extent < FEWEST_TALL_ROWS ||
            host->axes[host->rank - 1].var->extent <= 1)
            continue;
        Cut cut = {.rows = host->rank - 2, .strip = host->rank - 1, .usual_height = ANY_ROWS};
        for (int axis = 0; axis < cut.rows; axis++)
            cut.batch |= host->axes[axis].var->extent > 1 ? 1U << axis : 0;
        Group group = find_group(sketcher, host, cut.batch | 3U << cut.rows, is_reduction);
        if (group.members.count < 2 || group.members.items[1].stage != sum)
            continue;
        group.members.count = 2;
        int64_t rows = host->axes[cut.rows].var->extent;
        int64_t columns = host->axes[cut.strip].var->extent;
        Numbers counts = chunk_counts(sketcher, &group, &cut);
        add_number(
            &counts,
            round_up(ceil_divide(rows, 2 * (int64_t)MOST_TALL_ROWS), sketcher->target->threads),
            rows);
        cut.chunks = chosen(sketch_number_knob(builder, host, "row_chunks", counts));
        cut.height = fixed(rows);
        /* A short last strip would be padded to the others' width in a packed constant. */
        Numbers widths = {0};
        for (int64_t most = DEEP_STRIP / 2; most <= 2 * (int64_t)DEEP_STRIP; most *= 2)
            add_number(&widths,
                       round_up(ceil_divide(columns, ceil_divide(columns, most)), STRIP_MULTIPLE),
                       columns);
        add_number(&widths, columns, columns);
        cut.width = chosen(sketch_number_knob(builder, host, "strip", widths));
        cut.usual_width = DEEP_STRIP;
        Blocks *blocks = write_blocks(sketcher, &group, &cut);
        blocks->cuts_sums = true;
        units = apart_from_epilogue(sketcher->arena, &units, i);
        attach_group(sketcher, &group, blocks, &units, (Builder){0});
        *fusion = (Fusion){"deep", DEEP_WEIGHT, units};
    }
    return success();
}
