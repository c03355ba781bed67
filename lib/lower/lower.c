/* The order of the passes. passes.h and gpu/passes.h have their contracts. */
#include "ir/print.h"
#include "ir/verify.h"
#include "lower/gpu/passes.h"
#include "schedule/step.h"

#include <stdio.h>
#include <stdlib.h>

enum { ON_CPU = 1, ON_GPU = 2, ON_BOTH = ON_CPU | ON_GPU };

typedef struct {
    const char *name;
    Error (*apply)(Program *program);
    int targets;
    Lowering goal;   /* the first that needs it */
    uint32_t leaves; /* the Forms that hold from here on */
} Pass;

#define NAMED(function) #function, function

static const Pass passes[] = {
    {NAMED(shape_buffers), ON_BOTH, LOWER_TO_LOOPS, 0},
    {NAMED(build_loop_nests), ON_BOTH, LOWER_TO_LOOPS, 0},
    /* Before anything draws facts from the guards. */
    {NAMED(lift_barriers), ON_GPU, LOWER_TO_LOOPS, FORM_CONVERGENT},
    {NAMED(interleave_virtual_threads), ON_GPU, LOWER_TO_OFFSETS, FORM_NO_VIRTUAL_LOOPS},
    {NAMED(flatten_storage), ON_BOTH, LOWER_TO_OFFSETS, FORM_FLAT},
    {NAMED(tensorize_loops), ON_CPU, LOWER_TO_OFFSETS, FORM_NO_DOT_LOOPS | FORM_LANES_APART},
    {NAMED(place_on_chip), ON_GPU, LOWER_TO_OFFSETS, 0},
    {NAMED(check_constants_once), ON_CPU, LOWER_FULLY, 0},
    {NAMED(unroll_for_registers), ON_GPU, LOWER_FULLY, 0},
    {NAMED(unroll_loops), ON_BOTH, LOWER_FULLY, FORM_UNROLLED},
    {NAMED(keep_live_steps), ON_CPU, LOWER_FULLY, 0},
    {NAMED(form_vector_moves), ON_GPU, LOWER_FULLY, FORM_VECTORS_MOVE},
    {NAMED(cut_borders), ON_CPU, LOWER_FULLY, 0},
    {NAMED(specialise_tiles), ON_BOTH, LOWER_FULLY, 0},
    {NAMED(tighten_loops), ON_BOTH, LOWER_FULLY, 0},
    {NAMED(subtract_dot_excess), ON_CPU, LOWER_FULLY, 0},
    {NAMED(join_channels), ON_CPU, LOWER_FULLY, 0},
    {NAMED(form_phases), ON_CPU, LOWER_FULLY, FORM_PHASED},
    {NAMED(place_buffers), ON_BOTH, LOWER_FULLY, FORM_PLACED},
    {NAMED(add_constant_copies), ON_GPU, LOWER_FULLY, 0},
};

Error map_program(Program *program, StmtMap *map, void *context)
{
    program->prepare = map(program->ir, program->prepare, NULL, context);
    program->drive = map(program->ir, program->drive, NULL, context);
    return program->failure;
}

/* What a kernel is handed: the sizes, and on a GPU its buffers' skews and the stages at root. */
static Environment given_to_kernel(const Schedule *schedule)
{
    Arena *arena = schedule->ir->arena;
    Environment given = {0};
    for (int i = 0; i < schedule->givens.count; i++)
        PUSH(arena, given.variables, schedule->givens.items[i]);
    for (int i = 0; i < schedule->stages.count && schedule_is_for_gpu(schedule); i++) {
        const Stage *stage = schedule->stages.items[i];
        PUSH(arena, given.variables, stage->buffer->skew);
        if (stage->place == PLACE_ROOT)
            PUSH(arena, given.buffers, stage->buffer);
    }
    return given;
}

static Error verify_program(Program *program, uint32_t forms)
{
    Arena *arena = program->ir->arena;
    if (!schedule_is_for_gpu(program->schedule)) {
        Environment given = given_to_kernel(program->schedule);
        /* One thread runs `create`, so it has no phases. */
        TRY(verify_stmt(arena, program->prepare, &given, forms & ~(uint32_t)FORM_PHASED));
        return verify_stmt(arena, program->drive, &given, forms);
    }
    set_launch_bodies(program);
    for (int i = 0; i < program->launches.count; i++) {
        const Launch *launch = &program->launches.items[i];
        Environment given = given_to_kernel(program->schedule);
        for (int axis = 0; axis < GRID_AXES; axis++) {
            PUSH(arena, given.variables, launch->block_index[axis]);
            PUSH(arena, given.variables, launch->thread_index[axis]);
        }
        TRY(verify_stmt(arena, launch->body, &given, forms));
    }
    return success();
}

/* This is an assertion, and no error: callers take an error for an invalid schedule and draw
 * another, which would hide the fault from the very tests that ask for it to be found. */
static void assert_well_formed(Program *program, const Pass *pass, uint32_t forms)
{
    Error error = verify_program(program, forms);
    if (!error.failed)
        return;
    fprintf(stderr, "kiln: %s: malformed program after %s: %s\n", program->schedule->task->name,
            pass->name, error.message);
    abort();
}

static bool runs(const Pass *pass, const Schedule *schedule)
{
    return pass->targets & (schedule_is_for_gpu(schedule) ? ON_GPU : ON_CPU);
}

/* Runs those of the first `count` passes that are for the target. */
static Error run_passes(const Schedule *schedule, int count, Program **program)
{
    *program = NEW(schedule->ir->arena, Program);
    **program = (Program){.ir = schedule->ir, .schedule = schedule, .workers = 1};
    const char *verifies = getenv("KILN_VERIFY");
    uint32_t forms = 0;
    for (const Pass *pass = passes; pass < passes + count; pass++) {
        if (!runs(pass, schedule))
            continue;
        TRY(pass->apply(*program));
        forms |= pass->leaves;
        if (verifies && *verifies)
            assert_well_formed(*program, pass, forms);
    }
    if (schedule_is_for_gpu(schedule))
        set_launch_bodies(*program);
    return success();
}

Error lower_schedule(const Schedule *schedule, Lowering goal, Program **program)
{
    int count = 0;
    while (count < COUNT(passes) && passes[count].goal <= goal)
        count++;
    return run_passes(schedule, count, program);
}

Error lower_through_pass(const Schedule *schedule, const char *name, Program **program)
{
    Text known = {.arena = schedule->ir->arena};
    const char *fault = "there is no pass";
    for (int i = 0; i < COUNT(passes); i++) {
        bool named = same_text(passes[i].name, name);
        if (named && runs(&passes[i], schedule))
            return run_passes(schedule, i + 1, program);
        if (named)
            fault = "this target does not run the pass";
        if (runs(&passes[i], schedule))
            text_add(&known, " %s", passes[i].name);
    }
    return failure("%s %s; a %s's passes are:%s", fault, name,
                   schedule_is_for_gpu(schedule) ? "GPU" : "CPU", text_string(&known));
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
