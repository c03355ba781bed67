#include "lower/gpu/passes.h"

typedef struct {
    Values lifted; /* the conditions that are on their way in */
    Error *error;
} Lifting;

static void note_stage(const Stmt *stmt, void *name)
{
    if (stmt->kind == STMT_STORE)
        *(const char **)name = stmt->stage;
}

/* An extent from data must be the same for the whole block, and safe for all its threads to read.
 */
static Error check_extent(const Stmt *branch, const Values *lifted)
{
    Uses uses = branch->condition->uses;
    bool differs = uses.traits & USES_THREADS;
    for (int i = 0; i < lifted->count; i++)
        differs |= (lifted->items[i]->uses.variables & uses.variables) != 0;
    if (!(uses.traits & (USES_MEMORY | USES_CHECK)) || !differs)
        return success();
    const char *stage = NULL;
    visit_stmt(branch, note_stage, (void *)&stage);
    return failure("the threads of a block would wait for one another inside a loop of %s whose "
                   "extent comes from data, and may differ between them",
                   stage);
}

static const Stmt *lift(Ir *ir, const Stmt *stmt, const Facts *facts, void *context);

/* Neighbours with no barrier between them share one test. */
static const Stmt *lift_block(Ir *ir, const Stmt *block, Lifting *lifting)
{
    Stmts parts = {0};
    for (int first = 0, end = 1; first < block->child_count; first = end++) {
        while (!block->children[first]->has_together && end < block->child_count &&
               !block->children[end]->has_together)
            end++;
        const Stmt *run =
            lift(ir, stmt_block(ir, block->children + first, end - first), NULL, lifting);
        PUSH(ir->arena, parts, run);
    }
    return stmt_block(ir, parts.items, parts.count);
}

static const Stmt *lift(Ir *ir, const Stmt *stmt, const Facts *facts, void *context)
{
    Lifting *lifting = context;
    if (!stmt || !stmt->has_together)
        return stmt_under_guards(ir, &lifting->lifted, stmt);
    if (stmt->kind == STMT_BLOCK)
        return lift_block(ir, stmt, lifting);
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
    Error error = success();
    map_program(program, lift, &(Lifting){.error = &error});
    return error;
}
