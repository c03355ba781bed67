/* The postprocessors that only reject. Building and running such a candidate would show the same,
 * but at the price of a timeout and with no explanation. */
#include "search/postproc/rules.h"

/* What data decides has no bound worth the name beyond this. */
enum { LONGEST_BOUND = 1 << 16 };

/* In nodes of the loop IR. LLVM takes about a second over this many. */
enum { LARGEST_CODE = 40000 };

static const double SPARE_SCRATCH = 256 << 20;
static const double SCRATCH_PER_TENSOR_BYTE = 8;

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
Error disallow_dynamic_loop(Finishing *finishing)
{
    for (int i = 0; i < finishing->schedule->stages.count; i++) {
        const Stage *stage = finishing->schedule->stages.items[i];
        for (int j = 0; stage->nest && j < stage->loops.count; j++) {
            const Loop *loop = stage->loops.items[j];
            if ((loop->mark == MARK_VECTORIZE || loop->mark == MARK_UNROLL) &&
                is_unbounded(stage, loop))
                finishing->rejection = failure(
                    "loop %s of %s is %s, but its extent comes from data and has no constant bound",
                    loop->name, stage->name, loop->mark == MARK_UNROLL ? "unrolled" : "vectorised");
        }
    }
    return success();
}

typedef struct {
    double needed, allowed;
} Demand;

static Demand code_size(const Program *program)
{
    int64_t size = (program->prepare ? program->prepare->size : 0) +
                   (program->drive ? program->drive->size : 0);
    double written = 0;
    for (int i = 0; i < program->schedule->stages.count; i++) {
        const Stage *stage = program->schedule->stages.items[i];
        written += stage->body && stage->role != ROLE_CONST ? stage->body->size : 0;
    }
    return (Demand){(double)size, LARGEST_CODE + (2 * written)};
}

static Demand scratch_bytes(const Program *program)
{
    const Task *task = program->schedule->task;
    double tensors = (double)workload_bytes(task->workload, NULL, true);
    Demand demand = {0, SPARE_SCRATCH + (SCRATCH_PER_TENSOR_BYTE * tensors)};
    for (int i = 0; i < program->schedule->stages.count; i++) {
        const Stage *stage = program->schedule->stages.items[i];
        if (stage->nest && stage->role == ROLE_LET)
            demand.needed += (double)stage->buffer->elements->constant *
                             type_info[stage->buffer->type].bytes *
                             (stage->place == PLACE_AT ? task->target.threads : 1);
    }
    return demand;
}

static const struct {
    const char *name, *unit;
    Demand (*demand)(const Program *program);
} limits[] = {
    {"scratch", "bytes", scratch_bytes},
    {"code size", "operations", code_size},
};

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

Error check_limits(Finishing *finishing)
{
    Program *program = NULL;
    finishing->rejection = lower_schedule(
        finishing->schedule, is_tensorized(finishing->schedule) ? LOWER_TO_OFFSETS : LOWER_TO_LOOPS,
        &program);
    for (int i = 0; i < COUNT(limits) && !finishing->rejection.failed; i++) {
        Demand demand = limits[i].demand(program);
        if (demand.needed > demand.allowed)
            finishing->rejection =
                failure("%s: needs %.0f %s, and the limit is %.0f", limits[i].name, demand.needed,
                        limits[i].unit, demand.allowed);
    }
    return success();
}
