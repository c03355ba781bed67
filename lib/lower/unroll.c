#include "lower/passes.h"

/* In nodes, before constants fold. LLVM would take minutes over more. */
enum { LARGEST_PROGRAM = 2000000 };

typedef struct {
    Binding bindings[MAX_LOOPS];
    int count;
} Unrolling;

static const Stmt *unroll(Ir *ir, const Stmt *stmt, const Facts *facts, void *context);

static const Stmt *unroll_loop(Ir *ir, const Stmt *loop, Unrolling *unrolling)
{
    Stmts copies = {0};
    Binding *binding = &unrolling->bindings[unrolling->count++];
    for (int64_t step = 0; step < loop->var->extent; step++) {
        *binding = (Binding){loop->var, index_constant(ir, step)};
        const Stmt *copy = unroll(ir, loop->body, NULL, unrolling);
        PUSH(ir->arena, copies, copy);
    }
    unrolling->count--;
    return stmt_block(ir, copies.items, copies.count);
}

/* The size limit keeps unrolled loops, each of two steps or more, from nesting past MAX_LOOPS. */
static const Stmt *unroll(Ir *ir, const Stmt *stmt, const Facts *facts, void *context)
{
    Unrolling *unrolling = context;
    const Rewrite rewrite = {
        .ir = ir, .bindings = unrolling->bindings, .binding_count = unrolling->count};
    if (!stmt || stmt->kind == STMT_STORE)
        return rewrite_stmt(&rewrite, stmt);
    if (stmt->kind == STMT_LOOP && stmt->loop == LOOP_UNROLLED)
        return unroll_loop(ir, stmt, unrolling);
    Stmt draft = *stmt;
    if (stmt->kind == STMT_IF)
        draft.condition = rewrite_value(&rewrite, stmt->condition);
    return map_children(ir, &draft, facts, unroll, context);
}

Error unroll_loops(Program *program)
{
    if ((program->prepare && program->prepare->size > LARGEST_PROGRAM) ||
        (program->drive && program->drive->size > LARGEST_PROGRAM))
        return failure("unrolling would give more than %d operations", LARGEST_PROGRAM);
    TRY(map_program(program, unroll, &(Unrolling){.count = 0}));
    program->prepare = stmt_simplify(program->ir, NULL, program->prepare);
    program->drive = stmt_simplify(program->ir, NULL, program->drive);
    return success();
}
