#include "lower/gpu/passes.h"

typedef struct {
    Values lifted; /* the conditions that are on their way in */
    Error *error;
} Lifting;

/* An extent from data must be the same for the whole block, and safe for all of it to read. */
static Error check_extent(const Stmt *branch, const Values *lifted)
{
    Uses uses = branch->condition->uses;
    bool differs = uses.traits & USES_THREADS;
    for (int i = 0; i < lifted->count; i++)
        differs |= (lifted->items[i]->uses.variables & uses.variables) != 0;
    if (!touches_memory(uses) || !differs)
        return success();
    return failure("the threads of a block would wait for one another inside a loop of %s whose "
                   "extent comes from data, and may differ between them",
                   stmt_last_stage(branch));
}

static const Stmt *lift(Ir *ir, const Stmt *stmt, const Facts *facts, void *context)
{
    Lifting *lifting = context;
    if (!stmt || !stmt->has_together)
        return stmt_under_guards(ir, &lifting->lifted, stmt);
    if (stmt->kind == STMT_BLOCK) /* neighbours with no barrier between them share one test */
        return map_runs(ir, stmt, lift, lifting);
    if (stmt->kind == STMT_TOGETHER)
        return map_children(ir, stmt, facts, lift, &(Lifting){.error = lifting->error});
    if (stmt->kind == STMT_IF && !lifting->error->failed)
        *lifting->error = check_extent(stmt, &lifting->lifted);
    if (stmt->kind != STMT_IF || !(stmt->condition->uses.traits & USES_THREADS))
        return map_children(ir, stmt, facts, lift, context);
    PUSH(ir->arena, lifting->lifted, stmt->condition);
    stmt = lift(ir, stmt->body, facts, context); /* a guard has no other branch */
    lifting->lifted.count--;
    return stmt;
}

Error lift_barriers(Program *program)
{
    return map_program(program, lift, &(Lifting){.error = &program->failure});
}
