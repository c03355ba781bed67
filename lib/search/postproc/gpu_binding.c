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

/* The longest loop that is bound to `thread` in the launch of `member`, or 0 if there is none. */
static int64_t bound_extent(const Schedule *schedule, const Stage *member, Thread thread)
{
    int64_t extent = 0;
    for (int i = 0; i < schedule->stages.count; i++) {
        const Stage *stage = schedule->stages.items[i];
        for (int j = 0; stage->nest && j < stage->loops.count; j++) {
            const Loop *loop = stage->loops.items[j];
            if (loop->mark == MARK_BIND && loop->thread == thread &&
                launch_of(stage) == launch_of(member))
                extent = larger(extent, larger(loop->extent, 1));
        }
    }
    return extent;
}

static bool binds_any(const Schedule *schedule, const Stage *stage, Thread first, Thread last)
{
    for (Thread thread = first; thread <= last; thread++) {
        if (bound_extent(schedule, stage, thread) > 0)
            return true;
    }
    return false;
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
    while (count < stage->loops.count && loop_is_free(stage->loops.items[count]) &&
           !fetches_ahead(schedule, stage->loops.items[count])) {
        if (loop_has_attached(schedule, stage->loops.items[count++]))
            break;
    }
    return count;
}

static Error bind_launch(Finishing *finishing, const Stage *stage, int count)
{
    const Schedule *schedule = finishing->schedule;
    TRY(fuse_outer_loops(finishing, stage, count));
    const char *loop = stage->loops.items[0]->name;
    if (!binds_any(schedule, stage, THREAD_X, THREAD_Z)) {
        int64_t threads = smaller(stage->auto_bind > 0 ? stage->auto_bind : USUAL_THREADS,
                                  schedule->task->target.gpu.block_threads);
        TRY(add_step(finishing, "split %s %s %" PRId64 " -> %s %s.thread", stage->name, loop,
                     threads, loop, loop));
        TRY(add_step(finishing, "bind %s %s.thread threadIdx.x", stage->name, loop));
    }
    return add_step(finishing, "bind %s %s blockIdx.x", stage->name, loop);
}

Error rewrite_unbound_block(Finishing *finishing)
{
    const Schedule *schedule = finishing->schedule;
    for (int i = schedule->stages.count - 1; i >= 0; i--) {
        const Stage *stage = schedule->stages.items[i];
        bool unbound = stage->nest && stage->place != PLACE_AT &&
                       !binds_any(schedule, stage, BLOCK_X, BLOCK_Z);
        int count = unbound ? count_free_loops(schedule, stage) : 0;
        if (count > 0)
            TRY(bind_launch(finishing, stage, count));
    }
    return success();
}

/* Whether the stage is in shared memory, and yet one thread would compute all of it. */
static bool awaits_cooperation(const Schedule *schedule, const Stage *stage)
{
    if (!stage->nest || !stage_is_shared(stage) || stage_has_mark(stage, MARK_BIND) ||
        !binds_any(schedule, stage, THREAD_X, THREAD_Z))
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

static Error share_fetch(Finishing *finishing, const Stage *stage)
{
    TRY(cut_vector(finishing, stage));
    TRY(fuse_outer_loops(finishing, stage, count_free_loops(finishing->schedule, stage)));
    const char *loop = stage->loops.items[0]->name;
    for (Thread thread = THREAD_X; thread <= THREAD_Z; thread++) {
        int64_t threads = bound_extent(finishing->schedule, stage, thread);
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

Error rewrite_cooperative_fetch(Finishing *finishing)
{
    for (int i = finishing->schedule->stages.count - 1; i >= 0; i--) {
        const Stage *stage = finishing->schedule->stages.items[i];
        if (awaits_cooperation(finishing->schedule, stage))
            TRY(share_fetch(finishing, stage));
    }
    return success();
}
