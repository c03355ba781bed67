/* Chooses the tiles that a tiled sketch offers: every shape of block and of a thread's outputs is
 * priced roughly, and the best few of each kind are kept. */
#include "base/integer.h"
#include "sketch/gpu.h"
#include "target/cuda.h"

#include <math.h>
#include <stdlib.h>

/* More threads, or more outputs for each (in all, and along one dimension), would want more
 * registers than there are. Addresses and counters take the spare ones. */
enum { MOST_THREADS = 512, MOST_OUTPUTS = 128, MOST_OWN = 16, SPARE_REGISTERS = 32 };
/* A reduction's axis that is longer than a usual filter's side is deep, and is priced in steps. */
enum { MOST_WINDOW = 7, USUAL_DEPTH = 8 };
/* The price is rough, so many tiles are offered. */
enum { FEWEST_TILES = 12, MOST_TILES = 32 };
/* Beyond this, the powers of two are close enough. */
enum { LARGEST_ODD_COUNT = 7 };
enum { SECTOR_WORDS = 8 };

/* Of one multiprocessor. */
static const double WARPS_A_CYCLE = 4, WORDS_A_CYCLE = 8, FETCH_CYCLES = 400;
/* Tiles that seem slower than the best by more than this are left out. */
static const double SLOWEST = 1.8;

Box reduction_tile(const Stage *sum, int64_t depth, int windows)
{
    Box box = unit_box();
    for (int axis = sum->axis_count - 1; axis >= sum->rank; axis--) {
        int64_t extent = larger(sum->axes[axis].var->extent, 1);
        if (extent > MOST_WINDOW) {
            box.sizes[axis] = smaller(depth, extent);
            depth = 1;
        } else if (extent > 1 && windows-- > 0) {
            box.sizes[axis] = extent;
        }
    }
    return box;
}

/* One short axis at least, and all of them if there is no deep one. */
static Box usual_steps(const Stage *sum)
{
    Box deep = reduction_tile(sum, USUAL_DEPTH, 0);
    return box_volume(&deep, sum->rank, sum->axis_count) > 1 ? reduction_tile(sum, USUAL_DEPTH, 1)
                                                             : reduction_tile(sum, 1, 2);
}

int64_t virtual_threads(const BlockTiling *tiling, const BlockTile *tile, int axis)
{
    int64_t outputs = tile->outputs.sizes[axis];
    bool interleaves = axis == tiling->column || (tiling->shared && !tiling->sliding[axis]);
    return interleaves && outputs % tiling->lanes == 0 ? outputs / tiling->lanes : 1;
}

static Box block_box(const BlockTile *tile, int rank, const Box *steps)
{
    Box box = *steps;
    for (int axis = 0; axis < rank; axis++)
        box.sizes[axis] = tile->threads.sizes[axis] * tile->outputs.sizes[axis];
    return box;
}

double staged_bytes(const BlockTiling *tiling, const BlockTile *tile, const Stage *sum,
                    const Box *steps)
{
    Box box = block_box(tile, sum->rank, steps);
    double bytes = 0;
    for (int i = 0; i < tiling->operands.count && tiling->shared; i++) {
        const Operand *operand = &tiling->operands.items[i];
        if (operand->sum == sum && operand->staged)
            bytes += load_span(sum, operand->load, &box) * type_info[operand->type].bytes;
    }
    return bytes;
}

/* What a sum asks of a thread, and of a block, over the whole reduction. */
typedef struct {
    double arithmetic, reads; /* instructions and cycles of the memory pipe, for a warp */
    double fetched;           /* words that a block takes from the second cache */
    double rounds;            /* times that it waits for them */
    double held, shared_bytes;
} Work;

static double sector_waste(int64_t run)
{
    return fmax(SECTOR_WORDS / (double)run, 1);
}

static void add_operand(const BlockTiling *tiling, const BlockTile *tile, const Operand *operand,
                        const Box *steps, double rounds, Work *work)
{
    const Stage *sum = operand->sum;
    const Value *load = operand->load;
    bool staged = tiling->shared && operand->staged;
    Box own = staged ? unit_box() : *steps;
    for (int axis = 0; axis < sum->rank; axis++)
        own.sizes[axis] = tile->outputs.sizes[axis];
    double words = load_span(sum, load, &own);
    /* A vector that several threads read costs less than its words. */
    double cycles = fmod(words, tiling->lanes) == 0 && staged ? words / 2 : words;
    work->reads += rounds * cycles * (staged ? box_volume(steps, sum->rank, sum->axis_count) : 1);
    work->held += staged ? words : 0;
    Box block = block_box(tile, sum->rank, steps);
    int last = load->index_count - 1;
    int64_t run = last >= 0 ? index_span(sum, load->indices[last], &block) : 1;
    bool whole_rows = last < 0 || run >= load->buffer->stage->axes[last].var->extent;
    work->fetched += rounds * load_span(sum, load, &block) * (whole_rows ? 1 : sector_waste(run));
}

typedef struct {
    const BlockTiling *tiling;
    Box extents;
    Box *steps; /* for each sum */
    double *rounds;
    BlockTile tile;
    BlockTiles best; /* of each kind */
} Search;

static Work count_work(const Search *search)
{
    const BlockTiling *tiling = search->tiling;
    const BlockTile *tile = &search->tile;
    Work work = {0};
    for (int i = 0; i < tiling->unit->sums.count; i++) {
        const Stage *sum = tiling->unit->sums.items[i];
        const Box *steps = &search->steps[i];
        double outputs = box_volume(&tile->outputs, 0, sum->rank);
        work.arithmetic +=
            search->rounds[i] * outputs * box_volume(steps, sum->rank, sum->axis_count);
        work.rounds += search->rounds[i];
        work.held += outputs * type_info[sum->body->type].bytes / REGISTER_BYTES;
        work.shared_bytes += staged_bytes(tiling, tile, sum, steps);
        for (int j = 0; j < tiling->operands.count; j++) {
            if (tiling->operands.items[j].sum == sum)
                add_operand(tiling, tile, &tiling->operands.items[j], steps, search->rounds[i],
                            &work);
        }
    }
    return work;
}

/* The busiest multiprocessor's, or infinity if the tile does not fit. */
static double estimate_cycles(const Search *search)
{
    const BlockTiling *tiling = search->tiling;
    const Target *target = tiling->sketcher->target;
    const BlockTile *tile = &search->tile;
    int rank = tiling->unit->stage->rank;
    Work work = count_work(search);
    double threads = box_volume(&tile->threads, 0, rank);
    double registers = work.held + SPARE_REGISTERS;
    double resident = cuda_resident_blocks(&target->gpu, threads, registers, work.shared_bytes);
    if (resident < 1 || registers > target->registers ||
        2 * work.shared_bytes > target->gpu.block_shared_bytes)
        return INFINITY;
    Box block = block_box(tile, rank, &search->extents);
    double blocks = 1;
    for (int axis = 0; axis < rank; axis++)
        blocks *= (double)ceil_divide(search->extents.sizes[axis], block.sizes[axis]);
    blocks = ceil(blocks / target->gpu.multiprocessors);
    double warps = ceil(threads / target->gpu.warp_size);
    double fetches = tiling->shared ? work.fetched / target->gpu.warp_size : 0;
    double own = work.arithmetic + (work.reads / 2) + (2 * fetches / warps);
    int64_t run = block.sizes[tiling->column];
    double stored = box_volume(&block, 0, rank) *
                    (run >= search->extents.sizes[tiling->column] ? 1 : sector_waste(run));
    double bounds[] = {
        blocks * warps * own / WARPS_A_CYCLE,
        blocks * ((warps * work.reads) + fetches),
        blocks * (work.fetched + stored) / WORDS_A_CYCLE,
        ceil(blocks / resident) * (own + (work.rounds * FETCH_CYCLES)),
    };
    return soft_maximum(bounds, COUNT(bounds));
}

static int by_kind(const void *left_pointer, const void *right_pointer)
{
    const BlockTile *left = left_pointer;
    const BlockTile *right = right_pointer;
    int order = 0;
    for (int i = 0; i < COUNT(left->kind) && order == 0; i++)
        order = COMPARE(left->kind[i], right->kind[i]);
    return order;
}

/* Keeps `best` in order of cycles, with at most one of each kind. */
static void consider(Search *search)
{
    BlockTiles *best = &search->best;
    double cycles = search->tile.cycles = estimate_cycles(search);
    if (isinf(cycles) ||
        (best->count == MOST_TILES && cycles >= best->items[MOST_TILES - 1].cycles))
        return;
    BlockTile *tile = &search->tile;
    int rank = search->tiling->unit->stage->rank;
    tile->kind[0] = box_volume(&tile->outputs, 0, rank);
    tile->kind[1] = box_volume(&tile->threads, 0, rank);
    tile->kind[2] = (double)tile->outputs.sizes[search->tiling->column];
    tile->kind[3] = (double)tile->threads.sizes[search->tiling->column];
    int place = 0;
    while (place < best->count && by_kind(tile, &best->items[place]) != 0)
        place++;
    if (place < best->count && best->items[place].cycles <= cycles)
        return;
    if (place == MOST_TILES)
        place--;
    else if (place == best->count)
        PUSH(search->tiling->sketcher->arena, *best, search->tile);
    for (; place > 0 && best->items[place - 1].cycles > cycles; place--)
        best->items[place] = best->items[place - 1];
    best->items[place] = search->tile;
}

/* Powers of two, and the few other counts that leave nothing over. */
static bool suits(int64_t count, int64_t extent, bool powers_only)
{
    bool power = (count & (count - 1)) == 0;
    return count <= extent &&
           (power || (!powers_only &&
                      (count == extent || (count <= LARGEST_ODD_COUNT && extent % count == 0))));
}

static bool is_complete(const Search *search, int64_t threads)
{
    const BlockTiling *tiling = search->tiling;
    const GpuLimits *limits = &tiling->sketcher->target->gpu;
    int64_t virtual = 1;
    double most = 1; /* threads that the tiled dimensions have room for */
    for (int axis = 0; axis < tiling->unit->stage->rank; axis++) {
        virtual *= virtual_threads(tiling, &search->tile, axis);
        most *= tiling->tiled[axis] ? (double)search->extents.sizes[axis] : 1;
    }
    bool fills_warps = 4 * threads >= 3 * round_up(threads, limits->warp_size);
    return virtual <= limits->virtual_threads &&
           (most <= 2 * limits->warp_size || (threads >= limits->warp_size && fills_warps));
}

/* `spread` counts the dimensions beside the column that have several outputs, or several threads.
 */
static void try_shapes(Search *search, int axis, int64_t threads, int64_t outputs, int spread)
{
    const BlockTiling *tiling = search->tiling;
    while (axis >= 0 && !tiling->tiled[axis])
        axis--;
    if (axis < 0) {
        if (is_complete(search, threads))
            consider(search);
        return;
    }
    bool column = axis == tiling->column;
    int64_t extent = search->extents.sizes[axis];
    int64_t most_threads = smaller(MOST_THREADS, tiling->sketcher->target->gpu.block_threads);
    int64_t most_own = column || tiling->reused[axis] ? MOST_OWN : 1;
    for (int64_t own = 1; own <= most_own && own * outputs <= MOST_OUTPUTS; own++) {
        int64_t rest = ceil_divide(extent, own);
        for (int64_t count = 1;
             suits(own, extent, column) && count <= rest && count * threads <= most_threads;
             count++) {
            int more = column ? 0 : (own > 1) + (count > 1);
            if (!suits(count, rest, false) || spread + more > MOST_TILED)
                continue;
            search->tile.threads.sizes[axis] = count;
            search->tile.outputs.sizes[axis] = own;
            try_shapes(search, axis - 1, threads * count, outputs * own, spread + more);
        }
    }
}

BlockTiles best_block_tiles(const BlockTiling *tiling)
{
    Arena *arena = tiling->sketcher->arena;
    const Stages *sums = &tiling->unit->sums;
    Search search = {tiling, whole_box(sums->items[0]), NEW_ARRAY(arena, Box, sums->count),
                     NEW_ARRAY(arena, double, sums->count),
                     .tile = {unit_box(), .outputs = unit_box()}};
    for (int i = 0; i < sums->count; i++) {
        const Stage *sum = sums->items[i];
        search.steps[i] = usual_steps(sum);
        search.rounds[i] =
            count_steps(sum) / box_volume(&search.steps[i], sum->rank, sum->axis_count);
    }
    try_shapes(&search, tiling->column, 1, 1, 0);
    BlockTiles tiles = search.best;
    while (tiles.count > FEWEST_TILES &&
           tiles.items[tiles.count - 1].cycles > SLOWEST * tiles.items[0].cycles)
        tiles.count--;
    if (tiles.count > 0)
        qsort(tiles.items, (size_t)tiles.count, sizeof *tiles.items, by_kind);
    return tiles;
}
