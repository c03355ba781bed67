#include "lower/passes.h"

static void note_unsteady_load(const Value *value, void *unsteady)
{
    if (value->kind != VALUE_LOAD)
        return;
    const Stage *stage = value->buffer->stage;
    Range place = value->indices[0]->range;
    *(bool *)unsteady |= !stage || stage->body || stage->earlier || value->buffer->may_alias ||
                         value->buffer->has_gaps || place.low < 0 ||
                         place.high >= value->buffer->elements->range.low;
}

/* Whether it reads only what the caller gave, at places that are in bounds under any guards. */
static bool is_steady(const Value *test)
{
    bool unsteady = test->uses.traits & USES_CHECK;
    visit_value(test, note_unsteady_load, &unsteady);
    return !unsteady;
}

/* Narrows the loop's range to where `test` holds, if that is an interval of its counter. */
static bool narrow(Ir *ir, Stmt *loop, const Value *test)
{
    int64_t stride = 0;
    if (test->kind != VALUE_TEST || !range_is_overflow_safe(test->indices[0]->range) ||
        (touches_memory(test->uses) && !loop->reduces && !is_steady(test)) ||
        !index_stride(test->indices[0], loop->var, &stride) || stride == 0)
        return false;
    const Index *rest = index_substitute(ir, test->indices[0], loop->var, 0);
    if (stride > 0)
        loop->start =
            index_max(ir, loop->start, index_affine(ir, index_divide(ir, rest, stride), -1, 0));
    else
        loop->end =
            index_min(ir, loop->end, index_affine(ir, index_divide(ir, rest, -stride), 1, 1));
    return true;
}

/* `body` without the leading guards that the loop's range can take over. */
static const Stmt *absorb_guards(Ir *ir, Stmt *loop, const Stmt *body)
{
    if (body->kind != STMT_IF || body->otherwise)
        return body;
    Values tests = {0};
    collect_conjuncts(ir->arena, body->condition, &tests);
    const Value *left = value_bool(ir, true);
    for (int i = 0; i < tests.count; i++) {
        if (!narrow(ir, loop, tests.items[i]))
            left = value_apply(ir, OP_BOTH, left, tests.items[i]);
    }
    return stmt_if(ir, left, absorb_guards(ir, loop, body->body), NULL);
}

/* A loop that takes one branch up to some step and the other after it becomes two loops. */
static const Stmt *peel(Ir *ir, const Stmt *loop, const Facts *facts)
{
    const Stmt *branch = loop->body;
    if (loop->loop != LOOP_SERIAL || branch->kind != STMT_IF || !branch->otherwise ||
        touches_memory(branch->condition->uses) || touches_memory(loop->start->uses) ||
        touches_memory(loop->end->uses))
        return loop;
    Values tests = {0};
    collect_conjuncts(ir->arena, branch->condition, &tests);
    Stmt taken = *loop;
    for (int i = 0; i < tests.count; i++) {
        if (!narrow(ir, &taken, tests.items[i]))
            return loop;
    }
    bool first = taken.start == loop->start;
    if (!first && taken.end != loop->end)
        return loop;
    Stmt before = *loop;
    Stmt after = *loop;
    before.end = after.start =
        first ? index_max(ir, taken.end, loop->start) : index_min(ir, taken.start, loop->end);
    before.body = first ? branch->body : branch->otherwise;
    after.body = first ? branch->otherwise : branch->body;
    return stmt_simplify(ir, facts, stmt_pair(ir, stmt_make(ir, before), stmt_make(ir, after)));
}

/* A sum whose extent comes from data is usually one block, such as a row of a sparse matrix. That
 * case gets code without the loop over blocks. */
static const Stmt *spare_short_sums(Ir *ir, const Stmt *loop)
{
    const Index *zero = index_constant(ir, 0);
    if (!loop->counts_blocks || loop->start != zero || !(loop->end->uses.traits & USES_MEMORY))
        return loop;
    const Stmt *once = stmt_substitute(ir, loop->body, loop->var, zero);
    const Value *one =
        value_apply(ir, OP_EQ, value_index(ir, loop->end), value_integer(ir, TYPE_I64, 1));
    return stmt_if(ir, one, stmt_simplify(ir, facts_assume(ir, NULL, one), once), loop);
}

static const Stmt *tighten(Ir *ir, const Stmt *stmt, const Facts *facts, void *context)
{
    if (!stmt || !stmt->has_loop)
        return stmt;
    stmt = map_children(ir, stmt, facts, tighten, context);
    if (!stmt || stmt->kind != STMT_LOOP)
        return stmt;
    Stmt draft = *stmt;
    draft.body = absorb_guards(ir, &draft, stmt->body);
    stmt = stmt_make(ir, draft);
    stmt = stmt ? peel(ir, stmt, facts) : NULL;
    return stmt && stmt->kind == STMT_LOOP ? spare_short_sums(ir, stmt) : stmt;
}

Error tighten_loops(Program *program)
{
    return map_program(program, tighten, NULL);
}
