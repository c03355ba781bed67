#include "ir/print.h"
#include "lower/gpu/passes.h"
#include "schedule/step.h"

typedef struct {
    Error (*apply)(Program *program);
    Lowering goal; /* the first that needs it */
} Pass;

static const Pass cpu_passes[] = {
    {shape_buffers, LOWER_TO_LOOPS},
    {build_loop_nests, LOWER_TO_LOOPS},
    {flatten_storage, LOWER_TO_OFFSETS},
    {tensorize_loops, LOWER_TO_OFFSETS}, /* strides show only once storage is flat */
    {unroll_loops, LOWER_TO_UNROLLED},
    {keep_live_steps, LOWER_FULLY},
    {specialise_tiles, LOWER_FULLY}, /* unrolling leaves conditions on outer loops alone */
    {tighten_loops, LOWER_FULLY},
    {form_phases, LOWER_FULLY},
    {place_buffers, LOWER_FULLY}, /* phases decide what is shared */
    {0},
};

static const Pass gpu_passes[] = {
    {shape_buffers, LOWER_TO_LOOPS},
    {build_launches, LOWER_TO_LOOPS},
    {lift_barriers, LOWER_TO_LOOPS}, /* before anything draws facts from the guards */
    {interleave_virtual_threads, LOWER_TO_OFFSETS},
    {flatten_storage, LOWER_TO_OFFSETS},
    {place_on_chip, LOWER_TO_OFFSETS},
    {unroll_for_registers, LOWER_TO_UNROLLED},
    {unroll_loops, LOWER_TO_UNROLLED},
    {form_vector_moves, LOWER_FULLY}, /* unrolling shows which addresses are aligned */
    {add_usual_variants, LOWER_FULLY},
    {tighten_loops, LOWER_FULLY},
    {place_buffers, LOWER_FULLY},
    {add_constant_copies, LOWER_FULLY}, /* of those that placing found a use for */
    {0},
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
    bool on_gpu = schedule_is_for_gpu(schedule);
    for (const Pass *pass = on_gpu ? gpu_passes : cpu_passes; pass->apply && pass->goal <= goal;
         pass++)
        TRY(pass->apply(*program));
    if (on_gpu)
        set_launch_bodies(*program);
    return success();
}

Error lower_steps(Arena *arena, const Task *task, const Strings *steps, Program **program)
{
    Schedule *schedule = NULL;
    TRY(schedule_replay(arena, task, steps, &schedule));
    return lower_schedule(schedule, LOWER_FULLY, program);
}

void print_program(Text *text, const Program *program)
{
    if (schedule_is_for_gpu(program->schedule)) {
        print_launches(text, &program->launches);
        return;
    }
    if (program->prepare) {
        text_add(text, "create:\n");
        print_stmt(text, program->prepare, 1);
    }
    text_add(text, "run:\n");
    print_stmt(text, program->drive, 1);
}
