/* Every thread runs the loops and branches that enclose a parallel loop; all else is in a phase. */
#include "base/integer.h"
#include "lower/passes.h"

static void note_steps(const Stmt *stmt, void *has_steps)
{
    *(bool *)has_steps |= stmt->kind == STMT_LOOP && stmt->var->depth == 0;
}

static const Value *load_original(const Rewrite *rewrite, const Value *value)
{
    return value->kind == VALUE_LOAD && value->buffer->original
               ? rewrite_load(rewrite, value, value->buffer->original)
               : NULL;
}

static const Stmt *make_phase(Ir *ir, const Stmt *body, int workers)
{
    /* A phase that takes several steps of a recurrence reads what it has stored. */
    bool has_steps = false;
    visit_stmt(body, note_steps, &has_steps);
    if (has_steps)
        body = rewrite_stmt(&(Rewrite){.ir = ir, .replace = load_original}, body);
    const char *stage = stmt_last_stage(body);
    return stmt_make(ir, (Stmt){STMT_PHASE, .body = body, .workers = workers, .stage = stage});
}

/* Between phases, another thread may already be writing what such a condition would read. */
static bool reads_memory(const Stmt *stmt)
{
    if (stmt->kind == STMT_LOOP)
        return touches_memory(stmt->start->uses) || touches_memory(stmt->end->uses);
    return stmt->kind == STMT_IF && touches_memory(stmt->condition->uses);
}

static const Stmt *form(Ir *ir, const Stmt *stmt, const Facts *facts, void *context)
{
    Program *program = context;
    int threads = program->schedule->task->target.threads;
    bool may_part = threads > 1 || program->schedule->task->workload->recurrences.count > 0;
    if (!stmt || !stmt->has_parallel || !may_part || reads_memory(stmt))
        return make_phase(ir, stmt, 1);
    if (stmt->kind == STMT_LOOP && stmt->loop == LOOP_PARALLEL) {
        int workers = (int)smaller(threads, stmt->var->extent);
        program->workers = (int)larger(program->workers, workers);
        return make_phase(ir, stmt, workers);
    }
    if (stmt->kind == STMT_BLOCK) /* neighbours that one worker runs need no wait between them */
        return map_runs(ir, stmt, form, program);
    if (stmt->kind == STMT_ALLOCATE)
        stmt->buffer->storage = STORAGE_SHARED;
    return map_children(ir, stmt, facts, form, context);
}

Error form_phases(Program *program)
{
    program->drive = form(program->ir, program->drive, NULL, program);
    return success();
}
