/* Which register tiles are worth trying. Few are, so a rough count of cycles finds them. */
#include "base/integer.h"
#include "sketch/writer.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { MOST_TILES = 9, MOST_VECTORS = 8, MOST_OF_ONE_WIDTH = 3 };

typedef struct {
    int64_t outer_rows, rows, columns;
    double cost;
} Tile;

/* Whether each row can have a register of its own, which one load fills for several steps. */
static bool loads_by_lane(const TileShape *shape, double rows, double vectors)
{
    return shape->by_lane && (rows * (vectors + shape->row_sums + 1)) + vectors < shape->registers;
}

/* One step of the reduction: two multiply-adds and two loads a cycle, and a latency of four. Loads
 * also cost a little where they are not the limit, since they may miss. Large Arm cores have four
 * narrow units, which need twice as many accumulators. */
static double step_cycles(const TileShape *shape, double rows, double vectors)
{
    double loads =
        (loads_by_lane(shape, rows, vectors) && vectors > 1 ? 0.75 * rows : rows) + vectors;
    return fmax(fmax(rows * vectors, loads) / 2, shape->by_lane ? 8 : 4) + (0.1 * loads) +
           (0.05 * vectors);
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
            rows == shape->rows ? smaller(most_rows / rows, smaller(shape->outer_rows, 4)) : 1;
        for (int64_t outer = 1; outer <= most_outer; outer++) {
            Tile tile = {outer, rows, columns, 0};
            tile.cost = tile_cost(shape, &tile);
            PUSH(arena, *tiles, tile);
        }
    }
}

/* Where little is reused, memory is the limit, and no count of cycles tells the tiles apart. They
 * leave registers for the operands. */
static const char *light_tile_choices(Arena *arena, const TileShape *shape, const Numbers *widths)
{
    Text text = {.arena = arena};
    for (int i = 0; i < widths->count; i++) {
        int64_t columns = widths->values[i];
        int64_t vectors = ceil_divide(columns, shape->lanes);
        if ((vectors & (vectors - 1)) && shape->columns % columns != 0)
            continue;
        Numbers heights = {0};
        for (int64_t rows = 1; rows == 1 || rows * vectors <= shape->registers / 2; rows *= 2) {
            if (rows * vectors >= 4 || (rows >= shape->rows && i >= widths->count - 2))
                add_number(&heights, ceil_divide(shape->rows, ceil_divide(shape->rows, rows)),
                           shape->rows);
        }
        for (int j = 0; j < heights.count; j++)
            text_add(&text, "%s1 %" PRId64 " %" PRId64, text.length ? ", " : "", heights.values[j],
                     columns);
    }
    return text.length ? text.data : arena_format(arena, "1 1 %" PRId64, widths->values[0]);
}

const char *tile_choices(Arena *arena, const TileShape *shape)
{
    Numbers widths = {0};
    for (int64_t vectors = 1; vectors <= MOST_VECTORS; vectors++) {
        int64_t columns = vectors * shape->lanes;
        if (shape->group < shape->lanes || shape->group % columns == 0)
            add_number(&widths, columns, shape->columns);
    }
    if (shape->group > 1 &&
        (shape->group <= (int64_t)MOST_VECTORS * shape->lanes || widths.count == 0))
        add_number(&widths, shape->group, (int64_t)MOST_VECTORS * shape->lanes);
    if (shape->rows == 0)
        return "1 1 1";
    if (!shape->reuses)
        return light_tile_choices(arena, shape, &widths);
    Tiles tiles = {0};
    for (int i = 0; i < widths.count; i++)
        add_tiles(arena, shape, widths.values[i], &tiles);
    qsort(tiles.items, (size_t)tiles.count, sizeof *tiles.items, by_cost);
    Text text = {.arena = arena};
    for (int i = 0, taken = 0; i < tiles.count && taken < MOST_TILES; i++) {
        const Tile *tile = &tiles.items[i];
        int same_width = 0;
        for (int j = 0; j < i; j++)
            same_width += tiles.items[j].columns == tile->columns;
        int allowed =
            shape->tallest ? 1 : (int)larger(MOST_OF_ONE_WIDTH, MOST_TILES / widths.count);
        if (same_width < allowed &&
            (taken < (shape->tallest ? 2 : 4) || tile->cost < 1.12 * tiles.items[0].cost))
            text_add(&text, "%s%" PRId64 " %" PRId64 " %" PRId64, taken++ ? ", " : "",
                     tile->outer_rows, tile->rows, tile->columns);
    }
    return text_string(&text);
}
