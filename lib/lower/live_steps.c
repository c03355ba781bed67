/* Loops are laid out for the sizes' bounds, and guards skip what lies beyond the sizes of a call.
 * This pass takes the steps that do nothing out of the loop, so that a small call does not pay for
 * them, and workers, which take equal runs of steps, get equal work. It sees through fused loops:
 * where the loop over a size is an inner part, the live steps are numbered afresh. */
#include "lower/passes.h"
#include "schedule/bounds.h"

/* Each holds where it is at least 0. */
typedef LIST(const Index *) Tests;

/* What must hold in a step of `loop` for anything that outlives the step to be written. */
typedef struct {
    Ir *ir;
    const Stmt *loop;
    Buffers own;     /* allocated within the step */
    Tests enclosing; /* of the statement being visited */
    Tests needed;
    bool any_store;
} Liveness;

/* A step is live only if var % period < count. A period of 0 stands for the whole loop. */
typedef struct {
    int64_t period;
    const Index *count;
} Limit;

/* The weaker of `test` and one of `others` that differs from it by a constant, or NULL. */
static const Index *common_test(Ir *ir, const Index *test, const Tests *others)
{
    for (int i = 0; i < others->count; i++) {
        const Index *excess = index_subtract(ir, others->items[i], test);
        if (index_is_constant(excess))
            return excess->constant > 0 ? others->items[i] : test;
    }
    return NULL;
}

static void note_store(Liveness *liveness, const Stmt *store)
{
    if (HOLDS(liveness->own, store->target->buffer))
        return;
    const Tests *so_far = liveness->any_store ? &liveness->needed : &liveness->enclosing;
    Tests needed = {0};
    for (int i = 0; i < so_far->count; i++) {
        const Index *common = common_test(liveness->ir, so_far->items[i], &liveness->enclosing);
        if (common)
            PUSH(liveness->ir->arena, needed, common);
    }
    liveness->needed = needed;
    liveness->any_store = true;
}

static void enter_guard(Liveness *liveness, const Value *condition)
{
    Ir *ir = liveness->ir;
    const Var *var = liveness->loop->var;
    Values tests = {0};
    collect_conjuncts(ir->arena, condition, &tests);
    for (int i = 0; i < tests.count; i++) {
        const Value *test = tests.items[i];
        if (test->kind == VALUE_TEST && !touches_memory(test->uses) && value_uses(test, var))
            PUSH(ir->arena, liveness->enclosing,
                 index_hull(ir, test->indices[0], (Sweep){var->depth, 0}).high);
    }
}

static void find_needs(Liveness *liveness, const Stmt *stmt)
{
    if (!stmt || (liveness->any_store && liveness->needed.count == 0))
        return;
    int outer_tests = liveness->enclosing.count;
    if (stmt->kind == STMT_STORE)
        note_store(liveness, stmt);
    else if (stmt->kind == STMT_ALLOCATE)
        PUSH(liveness->ir->arena, liveness->own, stmt->buffer);
    else if (stmt->kind == STMT_IF)
        enter_guard(liveness, stmt->condition);
    find_needs(liveness, stmt->body);
    liveness->enclosing.count = outer_tests;
    find_needs(liveness, stmt->otherwise);
    for (int i = 0; i < stmt->child_count; i++)
        find_needs(liveness, stmt->children[i]);
}

static const Index *clamp(Ir *ir, const Index *index, int64_t highest)
{
    return index_min(ir, index_max(ir, index, index_constant(ir, 0)), index_constant(ir, highest));
}

/* `a` if `index` is var / a, and otherwise 0. */
static int64_t divisor_of(Ir *ir, const Index *index, const Var *var)
{
    if (index == index_var(ir, var))
        return 1;
    const Term *term = index_only_term(index, TERM_DIV);
    return term && term->left == index_var(ir, var) ? term->divisor : 0;
}

/* Solves a test of the form `sizes - c x digit >= 0`, where the digit comes from `var`. */
static bool solve(Ir *ir, const Index *test, const Var *var, Limit *limit)
{
    const Part *part = test->parts;
    while (part < test->parts + test->count && part->term->uses.depth == 0)
        part++;
    if (part == test->parts + test->count || part->coefficient >= 0 ||
        !range_is_overflow_safe(test->range))
        return false;
    const Term *digit = part->term;
    const Index *sizes = index_add_scaled(ir, test, index_term(ir, digit), -part->coefficient);
    if (sizes->uses.depth > 0 || index_is_constant(sizes) || digit->range.low < 0 ||
        !range_is_overflow_safe(digit->range))
        return false;
    const Index *values =
        clamp(ir, index_affine(ir, index_divide(ir, sizes, -part->coefficient), 1, 1),
              digit->range.high + 1);
    if (digit->kind == TERM_DIV && range_is_overflow_safe(digit->left->range))
        return solve(ir,
                     index_subtract(ir, index_affine(ir, values, digit->divisor, -1), digit->left),
                     var, limit);
    int64_t stride = digit->kind == TERM_MOD ? divisor_of(ir, digit->left, var) : 0;
    if (stride > 0)
        *limit = (Limit){stride * digit->divisor, index_affine(ir, values, stride, 0)};
    else
        *limit = (Limit){0, values};
    return stride > 0 || (digit->kind == TERM_VAR && digit->var == var);
}

/* The loop over the first `limit.count` steps of each period that starts before its end. */
static Stmt renumber(Ir *ir, Stmt loop, Limit limit)
{
    const Index *step = index_var(ir, loop.var);
    const Value *quotient =
        value_apply(ir, OP_DIV, value_index(ir, step), value_index(ir, limit.count));
    /* The clamps change no value. They keep the ranges that the body was simplified under. */
    const Index *round =
        clamp(ir, value_as_index(ir, quotient), (loop.var->extent / limit.period) - 1);
    const Index *place = clamp(ir, index_subtract(ir, step, index_multiply(ir, round, limit.count)),
                               limit.period - 1);
    loop.body =
        stmt_substitute(ir, loop.body, loop.var, index_add_scaled(ir, place, round, limit.period));
    const Index *rounds =
        index_divide(ir, index_affine(ir, loop.end, 1, limit.period - 1), limit.period);
    loop.end = clamp(ir, index_multiply(ir, rounds, limit.count), loop.var->extent);
    return loop;
}

static const Stmt *drop_from_loop(Ir *ir, const Stmt *loop)
{
    Liveness liveness = {.ir = ir, .loop = loop};
    find_needs(&liveness, loop->body);
    Stmt draft = *loop;
    Limit inner = {0};
    for (int i = 0; i < liveness.needed.count; i++) {
        Limit limit;
        if (!solve(ir, liveness.needed.items[i], loop->var, &limit))
            continue;
        if (limit.period == 0)
            draft.end = index_min(ir, draft.end, limit.count);
        else if (limit.period > inner.period && loop->var->extent % limit.period == 0)
            inner = limit;
    }
    return stmt_make(ir, inner.period > 0 ? renumber(ir, draft, inner) : draft);
}

/* tighten_loops sees to reductions, whose guards test the counter itself. */
static const Stmt *drop(Ir *ir, const Stmt *stmt, const Facts *facts, void *context)
{
    if (!stmt || !stmt->has_loop)
        return stmt;
    if (stmt->kind == STMT_LOOP && !stmt->reduces && stmt->var->depth > 0 &&
        (stmt->loop == LOOP_SERIAL || stmt->loop == LOOP_PARALLEL) &&
        stmt->start == index_constant(ir, 0) && stmt->end == index_constant(ir, stmt->var->extent))
        stmt = drop_from_loop(ir, stmt);
    return stmt ? map_children(ir, stmt, facts, drop, context) : NULL;
}

Error keep_live_steps(Program *program)
{
    if (program->schedule->task->workload->sizes.count > 0)
        program->drive = drop(program->ir, program->drive, NULL, NULL);
    return success();
}
