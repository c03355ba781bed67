/* The postprocessors that improve reductions. */
#include "schedule/bounds.h"
#include "schedule/intrinsics.h"
#include "schedule/step.h"
#include "search/postproc/rules.h"

Error rewrite_reduction_block(Finishing *finishing, const Stage *stage)
{
    bool gains = stage->reducer && !stage->decomposed && tests_first_step_often(stage->nest);
    return gains ? add_step(finishing, "decompose_reduction %s", stage->name) : success();
}

/* A constant with no layout yet, that `stage` reads at plain indices; or NULL. */
static const Stage *constant_to_lay_out(const Schedule *schedule, const Stage *stage)
{
    for (int i = 0;
         stage->nest && stage->reducer && !stage->nest->in_create && i < stage->nest->loads.count;
         i++) {
        const Value *load = stage->nest->loads.items[i];
        const Stage *source = load->buffer->stage;
        if (source->role == ROLE_CONST && source->rank > 1 && !source->layout_chosen &&
            !(load->uses.traits & USES_OPAQUE) &&
            !stage_reads(schedule->ir->arena, stage, NULL, source))
            return source;
    }
    return NULL;
}

Error rewrite_layout(Finishing *finishing, const Stage *stage)
{
    for (const Stage *constant = constant_to_lay_out(finishing->schedule, stage); constant;
         constant = constant_to_lay_out(finishing->schedule, stage))
        TRY(add_step(finishing, "rewrite_layout %s %s", constant->name, finishing->layout));
    return success();
}

/* The innermost reduction loop, if an intrinsic of the target has its length and operands. */
static const Loop *group_loop(const Schedule *schedule, const Stage *stage)
{
    if (stage->reducer != REDUCE_SUM || stage_has_mark(stage, MARK_TENSORIZE) ||
        !stage_has_mark(stage, MARK_VECTORIZE))
        return NULL;
    const Loop *group = NULL;
    for (int i = 0; i < stage->loops.count; i++)
        group = stage->loops.items[i]->reduces ? stage->loops.items[i] : group;
    Dot dot = {0};
    bool suits = group && !group->mark &&
                 best_intrinsic(schedule->ir, &schedule->task->target, stage->nest->body,
                                group->extent, &dot);
    return suits ? group : NULL;
}

/* Only lowering shows whether the operands are contiguous, so this works on a copy. */
Error rewrite_tensorize(Finishing *finishing, const Stage *stage)
{
    const Schedule *schedule = finishing->schedule;
    const Loop *group = group_loop(schedule, stage);
    Finishing trial = *finishing;
    Program *program = NULL;
    if (!group ||
        schedule_replay(schedule->ir->arena, schedule->task, &schedule->steps, &trial.schedule)
            .failed)
        return success();
    stage = trial.schedule->stages.items[stage_position(schedule, stage)];
    if (!add_step(&trial, "tensorize %s %s", stage->name, group->name).failed &&
        !rewrite_layout(&trial, stage).failed &&
        !lower_schedule(trial.schedule, LOWER_TO_OFFSETS, &program).failed)
        finishing->schedule = trial.schedule;
    return success();
}
