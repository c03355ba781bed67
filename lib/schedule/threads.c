/* Which of a GPU's threads a stage belongs to. */
#include "schedule/bounds.h"

static Error check_mark(const Stage *stage, const Loop *loop)
{
    if (loop->mark == MARK_PARALLEL)
        return failure("%s: a GPU has no parallel loops; bind it to blockIdx or threadIdx",
                       loop->marked_by);
    if (loop->mark == MARK_TENSORIZE)
        return failure("%s: there is no intrinsic for a GPU", loop->marked_by);
    if (loop->mark != MARK_BIND || stage->place != PLACE_AT)
        return success();
    if (loop->thread <= BLOCK_Z)
        return failure("%s: %s is computed inside a block of %s, and blocks cannot wait for one "
                       "another",
                       loop->marked_by, stage->name, stage->host->name);
    if (loop_is_threaded(loop) && !loop->reduces && stage->memory == MEMORY_LOCAL)
        return failure("%s: %s is local, so no thread would see the elements that others compute",
                       loop->marked_by, stage->name);
    return success();
}

static Error check_double_buffer(const Stage *stage)
{
    if (!stage_is_shared(stage))
        return failure("%s: %s is not in shared memory", stage->double_buffered, stage->name);
    if (stage->at->mark == MARK_BIND)
        return failure("%s: loop %s of %s is bound, so it has no next step to fetch for",
                       stage->double_buffered, stage->at->name, stage->host->name);
    return success();
}

Error infer_threads(Nest *nest)
{
    const Stage *stage = nest->stage;
    if (stage->memory && stage->place != PLACE_AT)
        return failure("%s: %s is a launch of its own, which shared and local memory do not "
                       "outlast; attach it with compute_at",
                       stage->scoped_by, stage->name);
    if (stage->double_buffered)
        TRY(check_double_buffer(stage));
    for (int i = 0; i < stage->loops.count; i++) {
        const Loop *loop = stage->loops.items[i];
        TRY(check_mark(stage, loop));
        if (loop_is_threaded(loop) && stage->place == PLACE_AT)
            nest->serves |= (uint32_t)USES_THREAD_X << (loop->thread - THREAD_X);
    }
    if (stage_is_shared(stage))
        nest->serves = USES_THREADS;
    nest->together = nest->serves != 0;
    return success();
}
