/* Which register tiles are worth trying. Few are, so a rough count of cycles finds them. */
#include "base/integer.h"
#include "sketch/tiling.h"

#include <math.h>
#include <stdlib.h>

/* The count is rough, so the best few are always offered, in several widths, and then those that
 * seem nearly as good. With one height for each width, fewer are enough. */
enum { FEWEST_TILES = 4, FEWEST_TALLEST_TILES = 2, MOST_TILES = 9, MOST_OF_ONE_WIDTH = 3 };
static const double NEARLY_AS_GOOD = 1.12;
/* Beyond these, a tile has no registers left for its other side. */
enum { MOST_VECTORS = 8, MOST_OUTER_ROWS = 4 };

/* A core starts two multiply-adds and two loads a cycle, and a multiply-add takes four. Large Arm
 * cores have four narrow units, which need twice as many accumulators. */
enum { UNITS = 2, LATENCY = 4, NEON_LATENCY = 8 };
/* Loads cost some cycles even where they are not the limit, since they may miss; vectors more so.
 */
static const double LOAD_COST = 0.1, VECTOR_COST = 0.05;
/* Of a broadcast, when one load fills a register for several steps. */
static const double LANE_LOAD = 0.75;

typedef struct {
    int64_t outer_rows, rows, columns;
    double cost;
} Tile;

/* Whether each row can have a register of its own, which one load fills for several steps. */
static bool loads_by_lane(const TileShape *shape, double rows, double vectors)
{
    return shape->by_lane && (rows * (vectors + shape->row_sums + 1)) + vectors < shape->registers;
}

/* Of one step of the reduction. */
static double step_cycles(const TileShape *shape, double rows, double vectors)
{
    bool by_lane = loads_by_lane(shape, rows, vectors) && vectors > 1;
    double loads = (by_lane ? LANE_LOAD * rows : rows) + vectors;
    return fmax(fmax(rows * vectors, loads) / UNITS, shape->by_lane ? NEON_LATENCY : LATENCY) +
           (LOAD_COST * loads) + (VECTOR_COST * vectors);
}

static double tile_cost(const TileShape *shape, const Tile *tile)
{
    double row_tiles = (double)ceil_divide(shape->rows, tile->rows) *
                       (double)ceil_divide(shape->outer_rows, tile->outer_rows);
    double rows = (double)shape->rows * (double)shape->outer_rows / row_tiles;
    int64_t whole = shape->columns / tile->columns;
    int64_t rest = shape->columns % tile->columns;
    return row_tiles *
           (((double)whole *
             step_cycles(shape, rows, (double)ceil_divide(tile->columns, shape->lanes))) +
            (rest ? step_cycles(shape, rows, (double)ceil_divide(rest, shape->lanes)) : 0));
}

static int by_cost(const void *left, const void *right)
{
    const Tile *a = left;
    const Tile *b = right;
    if (a->cost != b->cost)
        return a->cost < b->cost ? -1 : 1;
    return a->columns != b->columns ? (int)(b->columns - a->columns) : (int)(a->rows - b->rows);
}

typedef LIST(Tile) Tiles;

static void add_tiles(Arena *arena, const TileShape *shape, int64_t columns, Tiles *tiles)
{
    int64_t vectors = ceil_divide(columns, shape->lanes);
    int spare = shape->by_lane ? 3 : 1; /* LLVM spills a NEON tile that leaves fewer */
    int64_t most_rows =
        larger((shape->registers - vectors - spare) / (vectors + shape->row_sums), 1);
    for (int64_t rows = 1; rows <= smaller(most_rows, shape->rows); rows++) {
        if (ceil_divide(shape->rows, ceil_divide(shape->rows, rows)) != rows)
            continue; /* an even split would give the same as fewer rows */
        int64_t most_outer =
            rows == shape->rows
                ? smaller(most_rows / rows, smaller(shape->outer_rows, MOST_OUTER_ROWS))
                : 1;
        for (int64_t outer = 1; outer <= most_outer; outer++) {
            Tile tile = {outer, rows, columns, 0};
            tile.cost = tile_cost(shape, &tile);
            PUSH(arena, *tiles, tile);
        }
    }
}

/* Where little is reused, memory is the limit, and no count of cycles tells the tiles apart. They
 * leave registers for the operands. */
static KnobChoices light_tile_choices(Arena *arena, const TileShape *shape, const Numbers *widths)
{
    KnobChoices choices = {0};
    for (int i = 0; i < widths->count; i++) {
        int64_t columns = widths->values[i];
        int64_t vectors = ceil_divide(columns, shape->lanes);
        if ((vectors & (vectors - 1)) && shape->columns % columns != 0)
            continue;
        Numbers heights = {0};
        for (int64_t rows = 1; rows == 1 || rows * vectors <= shape->registers / 2; rows *= 2) {
            if (rows * vectors >= LATENCY || (rows >= shape->rows && i >= widths->count - 2))
                add_number(&heights, ceil_divide(shape->rows, ceil_divide(shape->rows, rows)),
                           shape->rows);
        }
        for (int j = 0; j < heights.count; j++)
            add_tuple(arena, &choices, TUPLE(1, heights.values[j], columns));
    }
    if (choices.count == 0)
        add_tuple(arena, &choices, TUPLE(1, 1, widths->values[0]));
    return choices;
}

static KnobChoices tile_choices(Arena *arena, const TileShape *shape)
{
    Numbers widths = {0};
    for (int64_t vectors = 1; vectors <= MOST_VECTORS; vectors++) {
        int64_t columns = vectors * shape->lanes;
        if ((shape->group < shape->lanes || shape->group % columns == 0) &&
            (!shape->vectors || vectors == shape->vectors))
            add_number(&widths, columns, shape->columns);
    }
    if (shape->group > 1 &&
        (shape->group <= (int64_t)MOST_VECTORS * shape->lanes || widths.count == 0))
        add_number(&widths, shape->group, (int64_t)MOST_VECTORS * shape->lanes);
    if (shape->rows == 0)
        return light_tile_choices(arena, &(TileShape){.rows = 1, .lanes = 1}, &NUMBERS(1));
    if (!shape->reuses)
        return light_tile_choices(arena, shape, &widths);
    Tiles tiles = {0};
    for (int i = 0; i < widths.count; i++)
        add_tiles(arena, shape, widths.values[i], &tiles);
    qsort(tiles.items, (size_t)tiles.count, sizeof *tiles.items, by_cost);
    KnobChoices choices = {0};
    for (int i = 0; i < tiles.count && choices.count < MOST_TILES; i++) {
        const Tile *tile = &tiles.items[i];
        int same_width = 0;
        for (int j = 0; j < i; j++)
            same_width += tiles.items[j].columns == tile->columns;
        int allowed =
            shape->tallest ? 1 : (int)larger(MOST_OF_ONE_WIDTH, MOST_TILES / widths.count);
        int fewest = shape->tallest ? FEWEST_TALLEST_TILES : FEWEST_TILES;
        if (same_width < allowed &&
            (choices.count < fewest || tile->cost < NEARLY_AS_GOOD * tiles.items[0].cost))
            add_tuple(arena, &choices, TUPLE(tile->outer_rows, tile->rows, tile->columns));
    }
    return choices;
}

KnobRef offer_register_tiles(const Sketcher *sketcher, const Stage *sum, TileShape shape)
{
    shape.lanes = stage_lanes(sketcher->schedule, sum);
    shape.registers = sketcher->target->registers - shape.temporaries;
    shape.vectors = shares_packing(sketcher) ? SHARED_PANEL_VECTORS : 0;
    shape.by_lane = target_has(sketcher->target, "neon");
    return sketch_knob(sketcher->loops, sum, "tile", tile_choices(sketcher->arena, &shape));
}
