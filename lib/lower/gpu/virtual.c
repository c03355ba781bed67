/* Virtual threads are independent, so once each has its own copy of the local buffers their loop
 * may sink through any other. It stops at the stores, where they share what they load. */
#include "lower/gpu/passes.h"

/* The buffers that virtual threads allocate and write for themselves. */
static void find_own(Arena *arena, const Stmt *stmt, Buffers *allocated, Buffers *own)
{
    if (!stmt || (stmt->kind == STMT_TOGETHER && stmt->together == TOGETHER_ONCE))
        return;
    if (stmt->kind == STMT_ALLOCATE && stmt->buffer->storage == STORAGE_THREAD)
        PUSH(arena, *allocated, stmt->buffer);
    if (stmt->kind == STMT_STORE && HOLDS(*allocated, stmt->target->buffer) &&
        !HOLDS(*own, stmt->target->buffer))
        PUSH(arena, *own, stmt->target->buffer);
    for (int i = 0; i < stmt->child_count; i++)
        find_own(arena, stmt->children[i], allocated, own);
    find_own(arena, stmt->body, allocated, own);
}

/* Such a loop ends only because its leading guard becomes its range. */
static bool ends_by_data(const Stmt *loop)
{
    for (const Stmt *inner = loop->body; inner->kind == STMT_IF; inner = inner->body) {
        if (touches_memory(inner->condition->uses))
            return true;
    }
    return false;
}

static bool stops_sinking(const Stmt *stmt, const Var *var)
{
    switch (stmt->kind) {
    case STMT_IF:
        return value_uses(stmt->condition, var);
    case STMT_LOOP:
        return stmt->loop == LOOP_VECTOR || (!stmt->has_together && ends_by_data(stmt));
    case STMT_TOGETHER:
        return stmt->together == TOGETHER_IN_TURN;
    default:
        return stmt->kind == STMT_STORE;
    }
}

static const Stmt *sink(Ir *ir, const Stmt *stmt, const Facts *facts, void *context)
{
    const Var *var = context;
    if (!stmt)
        return NULL;
    /* A local stage that a shared one reads holds those elements in every virtual thread. */
    if (stmt->kind == STMT_TOGETHER && stmt->together == TOGETHER_ONCE)
        return stmt_substitute(ir, stmt, var, index_constant(ir, 0));
    if (stops_sinking(stmt, var))
        return stmt_loop(ir, LOOP_UNROLLED, var, stmt);
    return map_children(ir, stmt, facts, sink, context);
}

typedef struct {
    const Buffer *buffer;
    const Var *var;
} Copied;

typedef struct {
    LIST(Copied) copied;
    Error *error;
} Interleaving;

/* A stage that is fetched ahead is written twice, with the same loops and buffers. */
static Error add_copies_once(Ir *ir, Interleaving *interleaving, Buffer *buffer, const Var *var)
{
    for (int i = 0; i < interleaving->copied.count; i++) {
        const Copied *copied = &interleaving->copied.items[i];
        if (copied->buffer == buffer && copied->var == var)
            return success();
    }
    PUSH(ir->arena, interleaving->copied, (Copied){buffer, var});
    return add_copies(ir, buffer, var->extent);
}

static const Stmt *interleave(Ir *ir, const Stmt *stmt, const Facts *facts, void *context)
{
    Interleaving *interleaving = context;
    Error *error = interleaving->error;
    stmt = map_children(ir, stmt, facts, interleave, context);
    if (!stmt || stmt->kind != STMT_LOOP || stmt->loop != LOOP_VIRTUAL)
        return stmt;
    const Stmt *body = stmt->body;
    Buffers own = {0};
    find_own(ir->arena, body, &(Buffers){0}, &own);
    for (int i = 0; i < own.count && !error->failed; i++) {
        *error = add_copies_once(ir, interleaving, own.items[i], stmt->var);
        if (!error->failed)
            body = choose_copy(ir, body, own.items[i], index_var(ir, stmt->var));
    }
    return sink(ir, body, NULL, (void *)stmt->var);
}

/* Only shuffles must still be kept from conditions. */
static const Stmt *dissolve(Ir *ir, const Stmt *stmt, const Facts *facts, void *context)
{
    stmt = map_children(ir, stmt, facts, dissolve, context);
    bool done = stmt && stmt->kind == STMT_TOGETHER && stmt->together != TOGETHER_IN_TURN;
    return done ? stmt->body : stmt;
}

Error interleave_virtual_threads(Program *program)
{
    TRY(map_program(program, interleave, &(Interleaving){.error = &program->failure}));
    return map_program(program, dissolve, NULL);
}
