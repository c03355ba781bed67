/* Steps that say how a loop runs. */
#include "base/text.h"
#include "schedule/intrinsics.h"
#include "schedule/step.h"

static Error mark_loop(const Step *step, int word, Mark mark, const char *detail)
{
    Loop *loop = NULL;
    TRY(step_loop(step, word, &loop));
    TRY(check_unmarked(loop));
    if (mark == MARK_PARALLEL && loop->reduces)
        return failure(
            "%s is a reduction loop, so threads would race on one element; rfactor it first",
            loop->name);
    const Stage *whole = step->stage->view.whole;
    for (int i = 0; whole && i < whole->rank && mark != MARK_UNROLL; i++) {
        if (loop == step->stage->axes[i].loop && i == whole->folding.axis)
            return failure("%s is a step of a recurrence, and steps must run in order", loop->name);
    }
    if (mark == MARK_TENSORIZE && !loop->reduces)
        return failure("%s is not a reduction loop", loop->name);
    for (int i = 0; i < step->stage->loops.count; i++) {
        const Loop *other = step->stage->loops.items[i];
        bool single = mark == MARK_VECTORIZE || mark == MARK_TENSORIZE ||
                      (mark == MARK_BIND && other->detail && same_text(other->detail, detail) &&
                       !same_text(detail, "vthread"));
        if (single && other->mark == mark)
            return failure("%s has only one such loop, and %s chose %s", step->stage->name,
                           other->marked_by, other->name);
    }
    loop->mark = mark;
    loop->detail = detail;
    loop->marked_by = step->schedule->step;
    return success();
}

Error step_mark(Step *step)
{
    for (int i = 0; i < step->words.count; i++)
        TRY(mark_loop(step, i, (Mark)step->variant, NULL));
    return success();
}

const char *const thread_names[] = {
    [BLOCK_X] = "blockIdx.x",     [BLOCK_Y] = "blockIdx.y",   [BLOCK_Z] = "blockIdx.z",
    [THREAD_X] = "threadIdx.x",   [THREAD_Y] = "threadIdx.y", [THREAD_Z] = "threadIdx.z",
    [THREAD_VIRTUAL] = "vthread",
};

Error step_bind(Step *step)
{
    const char *thread = step->words.items[1];
    Loop *loop = NULL;
    TRY(step_loop(step, 0, &loop));
    for (int i = 0; i < COUNT(thread_names); i++) {
        if (!same_text(thread_names[i], thread))
            continue;
        if (loop->reduces && thread[0] != 't')
            return failure("%s is a reduction loop, which only the threads of one block can share",
                           loop->name);
        TRY(mark_loop(step, 0, MARK_BIND, thread));
        loop->thread = (Thread)i;
        return success();
    }
    return failure(
        "unknown thread %s; there are blockIdx.x, .y, .z, threadIdx.x, .y, .z and vthread", thread);
}

Error step_tensorize(Step *step)
{
    const char *name = step->words.count > 1 ? step->words.items[1] : NULL;
    if (name)
        TRY(check_intrinsic(&step->schedule->task->target, name));
    if (step->stage->reducer != REDUCE_SUM)
        return failure("%s is not a sum", step->stage->name);
    return mark_loop(step, 0, MARK_TENSORIZE, name);
}

Error step_pragma(Step *step)
{
    int count = step->words.count;
    const char *name = step->words.items[count - 2];
    Loop *loop = NULL;
    if (count == 3)
        TRY(step_loop(step, 0, &loop));
    Stage *stage = step->stage;
    const struct {
        const char *name;
        int64_t *setting;
    } pragmas[] = {
        {"auto_unroll_max_step", loop ? &loop->unroll_limit : &stage->unroll_limit},
        {"auto_parallel", &stage->auto_parallel},
        {"auto_vectorize", &stage->auto_vectorize},
        {"auto_fetch", &stage->auto_fetch},
        {"auto_bind", &stage->auto_bind},
        {"resident_blocks", &stage->resident_blocks},
    };
    Text known = {.arena = step->schedule->ir->arena};
    for (int i = 0; i < COUNT(pragmas); i++) {
        if (same_text(name, pragmas[i].name))
            return step_number(step, count - 1, 0, pragmas[i].setting);
        text_add(&known, " %s", pragmas[i].name);
    }
    return failure("unknown pragma %s; there are:%s", name, text_string(&known));
}

Error step_decompose_reduction(Step *step)
{
    if (!step->stage->reducer)
        return failure("%s is not a reduction", step->stage->name);
    step->stage->decomposed = true;
    return success();
}
