/* A NEON core without i8mm multiplies only bytes that are both signed or both unsigned. Flipping
 * the top bit of one factor moves it by 128 into the other's range, and adds an excess to the sum
 * that depends on the other factor alone. So a row of a tile shares it, and since integer sums
 * wrap, it may be subtracted at any time. */
#include "lower/passes.h"
#include "schedule/intrinsics.h"

/* A factor, and when it is read. An attached stage fills the same places anew for each unrolled
 * step of its host, so equal loads give equal bytes only if no stage is computed between them. */
typedef struct {
    const Value *load;
    int stages_before;
} Factor;

/* The updates of one vector of accumulators, under one mask, in one step of a loop. */
typedef struct {
    const Stmt *update; /* the first */
    const Var *lane;
    const Value *mask;
    LIST(Factor) kept;   /* the kept factor of each */
    const Value *excess; /* where the loop sums theirs */
} Chain;

typedef struct {
    LIST(Chain) chains;
    const Var *lane; /* of the statement being visited */
    const Value *mask;
    int stages; /* computed so far in this step of the loop */
} Deferral;

static bool mixes_signs(const Stmt *stmt)
{
    return stmt && stmt->kind == STMT_STORE && stmt->value->kind == VALUE_DOT &&
           stmt->value->integer == DOT_NEON_FLIPPED_U8I8;
}

/* The factor that is not flipped: a broadcast if there is one, since a row has that in common. */
static const Value *kept_factor(const Value *dot)
{
    return dot->operands[dot->operands[1]->uses.traits & USES_LANE ? 2 : 1];
}

/* `sum` plus the product of `dot`, and its excess. */
static const Value *add_product(Ir *ir, const Value *sum, const Value *dot)
{
    DotKind kind = kept_factor(dot) == dot->operands[1] ? DOT_NEON_FLIP_RIGHT : DOT_NEON_FLIP_LEFT;
    return value_dot(ir, kind, sum, dot->operands[1], dot->operands[2]);
}

/* The excess is all that a factor of zeros gives. */
static const Value *add_excess(Ir *ir, const Value *sum, const Value *dot)
{
    const Value *zeros = value_integer(ir, TYPE_I32, 0);
    const Value *kept = kept_factor(dot);
    return kept == dot->operands[1] ? value_dot(ir, DOT_NEON_FLIP_RIGHT, sum, kept, zeros)
                                    : value_dot(ir, DOT_NEON_FLIP_LEFT, sum, zeros, kept);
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
    return mixes_signs(store) && load_has_fixed_place(store->target) &&
           (store->loose || value_is_true(deferral->mask));
}

/* Gives each chain in a loop's body a sum of its own for its excess. */
static const Stmt *sum_excess(Ir *ir, const Stmt *stmt, const Facts *facts, void *context)
{
    Deferral *deferral = context;
    if (can_defer(deferral, stmt)) {
        const Value *dot = stmt->value;
        Chain *chain = chain_of(ir, deferral, stmt);
        PUSH(ir->arena, chain->kept, (Factor){kept_factor(dot), deferral->stages});
        const Stmt *update = store_like(ir, stmt, stmt->target, add_product(ir, stmt->target, dot));
        return stmt_pair(ir, update,
                         store_like(ir, stmt, chain->excess, add_excess(ir, chain->excess, dot)));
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
    bool same = source->lane == chain->lane && source->kept.count == chain->kept.count &&
                (value_is_true(source->mask) || source->mask == chain->mask);
    for (int i = 0; same && i < chain->kept.count; i++)
        same = source->kept.items[i].load == chain->kept.items[i].load &&
               source->kept.items[i].stages_before == chain->kept.items[i].stages_before;
    return same;
}

static const Stmt *drop_stores(Ir *ir, const Stmt *stmt, const Facts *facts, void *buffers)
{
    if (stmt->kind == STMT_STORE && HOLDS(*(Buffers *)buffers, stmt->target->buffer))
        return NULL;
    return map_children(ir, stmt, facts, drop_stores, buffers);
}

static const Stmt *defer_in_loop(Ir *ir, const Stmt *loop)
{
    Deferral deferral = {.mask = value_bool(ir, true)};
    loop = map_children(ir, loop, NULL, sum_excess, &deferral);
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
                           drop_stores(ir, loop, NULL, &needless),
                           stmt_block(ir, corrections.items, corrections.count)};
    return stmt_allocate_all(ir, &needed, stmt_block(ir, parts, COUNT(parts)));
}

static const Stmt *defer(Ir *ir, const Stmt *stmt, const Facts *facts, void *context)
{
    if (stmt && stmt->kind == STMT_LOOP && stmt->loop == LOOP_SERIAL && !stmt->body->has_loop)
        return defer_in_loop(ir, stmt);
    return map_children(ir, stmt, facts, defer, context);
}

static const Stmt *correct_at_once(Ir *ir, const Stmt *stmt, const Facts *facts, void *context)
{
    if (!mixes_signs(stmt))
        return map_children(ir, stmt, facts, correct_at_once, context);
    const Value *excess = add_excess(ir, value_integer(ir, TYPE_I32, 0), stmt->value);
    return store_like(ir, stmt, stmt->target,
                      value_apply(ir, OP_SUB, add_product(ir, stmt->target, stmt->value), excess));
}

Error subtract_dot_excess(Program *program)
{
    if (!program->mixes_signs)
        return success();
    TRY(map_program(program, defer, NULL));
    return map_program(program, correct_at_once, NULL);
}
