/* Copies of the inputs that an output may overwrite before they are read. */
#include "base/integer.h"
#include "lower/passes.h"

/* In elements. Threads are not worth waking for less. */
enum { SMALLEST_SHARED_COPY = 1 << 15 };

Buffer *old_copy(Program *program, const Stage *input)
{
    Ir *ir = program->ir;
    for (int i = 0; i < program->old.count; i++) {
        if (program->old.items[i]->stage == input)
            return program->old.items[i];
    }
    Buffer *copy = new_buffer(ir, arena_format(ir->arena, "%s.old", input->name),
                              input->buffer->type, STORAGE_WORKER, 0);
    copy->stage = input->buffer->stage;
    copy->rank = input->rank;
    for (int i = 0; i < input->rank; i++)
        copy->shape[i] = index_constant(ir, input->axes[i].var->extent);
    PUSH(ir->arena, program->old, copy);
    return copy;
}

static const Stmt *named_loop(Ir *ir, LoopKind kind, const Var *var, const Value *guard,
                              const Stmt *body, const char *stage)
{
    body = var->extent > 0 ? stmt_if(ir, guard, body, NULL) : NULL;
    if (!body || var->extent == 1)
        return body;
    Stmt loop = *stmt_loop(ir, kind, var, body);
    loop.stage = stage;
    return stmt_make(ir, loop);
}

/* Its statements count as those of the stage `name`. */
static const Stmt *copy_input(const Program *program, Buffer *copy, const char *name)
{
    Ir *ir = program->ir;
    const Stage *input = copy->stage;
    int rank = input->rank;
    int64_t lanes = program->schedule->task->target.vector_bytes / type_info[copy->type].bytes;
    Var *lane = ir_variable(ir, "lane", rank > 0 ? lanes : 1, rank + 1);
    lane->is_lane = true;
    const Var *vars[MAX_RANK] = {0};
    const Index *indices[MAX_RANK];
    const Value *inside[MAX_RANK + 1] = {value_bool(ir, true)};
    int shared = -1;
    for (int i = 0; i < rank; i++) {
        int64_t unit = i == rank - 1 ? lanes : 1;
        const StageAxis *axis = &input->axes[i];
        vars[i] = ir_variable(ir, axis->var->name, ceil_divide(axis->var->extent, unit), i + 1);
        indices[i] = index_affine(ir, index_var(ir, vars[i]), unit, 0);
        inside[i] = value_at_most(ir, index_subtract(ir, indices[i], axis->extent), -1);
        if (i == rank - 1)
            indices[i] = index_add(ir, indices[i], index_var(ir, lane));
        inside[i + 1] = value_at_most(ir, index_subtract(ir, indices[i], axis->extent), -1);
        if (shared < 0 && vars[i]->extent >= 2 * (int64_t)program->schedule->task->target.threads &&
            copy->elements->constant >= SMALLEST_SHARED_COPY)
            shared = i;
    }
    const Stmt *stmt = stmt_store(ir, name, value_load(ir, copy, indices, rank),
                                  value_load(ir, input->buffer, indices, rank));
    stmt = named_loop(ir, LOOP_VECTOR, lane, inside[rank], stmt, name);
    for (int i = rank; i-- > 0;)
        stmt = named_loop(ir, i == shared ? LOOP_PARALLEL : LOOP_SERIAL, vars[i], inside[i], stmt,
                          name);
    return stmt;
}

Error add_old_copies(Program *program)
{
    Ir *ir = program->ir;
    const Stmt *copies = NULL;
    for (int i = 0; i < program->old.count && program->drive; i++) {
        TRY(set_dense_strides(ir, program->old.items[i]));
        copies =
            stmt_pair(ir, copies,
                      copy_input(program, program->old.items[i], stmt_last_stage(program->drive)));
    }
    program->drive = stmt_allocate_all(ir, &program->old, stmt_pair(ir, copies, program->drive));
    return success();
}
