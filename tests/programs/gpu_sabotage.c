/* Spoils a lowered GPU kernel, and writes the library that emulates it to spoilt.so.
 *
 *     gpu_sabotage FAULT CANDIDATE.json
 */
#include "artifact/link.h"
#include "base/file.h"
#include "base/text.h"
#include "lower/lower.h"
#include "record/record.h"

#include <stdio.h>

typedef struct {
    const Launch *launch;
    int barriers; /* met so far */
} Sabotage;

typedef const Stmt *Fault(Ir *ir, const Stmt *stmt, Sabotage *sabotage);

static const Stmt *keep(Ir *ir, const Stmt *stmt, Sabotage *sabotage)
{
    (void)ir;
    (void)sabotage;
    return stmt;
}

static const Stmt *drop_first_barrier(Ir *ir, const Stmt *stmt, Sabotage *sabotage)
{
    (void)ir;
    return stmt->kind == STMT_BARRIER && ++sabotage->barriers == 1 ? NULL : stmt;
}

static const Stmt *drop_second_barrier(Ir *ir, const Stmt *stmt, Sabotage *sabotage)
{
    (void)ir;
    return stmt->kind == STMT_BARRIER && ++sabotage->barriers == 2 ? NULL : stmt;
}

static const Stmt *apart_in_thread_zero(Ir *ir, const Stmt *stmt, const Sabotage *sabotage)
{
    const Index *thread = index_var(ir, sabotage->launch->thread_index[0]);
    return stmt_if(ir, value_test(ir, index_affine(ir, thread, 1, -1)), stmt, stmt);
}

static const Stmt *divide_barriers(Ir *ir, const Stmt *stmt, Sabotage *sabotage)
{
    return stmt->kind == STMT_BARRIER ? apart_in_thread_zero(ir, stmt, sabotage) : stmt;
}

static const Stmt *divide_shuffles(Ir *ir, const Stmt *stmt, Sabotage *sabotage)
{
    return stmt->kind == STMT_TOGETHER ? apart_in_thread_zero(ir, stmt, sabotage) : stmt;
}

static const Stmt *assume_alignment(Ir *ir, const Stmt *stmt, Sabotage *sabotage)
{
    (void)sabotage;
    Buffers buffers = stmt_buffers(ir->arena, stmt);
    for (int i = 0; i < buffers.count; i++) {
        if (buffers.items[i]->skew)
            stmt = stmt_substitute(ir, stmt, buffers.items[i]->skew, index_constant(ir, 0));
    }
    return stmt;
}

static const Stmt *move_stores(Ir *ir, const Stmt *stmt, Storage storage, int64_t scale,
                               int64_t offset)
{
    if (stmt->kind != STMT_STORE || stmt->target->buffer->storage != storage)
        return stmt;
    const Index *place = index_affine(ir, stmt->target->indices[0], scale, offset);
    return stmt_store(ir, stmt->stage, value_load(ir, stmt->target->buffer, &place, 1),
                      stmt->value);
}

static const Stmt *overrun_shared(Ir *ir, const Stmt *stmt, Sabotage *sabotage)
{
    (void)sabotage;
    return move_stores(ir, stmt, STORAGE_BLOCK, 1, 4);
}

static const Stmt *share_an_element(Ir *ir, const Stmt *stmt, Sabotage *sabotage)
{
    (void)sabotage;
    return move_stores(ir, stmt, STORAGE_ARGUMENT, 0, 0);
}

static const Stmt *skip_fetch(Ir *ir, const Stmt *stmt, Sabotage *sabotage)
{
    (void)ir;
    (void)sabotage;
    return stmt->kind == STMT_STORE && stmt->target->buffer->storage == STORAGE_BLOCK ? NULL : stmt;
}

static const Value *spoil_index(const Rewrite *rewrite, const Value *value)
{
    bool is_index = value->kind == VALUE_LOAD && value->type == TYPE_I32;
    return is_index ? value_integer(rewrite->ir, TYPE_I32, -1) : NULL;
}

static const Stmt *read_stray_index(Ir *ir, const Stmt *stmt, Sabotage *sabotage)
{
    (void)sabotage;
    return rewrite_stmt(&(Rewrite){.ir = ir, .replace = spoil_index}, stmt);
}

static const struct {
    const char *name;
    Fault *apply;
} faults[] = {
    {"none", keep},
    {"first-barrier", drop_first_barrier},
    {"second-barrier", drop_second_barrier},
    {"divergent-barrier", divide_barriers},
    {"divergent-shuffle", divide_shuffles},
    {"misaligned", assume_alignment},
    {"shared-overrun", overrun_shared},
    {"global-race", share_an_element},
    {"no-fetch", skip_fetch},
    {"stray-index", read_stray_index},
};

typedef struct {
    Fault *fault;
    Sabotage sabotage;
} Spoiling;

static const Stmt *spoil(Ir *ir, const Stmt *stmt, const Facts *facts, void *context)
{
    Spoiling *spoiling = context;
    stmt = map_children(ir, stmt, facts, spoil, context);
    return stmt ? spoiling->fault(ir, stmt, &spoiling->sabotage) : NULL;
}

static Error build_spoilt(Arena *arena, const json_t *record, Fault *fault)
{
    const Task *task = NULL;
    Strings steps = {0};
    Program *program = NULL;
    TRY(task_from_record(record, &task));
    TRY(record_steps(arena, record, &steps));
    TRY(lower_steps(arena, task, &steps, &program));
    Launch *launch = &program->launches.items[0];
    launch->body = spoil(program->ir, launch->body, NULL, &(Spoiling){fault, {launch, 0}});
    Code object;
    TRY(compile_program(arena, task, program, "kernel", CODE_EMULATION, &object));
    return link_shared(arena, object, NULL, "./spoilt.so");
}

int main(int argc, char **argv)
{
    json_t *record = argc == 3 ? json_load_file(argv[2], 0, NULL) : NULL;
    Arena arena = {0};
    Error error = failure("usage: gpu_sabotage FAULT CANDIDATE.json");
    for (int i = 0; record && i < COUNT(faults); i++) {
        if (same_text(faults[i].name, argv[1]))
            error = build_spoilt(&arena, record, faults[i].apply);
    }
    if (error.failed)
        fprintf(stderr, "%s\n", error.message);
    arena_free(&arena);
    json_decref(record);
    return error.failed;
}
