/* Ansor's tiling for a GPU, SSSRRSRS. The kernel's stage has the first three levels, bound to
 * blocks, virtual threads and threads. Each thread computes its own outputs of every sum, whose
 * loops are the other five: sliding dimensions at the outer spatial level, the rest at the inner.
 */
#include "base/integer.h"
#include "sketch/gpu.h"

#include <inttypes.h>

/* Steps of a reduction that are unrolled: of a deep axis, and of short ones, which stay whole. */
enum { UNROLLED_DEPTH = 16, UNROLLED_WINDOW = 27 };

static const char *tile_words(const BlockTiling *tiling, const BlockTiles *tiles)
{
    Text text = {.arena = tiling->writer->arena};
    for (int i = 0; i < tiles->count; i++) {
        const BlockTile *tile = &tiles->items[i];
        text_add(&text, "%s", i ? ", " : "");
        for (int axis = 0; axis < tiling->kernel->stage->rank; axis++) {
            int64_t virtual = virtual_threads(tiling, tile, axis);
            text_add(&text, "%s%" PRId64 " %" PRId64 " %" PRId64, axis ? " " : "", virtual,
                     tile->threads.sizes[axis], tile->outputs.sizes[axis] / virtual);
        }
    }
    return text_string(&text);
}

/* The loops of one level. A dimension that is not tiled lies whole among the blocks. */
static const char *level_names(const BlockTiling *tiling, int level, int end)
{
    Text text = {.arena = tiling->writer->arena};
    for (int axis = 0; axis < end; axis++) {
        const char *name = axis_name(tiling->kernel->stage, axis);
        if (tiling->tiled[axis])
            text_add(&text, " %s.%d", name, level);
        else if (level == 0)
            text_add(&text, " %s", name);
    }
    return text_string(&text);
}

static void say_block_levels(Writer *writer, const BlockTiling *tiling, const BlockTiles *tiles)
{
    static const char *const threads[] = {"blockIdx.x", "vthread", "threadIdx.x"};
    static const char *const fused[] = {"block.all", "virtual.all", "thread.all"};
    const Stage *host = tiling->kernel->stage;
    const char *knob = say_knob(writer, host, "tile", tile_words(tiling, tiles));
    for (int axis = 0; axis < host->rank; axis++) {
        if (tiling->tiled[axis])
            say(writer, &writer->lines, "split %s %s %s[%d] %s[%d] %s[%d]", host->name,
                axis_name(host, axis), knob, 3 * axis, knob, (3 * axis) + 1, knob, (3 * axis) + 2);
    }
    Text order = {.arena = writer->arena};
    for (int level = 0; level <= COUNT(threads); level++)
        text_add(&order, "%s", level_names(tiling, level, host->rank));
    say(writer, &writer->lines, "reorder %s%s", host->name, text_string(&order));
    for (int level = 0; level < COUNT(threads); level++) {
        say(writer, &writer->lines, "fuse %s%s -> %s", host->name,
            level_names(tiling, level, host->rank), fused[level]);
        say(writer, &writer->lines, "bind %s %s %s", host->name, fused[level], threads[level]);
    }
    const char *rows = level_names(tiling, COUNT(threads), tiling->column);
    if (*rows)
        say(writer, &writer->lines, "unroll %s%s", host->name, rows);
    say(writer, &writer->lines, "vectorize %s %s.%d", host->name, axis_name(host, tiling->column),
        COUNT(threads));
}

/* For each axis of the reduction, its rolled and its unrolled steps between two fetches. */
static const char *step_words(Arena *arena, const Stage *sum, const Box *steps)
{
    const char *words = "";
    int64_t unrolled = 1;
    for (int axis = sum->axis_count - 1; axis >= sum->rank; axis--) {
        int64_t size = steps->sizes[axis];
        int64_t inner = size;
        if (size * unrolled > UNROLLED_WINDOW)
            inner = common_divisor(size, larger(UNROLLED_DEPTH / unrolled, 1));
        unrolled *= inner;
        words = arena_format(arena, "%" PRId64 " %" PRId64 "%s%s", size / inner, inner,
                             *words ? " " : "", words);
    }
    return words;
}

/* With room for the double buffers and the padding of a third of the tiles. */
static bool often_fits(const BlockTiling *tiling, const BlockTiles *tiles, const Stage *sum,
                       const Box *steps)
{
    double room = tiling->writer->target->gpu.block_shared_bytes / 2.2 / tiling->kernel->sums.count;
    int fitting = 0;
    for (int i = 0; i < tiles->count; i++)
        fitting += staged_bytes(tiling, &tiles->items[i], sum, steps) <= room;
    return 3 * fitting >= tiles->count;
}

static const char *step_choices(const BlockTiling *tiling, const BlockTiles *tiles,
                                const Stage *sum)
{
    Arena *arena = tiling->writer->arena;
    Box whole = whole_box(sum);
    double total = box_volume(&whole, sum->rank, sum->axis_count);
    Text text = {.arena = arena};
    Box smallest = unit_box();
    for (int windows = 0; windows <= sum->axis_count - sum->rank; windows++) {
        for (int64_t depth = 4; depth <= (tiling->shared ? 64 : 8); depth *= 2) {
            Box steps = reduction_tile(sum, depth, windows);
            double volume = box_volume(&steps, sum->rank, sum->axis_count);
            const char *choice = arena_format(arena, ", %s,", step_words(arena, sum, &steps));
            if (box_volume(&smallest, sum->rank, sum->axis_count) == 1)
                smallest = steps;
            if ((volume >= 8 || 2 * volume >= total) && often_fits(tiling, tiles, sum, &steps) &&
                !strstr(arena_format(arena, "%s,", text_string(&text)), choice))
                text_add(&text, "%.*s", (int)strlen(choice) - 1, choice);
        }
    }
    return text.length ? text_string(&text) + 2 : step_words(arena, sum, &smallest);
}

static const char *reduction_level(Arena *arena, const Stage *sum, int level)
{
    Text text = {.arena = arena};
    for (int axis = sum->rank; axis < sum->axis_count; axis++)
        text_add(&text, " %s.%d", axis_name(sum, axis), level);
    return text_string(&text);
}

static void say_thread_levels(Writer *writer, const BlockTiling *tiling, const BlockTiles *tiles,
                              const Stage *sum, const char *name)
{
    Arena *arena = writer->arena;
    say(writer, &writer->lines, "compute_at %s %s thread.all", name, tiling->kernel->stage->name);
    const char *knob = say_knob(writer, sum, "steps", step_choices(tiling, tiles, sum));
    for (int axis = sum->rank, word = 0; axis < sum->axis_count; axis++, word += 2)
        say(writer, &writer->lines, "split %s %s %s[%d] %s[%d]", name, axis_name(sum, axis), knob,
            word, knob, word + 1);
    Text spatial[2] = {{.arena = arena}, {.arena = arena}};
    for (int axis = 0; axis < sum->rank; axis++) {
        if (axis != tiling->column)
            text_add(&spatial[!tiling->sliding[axis]], " %s", axis_name(sum, axis));
    }
    const char *outer = reduction_level(arena, sum, 0);
    const char *unrolled = arena_format(arena, "%s%s%s", text_string(&spatial[0]),
                                        reduction_level(arena, sum, 2), text_string(&spatial[1]));
    const char *column = axis_name(sum, tiling->column);
    say(writer, &writer->lines, "reorder %s%s%s%s %s", name, outer, reduction_level(arena, sum, 1),
        unrolled, column);
    say(writer, &writer->lines, "fuse %s%s -> round.all", name, outer);
    say(writer, &writer->lines, "unroll %s%s", name, unrolled);
    say(writer, &writer->lines, "vectorize %s %s", name, column);
}

static bool write_tile(Writer *writer, const FusedKernel *kernel, bool shared)
{
    BlockTiling tiling = find_block_tiling(writer, kernel, shared);
    bool stages = false;
    for (int i = 0; i < tiling.operands.count; i++)
        stages = stages || tiling.operands.items[i].staged;
    BlockTiles tiles = shared && !stages ? (BlockTiles){0} : best_block_tiles(&tiling);
    if (tiles.count == 0)
        return false;
    const char *local = arena_format(writer->arena, "%s.local", kernel->stage->name);
    if (kernel->stage->reducer)
        say(writer, &writer->lines, "cache_write %s -> %s", kernel->stage->name, local);
    say_block_levels(writer, &tiling, &tiles);
    /* Left alone, the driver may take so many registers that no second block fits. */
    const char *resident = say_knob(writer, kernel->stage, "resident", "any, 2");
    say(writer, &writer->lines, "if %s != any: pragma %s resident_blocks %s", resident,
        kernel->stage->name, resident);
    for (int i = 0; i < kernel->sums.count; i++) {
        const Stage *sum = kernel->sums.items[i];
        const char *name = sum == kernel->stage ? local : sum->name;
        say_thread_levels(writer, &tiling, &tiles, sum, name);
        if (shared)
            write_fetches(writer, &tiling, sum, name);
    }
    return true;
}

bool write_shared_tile(Writer *writer, const FusedKernel *kernel)
{
    return write_tile(writer, kernel, true);
}

bool write_direct_tile(Writer *writer, const FusedKernel *kernel)
{
    return write_tile(writer, kernel, false);
}
