/* Adding a number to one factor of a dot product brings it into the range of the instruction's
 * type, and adds an excess to the sum that depends on the other factor alone. So a row of a tile
 * shares it, and since integer sums wrap, it may be subtracted at any time. */
#include "lower/passes.h"

/* An excess, and when it is read. An attached stage fills the same places anew for each unrolled
 * step of its host, so equal loads give equal bytes only if no stage is computed between them. */
typedef struct {
    const Value *dot;
    int stages_before;
} Excess;

/* The updates of one vector of accumulators, under one mask, in one step of a loop. */
typedef struct {
    const Stmt *update; /* the first */
    const Var *lane;
    const Value *mask;
    LIST(Excess) terms;  /* of each */
    const Value *excess; /* where the loop sums theirs */
} Chain;

typedef struct {
    LIST(Chain) chains;
    const Var *lane; /* of the statement being visited */
    const Value *mask;
    int stages; /* computed so far in this step of the loop */
} Deferral;

static bool has_excess(const Stmt *stmt)
{
    return stmt->kind == STMT_STORE && value_applies(stmt->value, OP_SUB) &&
           stmt->value->operands[1]->kind == VALUE_DOT;
}

/* A store that treats masked lanes as `model` does. */
static const Stmt *store_like(Ir *ir, const Stmt *model, const Value *target, const Value *value)
{
    Stmt store = *model;
    store.target = target;
    store.value = value;
    return stmt_make(ir, store);
}

static Chain *chain_of(Ir *ir, Deferral *deferral, const Stmt *update)
{
    for (int i = 0; i < deferral->chains.count; i++) {
        Chain *chain = &deferral->chains.items[i];
        if (chain->update->target == update->target && chain->mask == deferral->mask)
            return chain;
    }
    const Index *lane = index_var(ir, deferral->lane);
    Buffer *buffer = new_buffer(ir, arena_format(ir->arena, "%s.excess", update->stage), TYPE_I32,
                                STORAGE_WORKER, vector_width(deferral->lane));
    PUSH(ir->arena, deferral->chains,
         (Chain){update, deferral->lane, deferral->mask,
                 .excess = value_load(ir, buffer, &lane, 1)});
    return &deferral->chains.items[deferral->chains.count - 1];
}

/* Whether the accumulators of a store outlive the loop, and may be corrected without a mask. */
static bool can_defer(const Deferral *deferral, const Stmt *store)
{
    return has_excess(store) && load_has_fixed_place(store->target) &&
           (store->loose || value_is_true(deferral->mask));
}

/* Gives each chain in a loop's body a sum of its own for its excess. */
static const Stmt *sum_excess(Ir *ir, const Stmt *stmt, const Facts *facts, void *context)
{
    Deferral *deferral = context;
    if (can_defer(deferral, stmt)) {
        const Value *excess = stmt->value->operands[1];
        Chain *chain = chain_of(ir, deferral, stmt);
        PUSH(ir->arena, chain->terms, (Excess){excess, deferral->stages});
        excess = value_dot(ir, (int)excess->integer, chain->excess, excess->operands[1],
                           excess->operands[2]);
        return stmt_pair(ir, store_like(ir, stmt, stmt->target, stmt->value->operands[0]),
                         store_like(ir, stmt, chain->excess, excess));
    }
    /* Accumulators belong to no stage. Those allocated within the loop end with each step. */
    if (stmt->kind == STMT_ALLOCATE && !stmt->buffer->stage)
        return stmt;
    deferral->stages += stmt->kind == STMT_ALLOCATE;
    const Value *outside = deferral->mask;
    if (stmt->kind == STMT_IF) {
        if (stmt->otherwise || !(stmt->condition->uses.traits & USES_LANE))
            return stmt;
        deferral->mask = value_apply(ir, OP_BOTH, outside, stmt->condition);
    }
    if (stmt->kind == STMT_LOOP)
        deferral->lane = stmt->var;
    stmt = map_children(ir, stmt, facts, sum_excess, context);
    deferral->mask = outside;
    return stmt;
}

static bool can_share(const Chain *source, const Chain *chain)
{
    bool same = source->lane == chain->lane && source->terms.count == chain->terms.count &&
                (value_is_true(source->mask) || source->mask == chain->mask);
    for (int i = 0; same && i < chain->terms.count; i++)
        same = source->terms.items[i].dot == chain->terms.items[i].dot &&
               source->terms.items[i].stages_before == chain->terms.items[i].stages_before;
    return same;
}

static const Stmt *drop_stores(Ir *ir, const Stmt *stmt, const Facts *facts, void *buffers)
{
    if (stmt->kind == STMT_STORE && HOLDS(*(Buffers *)buffers, stmt->target->buffer))
        return NULL;
    return map_children(ir, stmt, facts, drop_stores, buffers);
}

/* `steps` is a loop or a block. */
static const Stmt *defer_within(Ir *ir, const Stmt *steps)
{
    Deferral deferral = {.mask = value_bool(ir, true)};
    steps = map_children(ir, steps, NULL, sum_excess, &deferral);
    Buffers needed = {0};
    Buffers needless = {0};
    Stmts starts = {0};
    Stmts corrections = {0};
    for (int i = 0; i < deferral.chains.count; i++) {
        const Chain *chain = &deferral.chains.items[i];
        const Chain *source = deferral.chains.items;
        while (!can_share(source, chain))
            source++;
        const Value *sum = chain->update->target;
        const Stmt *correction =
            store_like(ir, chain->update, sum, value_apply(ir, OP_SUB, sum, source->excess));
        PUSH(ir->arena, corrections, stmt_loop(ir, LOOP_VECTOR, chain->lane, correction));
        if (source != chain) {
            PUSH(ir->arena, needless, chain->excess->buffer);
            continue;
        }
        const Stmt *start =
            store_like(ir, chain->update, chain->excess, value_integer(ir, TYPE_I32, 0));
        PUSH(ir->arena, starts, stmt_loop(ir, LOOP_VECTOR, chain->lane, start));
        PUSH(ir->arena, needed, chain->excess->buffer);
    }
    const Stmt *parts[] = {stmt_block(ir, starts.items, starts.count),
                           drop_stores(ir, steps, NULL, &needless),
                           stmt_block(ir, corrections.items, corrections.count)};
    return stmt_allocate_all(ir, &needed, stmt_block(ir, parts, COUNT(parts)));
}

static const Stmt *defer_past_loops(Ir *ir, const Stmt *stmt, const Facts *facts, void *context)
{
    if (stmt && stmt->kind == STMT_LOOP && stmt->loop == LOOP_SERIAL && !stmt->body->has_loop)
        return defer_within(ir, stmt);
    return map_children(ir, stmt, facts, defer_past_loops, context);
}

static void note_other_work(const Stmt *stmt, void *found)
{
    *(bool *)found |=
        stmt->kind == STMT_ALLOCATE || (stmt->kind == STMT_STORE && !has_excess(stmt));
}

static const Stmt *defer_past_blocks(Ir *ir, const Stmt *stmt, const Facts *facts, void *context)
{
    if (!stmt || (stmt->kind == STMT_LOOP && stmt->loop == LOOP_VECTOR))
        return stmt;
    bool other_work = stmt->kind != STMT_BLOCK || stmt->has_loop;
    if (!other_work)
        visit_stmt(stmt, note_other_work, &other_work);
    return other_work ? map_children(ir, stmt, facts, defer_past_blocks, context)
                      : defer_within(ir, stmt);
}

Error subtract_dot_excess(Program *program)
{
    if (!program->has_excess)
        return success();
    TRY(map_program(program, defer_past_loops, NULL));
    return map_program(program, defer_past_blocks, NULL);
}
