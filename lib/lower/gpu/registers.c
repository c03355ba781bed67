/* A thread's buffer stays in registers only if every index is a constant; otherwise it lies in
 * memory as slow as any other. So the loops that index a small one unroll without being asked. */
#include "lower/gpu/passes.h"

enum { MOST_BYTES_IN_REGISTERS = 1024, LARGEST_UNASKED = 8000 /* nodes in a launch */ };

typedef struct {
    const Buffer *buffer;
    const Var *var; /* NULL for any but a lane */
    bool found;
} Search;

static void note_use(const Value *value, void *context)
{
    Search *search = context;
    if (value->kind != VALUE_LOAD || value->buffer != search->buffer)
        return;
    const Index *offset = value->indices[0];
    if (search->var)
        search->found |= index_uses(offset, search->var);
    for (int i = 0; i < offset->count && !search->var; i++)
        search->found |= !offset->parts[i].term->var || !offset->parts[i].term->var->is_lane;
}

static bool is_indexed_by(const Stmt *stmt, const Buffer *buffer, const Var *var)
{
    Search search = {buffer, var, false};
    visit_stmt_values(stmt, note_use, &search);
    return search.found;
}

static const Stmt *unroll_indices(Ir *ir, const Stmt *stmt, const Facts *facts, void *buffer)
{
    if (!stmt || !stmt->has_loop)
        return stmt;
    Stmt draft = *stmt;
    if (stmt->kind == STMT_LOOP && stmt->loop == LOOP_SERIAL &&
        is_indexed_by(stmt, buffer, stmt->var))
        draft.loop = LOOP_UNROLLED;
    return map_children(ir, &draft, facts, unroll_indices, buffer);
}

static bool is_small_and_own(const Buffer *buffer)
{
    return buffer->storage == STORAGE_THREAD && buffer_size(buffer) <= MOST_BYTES_IN_REGISTERS;
}

static const Stmt *unroll_launch(Ir *ir, const Stmt *stmt, const Facts *facts, void *context)
{
    if (!stmt || stmt->kind != STMT_PHASE)
        return map_children(ir, stmt, facts, unroll_launch, context);
    Buffers buffers = stmt_buffers(ir->arena, stmt);
    for (int i = 0; i < buffers.count; i++) {
        if (!is_small_and_own(buffers.items[i]))
            continue;
        const Stmt *unrolled = unroll_indices(ir, stmt, facts, buffers.items[i]);
        if (unrolled->size <= LARGEST_UNASKED || unrolled->size <= stmt->size + (stmt->size / 4))
            stmt = unrolled;
    }
    return stmt;
}

Error unroll_for_registers(Program *program)
{
    program->drive = unroll_launch(program->ir, program->drive, NULL, NULL);
    return success();
}

bool stays_in_registers(const Stmt *allocation)
{
    return is_small_and_own(allocation->buffer) &&
           !is_indexed_by(allocation->body, allocation->buffer, NULL);
}
