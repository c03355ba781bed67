/* The wild moves for a GPU. As with the others, refusing what is illegal is the schedule's job. */
#include "search/wild_draw.h"

static const char *draw_axis(const Wild *wild)
{
    static const char *const axes[] = {"x", "x", "x", "y", "y", "z"};
    return axes[below(wild, COUNT(axes))];
}

/* Binds a whole loop, or its inner part. Returns the loop that it bound. */
static const char *bind_part(Wild *wild, unsigned filter, const char *index)
{
    const char *loop = draw_loop(wild, filter);
    if (!one_in(wild, 3))
        loop = split_off(wild, loop, "", draw_factor(wild));
    step(wild, "bind %s %s %s.%s", wild->stage->name, loop, index, draw_axis(wild));
    return loop;
}

static void bind_blocks(Wild *wild)
{
    bind_part(wild, SPATIAL, "blockIdx");
}

static void bind_threads(Wild *wild)
{
    bind_part(wild, SPATIAL, "threadIdx");
}

static void reduce_across_threads(Wild *wild)
{
    bind_part(wild, REDUCING, "threadIdx");
}

static void bind_virtual(Wild *wild)
{
    const char *loop = draw_loop(wild, SPATIAL);
    const char *inner = new_name(wild, "rest");
    step(wild, "split %s %s outer %d -> %s %s", wild->stage->name, loop, 2 + below(wild, 2), loop,
         inner);
    step(wild, "bind %s %s vthread", wild->stage->name, loop);
}

static void scope(Wild *wild)
{
    step(wild, "scope %s %s", wild->stage->name, one_in(wild, 3) ? "local" : "shared");
}

static void double_buffer(Wild *wild)
{
    step(wild, "double_buffer %s", wild->stage->name);
}

/* A copy in shared memory, which threads fetch together. */
static void stage_source(Wild *wild)
{
    const Stage *source = draw_source(wild, wild->stage);
    const char *name = new_name(wild, "shared");
    step(wild, "cache_read %s %s -> %s", source->name, wild->stage->name, name);
    attach(wild, name, wild->stage->host && one_in(wild, 4) ? wild->stage->host : wild->stage);
    step(wild, "scope %s shared", name);
    if (wild->refused || find_stage(wild->schedule, name, &wild->stage).failed)
        return;
    if (one_in(wild, 2))
        double_buffer(wild);
    if (source->rank == 0 || one_in(wild, 5))
        return;
    Strings loops = loop_names(wild, wild->stage, SPATIAL);
    if (one_in(wild, 3))
        step(wild, "layout %s%s", name,
             joined(wild, shuffled(wild, loop_names(wild, wild->stage, SPATIAL))));
    step(wild, "fuse %s%s -> all", name, joined(wild, loops));
    if (one_in(wild, 2))
        step(wild, "vectorize %s %s", name, split_off(wild, "all", "", 2 << below(wild, 2)));
    bind_threads(wild);
}

/* The shape of real schedules: blocks, virtual threads and threads outside, a sum within. */
static void tile_threads(Wild *wild)
{
    const char *name = wild->stage->name;
    const char *local = wild->stage->reducer ? new_name(wild, "local") : NULL;
    if (local)
        step(wild, "cache_write %s -> %s", name, local);
    Strings spatial = loop_names(wild, wild->stage, SPATIAL);
    Strings levels[4] = {{0}};
    for (int i = 0; i < spatial.count; i++) {
        Strings parts = {0};
        for (int level = 0; level < COUNT(levels); level++) {
            PUSH(arena_of(wild), parts, new_name(wild, "level"));
            PUSH(arena_of(wild), levels[level], parts.items[level]);
        }
        int virtual = 1 + one_in(wild, 3);
        int threads = 1 + below(wild, 8);
        step(wild, "split %s %s %d %d %d ->%s", name, spatial.items[i], virtual, threads,
             1 + below(wild, 4), joined(wild, parts));
    }
    step(wild, "reorder %s%s%s%s%s", name, joined(wild, levels[0]), joined(wild, levels[1]),
         joined(wild, levels[2]), joined(wild, levels[3]));
    static const char *const threads[] = {"blockIdx.x", "vthread", "threadIdx.x"};
    const char *fused = NULL;
    for (int level = 0; level < COUNT(threads); level++) {
        fused = new_name(wild, "fused");
        step(wild, "fuse %s%s -> %s", name, joined(wild, levels[level]), fused);
        step(wild, "bind %s %s %s", name, fused, threads[level]);
    }
    if (local)
        step(wild, "compute_at %s %s %s", local, name, fused);
}

static const Move moves[] = {
    {bind_blocks, 4}, {bind_threads, 8},  {reduce_across_threads, 6}, {bind_virtual, 3},
    {scope, 3},       {double_buffer, 2}, {stage_source, 10},         {tile_threads, 8},
};

void wild_gpu_move(Wild *wild)
{
    make_move(wild, moves, COUNT(moves));
}
