/* Chains of stencils, whose windows are written out. A thread takes a strip of columns down a chunk
 * of rows, and every stage keeps only the rows that its readers still need. One knob shapes the
 * tiles of all the stages, so that a long chain has no larger a space than a short one. */
#include "base/integer.h"
#include "sketch/groups.h"

/* Against 1 for the stages at the root, with their windows as loops. */
static const double PIPELINE_WEIGHT = 6, UNFUSED_WEIGHT = 1;

enum { MOST_TILE_ROWS = 4, MOST_TILE_VECTORS = 4, MOST_IN_TILE = 8 };
/* In all the stages' tiles. LLVM takes about half a second over so many. */
enum { MOST_NODES = 6000 };
/* Tiles of rows in a block that computes its halo afresh, as one that cannot slide must. */
enum { OVERLAPPED_TILES = 8 };
/* Vectors in a strip, and rows in that of a volume. Narrower ones would be mostly halo. */
enum { NARROWEST_STRIP = 32, WIDEST_STRIP = 64, SHALLOWEST_SLAB = 16, DEEPEST_SLAB = 32 };

static bool is_elementwise(const Stage *stage)
{
    return !stage->reducer && !stage->order.count;
}

static KnobRef offer_tiles(const Sketcher *sketcher, const Group *group, bool has_rows)
{
    int64_t nodes = 0;
    for (int i = 0; i < group->members.count; i++)
        nodes += group->members.items[i].stage->expanded->size;
    KnobChoices choices = {0};
    for (int64_t rows = 1; rows <= (has_rows ? MOST_TILE_ROWS : 1); rows *= 2) {
        for (int64_t vectors = 1; vectors <= MOST_TILE_VECTORS; vectors *= 2) {
            int64_t copies = rows * vectors;
            if (copies <= 2 || (copies <= MOST_IN_TILE && copies * nodes <= MOST_NODES))
                add_tuple(sketcher->arena, &choices, TUPLE(rows, vectors));
        }
    }
    return sketch_knob(sketcher->loops, group->host, "tile", choices);
}

static int64_t most_lanes(const Sketcher *sketcher, const Group *group)
{
    int64_t lanes = 1;
    for (int i = 0; i < group->members.count; i++)
        lanes = larger(lanes, stage_lanes(sketcher->schedule, group->members.items[i].stage));
    return lanes;
}

/* The rows are the outermost axis with a halo, or else the innermost that is not the vectors'. */
static Cut choose_axes(const Sketcher *sketcher, const Group *group, int columns)
{
    const Stage *host = group->host;
    Cut cut = {.rows = -1, .strip = -1};
    for (int axis = 0; axis <= columns; axis++) {
        bool settled = cut.rows >= 0 && (has_halo(group, cut.rows) || axis == columns);
        if (!(group->axes >> axis & 1))
            continue;
        if (!settled) {
            cut.batch |= cut.rows < 0 ? 0 : 1U << cut.rows;
            cut.rows = axis;
        } else if (cut.strip < 0 &&
                   (axis != columns || columns == last_axis(sketcher, host, host->rank))) {
            cut.strip = axis;
        }
    }
    return cut;
}

static void offer_strips(const Sketcher *sketcher, const Group *group, Cut *cut, int columns)
{
    int64_t extent = group->host->axes[cut->strip].var->extent;
    int64_t lanes = most_lanes(sketcher, group);
    Numbers widths = cut->strip == columns
                         ? doublings(NARROWEST_STRIP * lanes, WIDEST_STRIP * lanes, extent)
                         : doublings(SHALLOWEST_SLAB, DEEPEST_SLAB, extent);
    add_number(&widths, extent, extent);
    cut->width = chosen(sketch_number_knob(sketcher->loops, group->host, "strip", widths));
    cut->usual_width = widths.values[0];
}

static bool write_pipeline(const Sketcher *sketcher, const Group *group, Units *units)
{
    Builder builder = sketcher->loops;
    const Stage *host = group->host;
    int columns = vector_axis(sketcher, host);
    Cut cut = choose_axes(sketcher, group, columns);
    if (cut.rows < 0)
        return false;
    int64_t extent = host->axes[cut.rows].var->extent;
    bool has_rows = cut.rows != columns;
    KnobRef tile = offer_tiles(sketcher, group, has_rows);
    bool slides = has_rows && has_halo(group, cut.rows);
    Builder sliding = {0};
    if (has_rows) {
        KnobRef tiles = sketch_number_knob(builder, host, "row_tiles",
                                           slides ? NUMBERS(1, OVERLAPPED_TILES) : NUMBERS(1));
        cut.height = (Amount){.knob = knob_part(builder, tile, PIPELINE_ROWS), .times = tiles};
        cut.usual_height = MOST_TILE_ROWS;
        sliding = slides ? when(sketcher->placements, tiles, "1") : sliding;
    } else {
        int64_t lanes = most_lanes(sketcher, group);
        Numbers lengths = doublings(NARROWEST_STRIP * lanes, WIDEST_STRIP * lanes, extent);
        cut.height = chosen(sketch_number_knob(builder, host, "row_block", lengths));
        cut.usual_height = lengths.values[0];
        cut.apart = true;
    }
    if (!cut.apart)
        cut.chunks = chosen(
            sketch_number_knob(builder, host, "row_chunks", chunk_counts(sketcher, group, &cut)));
    if (cut.strip >= 0)
        offer_strips(sketcher, group, &cut, columns);
    Blocks *blocks = write_blocks(sketcher, group, &cut);
    blocks->tile = tile;
    attach_group(sketcher, group, blocks, units, sliding);
    return true;
}

Error fuse_in_pipelines(Sketcher *sketcher, Fusion *fusion)
{
    Units units = find_units(sketcher);
    bool chained = false;
    bool reduces = false;
    for (int i = units.count - 1; i >= 0; i--) {
        const Unit *unit = &units.items[i];
        reduces = reduces || unit->sums.count > 0;
        if (unit->blocks || unit->sums.count > 0 || unit->stage->order.count ||
            unit->stage->place != PLACE_ROOT)
            continue;
        Group group = best_group(sketcher, unit->stage, is_elementwise);
        chained |= group.bytes > 0 && write_pipeline(sketcher, &group, &units);
    }
    /* Without a chain, only the way that it was inlined can set it apart from the root's. */
    if (chained || sketcher->removes_more)
        *fusion = (Fusion){sketcher->family ? sketcher->family : "chain",
                           chained || !reduces ? PIPELINE_WEIGHT : UNFUSED_WEIGHT, units};
    return success();
}
