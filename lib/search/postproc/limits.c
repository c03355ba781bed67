/* The postprocessors that only reject. Building and running such a candidate would show the same,
 * but at the price of a timeout and with no explanation. */
#include "search/postproc/rules.h"

/* What data decides has no bound worth the name beyond this. */
enum { LONGEST_BOUND = 1 << 16 };

/* In nodes of the loop IR. LLVM takes about a second over this many. */
enum { LARGEST_CODE = 40000 };

static const double SPARE_SCRATCH = 256 << 20;
static const double SCRATCH_PER_TENSOR_BYTE = 8;

/* The same on every generation of GPU. */
enum { LONGEST_GRID_X = INT32_MAX, LONGEST_GRID_YZ = 65535, DEEPEST_BLOCK = 64 };

static bool is_unbounded(const Stage *stage, const Loop *loop)
{
    for (int i = stage->rank; i < stage->axis_count; i++) {
        if (stage->axes[i].loop == loop)
            return (stage->axes[i].extent->uses.traits & USES_MEMORY) &&
                   loop->extent > LONGEST_BOUND;
    }
    for (int i = 0; i < stage->relations.count; i++) {
        const Relation *split = &stage->relations.items[i];
        if (split->kind != FUSE &&
            loop == split->parts.items[split->kind == SPLIT_OUTER ? split->parts.count - 1 : 0])
            return is_unbounded(stage, split->whole);
    }
    return false;
}

/* A buffer needs no test: bounds inference never makes one larger than its tensor, and rfactor
 * refuses a loop whose extent comes from data. */
Error disallow_dynamic_loop(Finishing *finishing, const Stage *stage)
{
    for (int i = 0; i < stage->loops.count; i++) {
        const Loop *loop = stage->loops.items[i];
        if ((loop->mark == MARK_VECTORIZE || loop->mark == MARK_UNROLL) &&
            is_unbounded(stage, loop))
            finishing->rejection = failure(
                "loop %s of %s is %s, but its extent comes from data and has no constant bound",
                loop->name, stage->name, loop->mark == MARK_UNROLL ? "unrolled" : "vectorised");
    }
    return success();
}

static Error within(const char *subject, double needed, const char *unit, double allowed)
{
    return needed > allowed
               ? failure("%s needs %.0f %s, and the limit is %.0f", subject, needed, unit, allowed)
               : success();
}

static Error verify_size(const Program *program)
{
    const Task *task = program->schedule->task;
    double scratch = 0;
    double written = 0; /* nodes of the workload's own expressions */
    for (int i = 0; i < program->schedule->stages.count; i++) {
        const Stage *stage = program->schedule->stages.items[i];
        written += stage->body && stage->role != ROLE_CONST ? stage->body->size : 0;
        if ((stage->nest && stage->role == ROLE_LET) || (stage->earlier && stage->folding.slots))
            scratch += (double)stage->buffer->elements->constant *
                       type_info[stage->buffer->type].bytes *
                       (stage->place == PLACE_AT ? task->target.threads : 1);
    }
    double tensors = (double)workload_bytes(task->workload, NULL, true);
    TRY(within("scratch:", scratch, "bytes", SPARE_SCRATCH + (SCRATCH_PER_TENSOR_BYTE * tensors)));
    return within("code size:", (double)program_nodes(program), "operations",
                  LARGEST_CODE + (2 * written));
}

static bool is_tensorized(const Schedule *schedule)
{
    for (int i = 0; i < schedule->stages.count; i++) {
        const Nest *nest = schedule->stages.items[i]->nest;
        if (nest && nest->levels.count > 0 &&
            nest->levels.items[nest->levels.count - 1].kind == LOOP_DOT)
            return true;
    }
    return false;
}

Error check_limits(Finishing *finishing, const Stage *none)
{
    (void)none;
    Program *program = NULL;
    finishing->rejection = lower_schedule(
        finishing->schedule, is_tensorized(finishing->schedule) ? LOWER_TO_OFFSETS : LOWER_TO_LOOPS,
        &program);
    if (!finishing->rejection.failed)
        finishing->rejection = verify_size(program);
    return success();
}

/* The driver would refuse such a kernel too, but only on a machine with a card. */
Error verify_launches(const Program *program)
{
    const Target *target = &program->schedule->task->target;
    for (int i = 0; i < program->launches.count; i++) {
        const Launch *launch = &program->launches.items[i];
        const char *name = launch->stage->name;
        double threads =
            (double)launch->block[0] * (double)launch->block[1] * (double)launch->block[2];
        TRY(within(name, threads, "threads in a block", target->gpu.block_threads));
        TRY(within(name, (double)launch->block[2], "threads along z", DEEPEST_BLOCK));
        TRY(within(name, (double)launch->grid[0], "blocks along x", LONGEST_GRID_X));
        TRY(within(name, (double)launch->grid[1], "blocks along y", LONGEST_GRID_YZ));
        TRY(within(name, (double)launch->grid[2], "blocks along z", LONGEST_GRID_YZ));
        TRY(within(name, (double)launch->virtual_threads, "virtual threads",
                   target->gpu.virtual_threads));
        TRY(within(name, (double)launch->shared_bytes, "bytes of shared memory",
                   target->gpu.block_shared_bytes));
        TRY(within(name, (double)launch->local_bytes, "bytes of local memory",
                   target->gpu.thread_local_bytes));
    }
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
            if (loop->mark == MARK_VECTORIZE)
                TRY(within(stage->name, bytes, "bytes in a vector",
                           schedule->task->target.vector_bytes));
        }
    }
    return success();
}

Error verify_gpu_code(Finishing *finishing, const Stage *none)
{
    (void)none;
    Program *program = NULL;
    finishing->rejection = lower_schedule(finishing->schedule, LOWER_TO_OFFSETS, &program);
    if (!finishing->rejection.failed)
        finishing->rejection = verify_launches(program);
    if (!finishing->rejection.failed)
        finishing->rejection = verify_vectors(finishing->schedule);
    return success();
}
