/* verify-gpu-code. The driver would refuse such a kernel too, but only on a machine with a card. */
#include "search/postproc/rules.h"

/* The same on every generation. */
enum { LONGEST_GRID_X = INT32_MAX, LONGEST_GRID_YZ = 65535, DEEPEST_BLOCK = 64 };

static Error verify_launch(const Target *target, const Launch *launch)
{
    const struct {
        const char *what;
        double needed, allowed;
    } limits[] = {
        {"threads in a block",
         (double)launch->block[0] * (double)launch->block[1] * (double)launch->block[2],
         target->gpu.block_threads},
        {"threads along z", (double)launch->block[2], DEEPEST_BLOCK},
        {"blocks along x", (double)launch->grid[0], LONGEST_GRID_X},
        {"blocks along y", (double)launch->grid[1], LONGEST_GRID_YZ},
        {"blocks along z", (double)launch->grid[2], LONGEST_GRID_YZ},
        {"virtual threads", (double)launch->virtual_threads, target->gpu.virtual_threads},
        {"bytes of shared memory", (double)launch->shared_bytes, target->gpu.block_shared_bytes},
        {"bytes of local memory", (double)launch->local_bytes, target->gpu.thread_local_bytes},
    };
    for (int i = 0; i < COUNT(limits); i++) {
        if (limits[i].needed > limits[i].allowed)
            return failure("%s needs %.0f %s, and the limit is %.0f", launch->stage->name,
                           limits[i].needed, limits[i].what, limits[i].allowed);
    }
    return success();
}

Error verify_launches(const Program *program)
{
    for (int i = 0; i < program->launches.count; i++)
        TRY(verify_launch(&program->schedule->task->target, &program->launches.items[i]));
    return success();
}

/* Lowering would cut a longer loop into several vectors, but then neighbouring threads no longer
 * move neighbouring bytes, which is what the vector was for. */
static Error verify_vectors(const Schedule *schedule)
{
    for (int i = 0; i < schedule->stages.count; i++) {
        const Stage *stage = schedule->stages.items[i];
        for (int j = 0; stage->nest && j < stage->loops.count; j++) {
            const Loop *loop = stage->loops.items[j];
            double bytes = (double)loop->extent * type_info[stage->buffer->type].bytes;
            if (loop->mark == MARK_VECTORIZE && bytes > schedule->task->target.vector_bytes)
                return failure("%s needs %.0f bytes in a vector, and the limit is %d", stage->name,
                               bytes, schedule->task->target.vector_bytes);
        }
    }
    return success();
}

Error verify_gpu_code(Finishing *finishing)
{
    Program *program = NULL;
    finishing->rejection = lower_schedule(finishing->schedule, LOWER_TO_OFFSETS, &program);
    if (!finishing->rejection.failed)
        finishing->rejection = verify_launches(program);
    if (!finishing->rejection.failed)
        finishing->rejection = verify_vectors(finishing->schedule);
    return success();
}
