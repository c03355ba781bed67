/* The postprocessors that put a GPU's threads to work where a schedule left them idle. */
#include "base/integer.h"
#include "search/postproc/rules.h"

#include <inttypes.h>

enum { USUAL_THREADS = 256 };

static const Stage *launch_of(const Stage *stage)
{
    while (stage->place == PLACE_AT)
        stage = stage->host;
    return stage;
}

/* The longest loop in the launch of `member` that is bound to one of those threads, or 0. */
static int64_t bound_extent(const Schedule *schedule, const Stage *member, Thread first,
                            Thread last)
{
    int64_t extent = 0;
    for (int i = 0; i < schedule->stages.count; i++) {
        const Stage *stage = schedule->stages.items[i];
        for (int j = 0; stage->nest && j < stage->loops.count; j++) {
            const Loop *loop = stage->loops.items[j];
            if (loop->mark == MARK_BIND && loop->thread >= first && loop->thread <= last &&
                launch_of(stage) == launch_of(member))
                extent = larger(extent, larger(loop->extent, 1));
        }
    }
    return extent;
}

static bool fetches_ahead(const Schedule *schedule, const Loop *loop)
{
    for (int i = 0; i < schedule->stages.count; i++) {
        if (schedule->stages.items[i]->at == loop && schedule->stages.items[i]->double_buffered)
            return true;
    }
    return false;
}

/* The outer spatial loops without a mark, up to one that holds another stage. One that a stage is
 * fetched ahead in must stay a loop. */
static int count_free_loops(const Schedule *schedule, const Stage *stage)
{
    int count = 0;
    while (count < stage->loops.count && loop_is_free(schedule, stage, stage->loops.items[count]) &&
           !fetches_ahead(schedule, stage->loops.items[count])) {
        if (loop_has_attached(schedule, stage->loops.items[count++]))
            break;
    }
    return count;
}

Error rewrite_unbound_block(Finishing *finishing, const Stage *stage)
{
    const Schedule *schedule = finishing->schedule;
    int count = count_free_loops(schedule, stage);
    if (stage->place == PLACE_AT || count == 0 ||
        bound_extent(schedule, stage, BLOCK_X, BLOCK_Z) > 0)
        return success();
    TRY(fuse_outer_loops(finishing, stage, count));
    const char *loop = stage->loops.items[0]->name;
    if (bound_extent(schedule, stage, THREAD_X, THREAD_Z) == 0) {
        int64_t threads = smaller(stage->auto_bind > 0 ? stage->auto_bind : USUAL_THREADS,
                                  schedule->task->target.gpu.block_threads);
        TRY(add_step(finishing, "split %s %s %" PRId64 " -> %s %s.thread", stage->name, loop,
                     threads, loop, loop));
        TRY(add_step(finishing, "bind %s %s.thread threadIdx.x", stage->name, loop));
    }
    return add_step(finishing, "bind %s %s blockIdx.x", stage->name, loop);
}

/* Whether the stage is in shared memory, and yet one thread would compute all of it. */
static bool awaits_cooperation(const Schedule *schedule, const Stage *stage)
{
    if (!stage_is_shared(stage) || stage_has_mark(stage, MARK_BIND) ||
        bound_extent(schedule, stage, THREAD_X, THREAD_Z) == 0)
        return false;
    for (int i = 0; i < schedule->stages.count; i++) {
        if (schedule->stages.items[i]->place == PLACE_AT &&
            schedule->stages.items[i]->host == stage)
            return false;
    }
    return count_free_loops(schedule, stage) > 0;
}

/* A vector must not straddle two rows, so its width divides the innermost loop. */
static Error cut_vector(Finishing *finishing, const Stage *stage)
{
    const Loop *last = stage->loops.items[stage->loops.count - 1];
    int64_t lanes = stage_lanes(finishing->schedule, stage);
    while (stage->auto_fetch > 0 && lanes > stage->auto_fetch)
        lanes /= 2;
    lanes = common_divisor(last->extent, lanes);
    if (lanes < 2 || count_free_loops(finishing->schedule, stage) < stage->loops.count)
        return success();
    return vectorize_part(finishing, stage, last, lanes);
}

Error rewrite_cooperative_fetch(Finishing *finishing, const Stage *stage)
{
    if (!awaits_cooperation(finishing->schedule, stage))
        return success();
    TRY(cut_vector(finishing, stage));
    TRY(fuse_outer_loops(finishing, stage, count_free_loops(finishing->schedule, stage)));
    const char *loop = stage->loops.items[0]->name;
    for (Thread thread = THREAD_X; thread <= THREAD_Z; thread++) {
        int64_t threads = bound_extent(finishing->schedule, stage, thread, thread);
        char axis = "xyz"[thread - THREAD_X];
        if (threads == 0)
            continue;
        TRY(add_step(finishing, "split %s %s %" PRId64 " -> %s %s.thread.%c", stage->name, loop,
                     threads, loop, loop, axis));
        TRY(add_step(finishing, "bind %s %s.thread.%c threadIdx.%c", stage->name, loop, axis,
                     axis));
    }
    return success();
}
