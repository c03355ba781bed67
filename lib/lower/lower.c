#include "lower/passes.h"
#include "schedule/step.h"

typedef struct {
    Error (*apply)(Program *program);
    Lowering goal; /* the first that needs it */
} Pass;

static const Pass passes[] = {
    {shape_buffers, LOWER_TO_LOOPS},
    {build_loop_nests, LOWER_TO_LOOPS},
    {flatten_storage, LOWER_TO_OFFSETS},
    {tensorize_loops, LOWER_TO_OFFSETS}, /* strides show only once storage is flat */
    {unroll_loops, LOWER_TO_UNROLLED},
    {specialise_tiles, LOWER_FULLY}, /* unrolling leaves conditions on outer loops alone */
    {tighten_loops, LOWER_FULLY},
    {form_phases, LOWER_FULLY},
    {place_buffers, LOWER_FULLY}, /* phases decide what is shared */
};

void map_program(Program *program, StmtMap *map, void *context)
{
    program->prepare = map(program->ir, program->prepare, NULL, context);
    program->drive = map(program->ir, program->drive, NULL, context);
}

Error lower_schedule(const Schedule *schedule, Lowering goal, Program **program)
{
    *program = NEW(schedule->ir->arena, Program);
    **program = (Program){.ir = schedule->ir, .schedule = schedule, .workers = 1};
    for (const Pass *pass = passes; pass < passes + COUNT(passes) && pass->goal <= goal; pass++)
        TRY(pass->apply(*program));
    return success();
}

Error lower_steps(Arena *arena, const Task *task, const Strings *steps, Program **program)
{
    Schedule *schedule = NULL;
    TRY(schedule_replay(arena, task, steps, &schedule));
    return lower_schedule(schedule, LOWER_FULLY, program);
}
