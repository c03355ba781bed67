/* malformed FAULT: makes the statement with that fault, and prints what the verifier says of it.
 * malformed: lowers each task on stdin after planting an unbound variable in its last stage. */
#include "ir/verify.h"
#include "lower/lower.h"
#include "record/stream.h"
#include "schedule/step.h"

#include <stdio.h>

static Error verify_fault(Ir *ir, const char *name)
{
    const Index *zero = index_constant(ir, 0);
    const Index *four = index_constant(ir, 4);
    Buffer given = {"X", TYPE_F32, STORAGE_ARGUMENT, .rank = 2, .elements = four};
    Buffer own = {"T", TYPE_F32, STORAGE_REGISTERS, .rank = 1, .elements = four};
    const Var *var = ir_variable(ir, "i", 4, 1);
    Var *thread = ir_variable(ir, "t", 4, 0);
    thread->threads = USES_THREAD_X;
    const Index *counter = index_var(ir, var);
    const Value *place = value_load(ir, &given, (const Index *[]){zero, counter}, 2);
    const Value *real = value_real(ir, TYPE_F32, 2);
    const Value *integer = value_integer(ir, TYPE_I32, 2);
    const Stmt *store = stmt_store(ir, "X", place, real);
    const Stmt *loop = stmt_loop(ir, LOOP_SERIAL, var, store);
    const Stmt *fill = stmt_loop(ir, LOOP_SERIAL, var,
                                 stmt_store(ir, "T", value_load(ir, &own, &counter, 1), real));
    const Stmt *phase = stmt_make(ir, (Stmt){STMT_PHASE, .body = loop, .stage = "X"});
    const Value *some_threads = value_test(ir, index_affine(ir, index_var(ir, thread), -1, 1));
    const struct {
        const char *name;
        const Stmt *stmt;
        uint32_t forms;
    } faults[] = {
        {"none", stmt_pair(ir, loop, stmt_allocate(ir, &own, fill)), FORM_UNROLLED},
        {"unbound", stmt_pair(ir, loop, store), 0},
        {"rebound", stmt_loop(ir, LOOP_SERIAL, var, loop), 0},
        {"operands", stmt_if(ir, value_apply(ir, OP_LT, real, integer), loop, NULL), 0},
        {"stored", stmt_store(ir, "X", place, integer), 0},
        {"condition", stmt_if(ir, real, loop, NULL), 0},
        {"unallocated", stmt_pair(ir, stmt_allocate(ir, &own, fill), fill), 0},
        {"rank", stmt_store(ir, "X", value_load(ir, &given, &zero, 1), real), 0},
        {"not-flat", loop, FORM_FLAT},
        {"dot", stmt_loop(ir, LOOP_DOT, var, store), FORM_NO_DOT_LOOPS},
        {"virtual", stmt_loop(ir, LOOP_VIRTUAL, var, store), FORM_NO_VIRTUAL_LOOPS},
        {"unrolled", stmt_loop(ir, LOOP_UNROLLED, var, store), FORM_UNROLLED},
        {"divergent", stmt_if(ir, some_threads, stmt_barrier(ir), NULL), FORM_CONVERGENT},
        {"vector", stmt_loop(ir, LOOP_VECTOR, var, store), FORM_VECTORS_MOVE},
        {"lanes", stmt_loop(ir, LOOP_VECTOR, var, stmt_allocate(ir, &own, store)),
         FORM_LANES_APART},
        {"no-phase", stmt_pair(ir, phase, loop), FORM_PHASED},
        {"two-phases", stmt_make(ir, (Stmt){STMT_PHASE, .body = phase}), FORM_PHASED},
        {"registers", stmt_allocate(ir, &own, fill), FORM_PLACED},
    };
    Environment outside = {0};
    PUSH(ir->arena, outside.variables, thread);
    for (int i = 0; i < COUNT(faults); i++) {
        if (same_text(faults[i].name, name))
            return verify_stmt(ir->arena, faults[i].stmt, &outside, faults[i].forms);
    }
    return failure("unknown fault %s", name);
}

static Error lower_with_stray_variable(Arena *arena, json_t *record, void *unused)
{
    (void)unused;
    const Task *task = NULL;
    Schedule *schedule = NULL;
    Program *program = NULL;
    TRY(task_from_record(record, &task));
    TRY(schedule_replay(arena, task, &(Strings){0}, &schedule));
    Nest *nest = schedule->stages.items[schedule->stages.count - 1]->nest;
    nest->element[0] = index_var(schedule->ir, ir_variable(schedule->ir, "stray", 2, 1));
    return lower_schedule(schedule, LOWER_FULLY, &program);
}

int main(int argc, char **argv)
{
    const Command command = {.name = "malformed"};
    Arena arena = {0};
    Error error = argc > 1 ? verify_fault(&(Ir){.arena = &arena}, argv[1])
                           : read_records(&command, &(Stream){0}, lower_with_stray_variable, NULL);
    arena_free(&arena);
    if (error.failed)
        puts(error.message);
    return error.failed;
}
