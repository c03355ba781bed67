/* The exported functions of a kernel for a CPU. The compiler gives each the signature that the
 * workload asks for, and passes the sizes and tensors on in a frame. */
#include "runtime/plan.h"

#include "runtime/cpu_check.h"

GENERATED CompiledKernel kernel;
GENERATED int64_t room_bytes; /* after the scratch, for the rows of a network's state */

/* A block that fills a huge page asks for those, to spare the TLB. Clearing it also maps its pages,
 * so that the first call does not wait for them. The room after it takes no memory until it is
 * written. */
static void *new_block(size_t bytes, size_t room)
{
    enum { HUGE_PAGE = 2 << 20 };
    size_t alignment = bytes >= HUGE_PAGE ? HUGE_PAGE : BLOCK_ALIGNMENT;
    size_t whole = bytes > 0 ? (bytes + alignment - 1) & -alignment : alignment;
    void *block = aligned_alloc(alignment, whole + ((room + alignment - 1) & -alignment));
    if (!block)
        return NULL;
    if (alignment == HUGE_PAGE)
        madvise(block, whole, MADV_HUGEPAGE);
    return memset(block, 0, whole);
}

static RunPlan *new_plan(void *constants)
{
    RunPlan *plan = malloc(sizeof *plan);
    void *scratch = plan ? new_block((size_t)kernel.scratch_bytes, (size_t)room_bytes) : NULL;
    if (!scratch) {
        free(plan);
        return NULL;
    }
    *plan = (RunPlan){constants, scratch, .origin = plan, .count = 1};
    return plan;
}

static void lend_memory(const RunPlan *plan, FrameSlot *frame)
{
    frame[FRAME_CONSTANTS].pointer = plan->constants;
    frame[FRAME_SCRATCH].pointer = plan->scratch;
    frame[FRAME_STATUS].status = STATUS_OK;
}

int is_supported(void)
{
    return cpu_meets(&kernel.needs);
}

RunPlan *plan_for(void *constants, void (*release)(void *constants))
{
    RunPlan *plan = constants ? new_plan(constants) : NULL;
    if (plan)
        plan->release = release;
    else if (constants)
        release(constants);
    return plan;
}

/* For a candidate, since `kiln run` has checked the CPU, and the check is slow to compile. */
RunPlan *create_unchecked(FrameSlot *frame)
{
    RunPlan *plan = plan_for(new_block((size_t)kernel.constant_bytes, 0), free);
    if (plan) {
        lend_memory(plan, frame);
        kernel.prepare(frame);
    }
    return plan;
}

RunPlan *create_plan(FrameSlot *frame)
{
    return is_supported() ? create_unchecked(frame) : NULL;
}

/* For a candidate, so that `kiln run` can evict them from the caches. */
void *find_constants(const RunPlan *plan, int64_t *bytes)
{
    *bytes = kernel.constant_bytes;
    return plan->constants;
}

RunPlan *clone_plan(const RunPlan *model)
{
    RunPlan *plan = model ? new_plan(model->constants) : NULL;
    if (!plan)
        return NULL;
    plan->origin = model->origin;
    __atomic_fetch_add(&plan->origin->count, 1, __ATOMIC_RELAXED);
    return plan;
}

void destroy_plan(RunPlan *plan)
{
    if (!plan)
        return;
    RunPlan *origin = plan->origin;
    free(plan->scratch);
    if (plan != origin)
        free(plan);
    if (__atomic_fetch_sub(&origin->count, 1, __ATOMIC_ACQ_REL) == 1) {
        origin->release(origin->constants);
        free(origin);
    }
}

/* A team of one never waits, which matters here: inside the caller's OpenMP region, a barrier would
 * belong to the caller's own team. */
int run_on_pool(const RunPlan *plan, ParallelFor *parallel_for, void *context, FrameSlot *frame)
{
    lend_memory(plan, frame);
    kernel.drive(frame, &(Team){.threads = 1, .parallel_for = parallel_for, .context = context});
    return frame[FRAME_STATUS].status;
}

int run_alone(const RunPlan *plan, FrameSlot *frame)
{
    return run_on_pool(plan, NULL, NULL, frame);
}

/* The end of the region waits for the last phase. */
static void join_team(void *frame)
{
    kernel.drive(frame,
                 &(Team){omp_get_thread_num(), omp_get_num_threads(), .barrier = GOMP_barrier});
}

static unsigned team_size(void)
{
    int allowed = omp_get_max_threads();
    return (unsigned)(allowed < kernel.threads ? allowed : kernel.threads);
}

/* For a candidate, which a fresh child of `kiln run` loads, and neither forks nor unloads. */
int run_unguarded(const RunPlan *plan, FrameSlot *frame)
{
    lend_memory(plan, frame);
    GOMP_parallel(join_team, frame, team_size(), 0);
    return frame[FRAME_STATUS].status;
}

int run_guarded(const RunPlan *plan, FrameSlot *frame)
{
    lend_memory(plan, frame);
    guarded_parallel(join_team, frame, team_size());
    return frame[FRAME_STATUS].status;
}
