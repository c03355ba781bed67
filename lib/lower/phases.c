/* Every thread runs the loops and branches that enclose a parallel loop; all else is in a phase. */
#include "base/integer.h"
#include "lower/passes.h"

static void note_stage(const Stmt *stmt, void *name)
{
    if (stmt->kind == STMT_STORE)
        *(const char **)name = stmt->stage;
}

static const Stmt *make_phase(Ir *ir, const Stmt *body, int workers)
{
    const char *stage = NULL;
    visit_stmt(body, note_stage, (void *)&stage);
    return stmt_make(ir, (Stmt){STMT_PHASE, .body = body, .workers = workers, .stage = stage});
}

/* Between phases, another thread may already be writing what such a condition would read. */
static bool reads_memory(const Stmt *stmt)
{
    uint32_t traits = stmt->kind == STMT_IF ? stmt->condition->uses.traits : 0;
    if (stmt->kind == STMT_LOOP)
        traits = stmt->start->uses.traits | stmt->end->uses.traits;
    return traits & (USES_MEMORY | USES_CHECK);
}

static const Stmt *form(Ir *ir, const Stmt *stmt, const Facts *facts, void *context);

/* Neighbours that one worker runs need no wait between them. */
static const Stmt *form_block(Ir *ir, const Stmt *block, Program *program)
{
    Stmts formed = {0};
    for (int first = 0, end = 1; first < block->child_count; first = end++) {
        while (!block->children[first]->has_parallel && end < block->child_count &&
               !block->children[end]->has_parallel)
            end++;
        const Stmt *run =
            form(ir, stmt_block(ir, block->children + first, end - first), NULL, program);
        PUSH(ir->arena, formed, run);
    }
    return stmt_block(ir, formed.items, formed.count);
}

static const Stmt *form(Ir *ir, const Stmt *stmt, const Facts *facts, void *context)
{
    Program *program = context;
    int threads = program->schedule->task->target.threads;
    if (!stmt || !stmt->has_parallel || threads == 1 || reads_memory(stmt))
        return make_phase(ir, stmt, 1);
    if (stmt->kind == STMT_LOOP && stmt->loop == LOOP_PARALLEL) {
        int workers = (int)smaller(threads, stmt->var->extent);
        program->workers = (int)larger(program->workers, workers);
        return make_phase(ir, stmt, workers);
    }
    if (stmt->kind == STMT_BLOCK)
        return form_block(ir, stmt, program);
    if (stmt->kind == STMT_ALLOCATE)
        stmt->buffer->storage = STORAGE_SHARED;
    return map_children(ir, stmt, facts, form, context);
}

Error form_phases(Program *program)
{
    program->drive = form(program->ir, program->drive, NULL, program);
    return success();
}
