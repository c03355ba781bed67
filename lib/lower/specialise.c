/* Guards make every program right as it stands; this pass only makes it fast. A reduction's inner
 * loops get a variant for each outcome of the conditions that they cannot change: a shorter tile, a
 * masked edge, padding on one side. Code without loops gets one variant for the usual outcome. */
#include "lower/passes.h"

enum {
    MOST_VARIANTS = 24,     /* of one reduction */
    MOST_NODES = 24000,     /* in all of them */
    LARGEST_STRAIGHT = 8000 /* nodes of loop-free code that may be written twice */
};

typedef struct {
    Ir *ir;
    const Facts *facts;
    Values tests; /* free of lanes, and undecided */
    bool masks;   /* one of them decides a mask or a select, not just a branch */
} Conditions;

static void add_condition(Conditions *conditions, const Index *index)
{
    Ir *ir = conditions->ir;
    const Value *test = value_test(ir, index);
    if (test->kind != VALUE_TEST || !range_is_overflow_safe(test->indices[0]->range))
        return;
    for (int i = 0; i < conditions->tests.count; i++) {
        if (conditions->tests.items[i] == test)
            return;
    }
    Range range = facts_range(ir, conditions->facts, test->indices[0]);
    if (range.low < 0 && range.high >= 0)
        PUSH(ir->arena, conditions->tests, test);
}

static void find_condition(const Value *value, void *context)
{
    Conditions *conditions = context;
    conditions->masks = conditions->masks || value->kind == VALUE_SELECT;
    if (value->kind != VALUE_TEST || (value->uses.traits & (USES_MEMORY | USES_CHECK)))
        return;
    if (!(value->uses.traits & USES_LANE)) {
        add_condition(conditions, value->indices[0]);
        return;
    }
    Hull lanes = index_hull(conditions->ir, value->indices[0], value->uses.depth - 1);
    add_condition(conditions, lanes.low);  /* every lane passes */
    add_condition(conditions, lanes.high); /* some lane does */
    conditions->masks = true;
}

static Conditions find_conditions(Ir *ir, const Stmt *stmt, const Facts *facts)
{
    Conditions conditions = {ir, facts, .masks = false};
    visit_stmt_values(stmt, find_condition, &conditions);
    return conditions;
}

static bool is_plain_branch(const Stmt *stmt)
{
    return stmt->kind == STMT_IF && !(stmt->condition->uses.traits & USES_LANE);
}

static const Stmt *add_usual_variant(Ir *ir, const Stmt *stmt, const Facts *facts, void *in_loop)
{
    if (stmt && is_plain_branch(stmt))
        return map_children(ir, stmt, facts, add_usual_variant, in_loop);
    if (!stmt || stmt->size > LARGEST_STRAIGHT)
        return stmt;
    Conditions conditions = find_conditions(ir, stmt, facts);
    if (!conditions.masks && !*(const bool *)in_loop)
        return stmt;
    const Value *usual = value_bool(ir, true);
    const Facts *assumed = facts;
    for (int i = 0; i < conditions.tests.count; i++) {
        const Value *test = conditions.tests.items[i];
        Range range = facts_range(ir, assumed, test->indices[0]);
        if (range.low >= 0 || range.high < 0)
            continue;
        if (range.low + range.high < -1)
            test = value_apply(ir, OP_NOT, test, NULL);
        usual = value_apply(ir, OP_BOTH, usual, test);
        assumed = facts_assume(ir, assumed, test);
    }
    if (value_is_true(usual))
        return stmt;
    return stmt_if(ir, usual, stmt_simplify(ir, assumed, stmt),
                   stmt_simplify(ir, facts_deny(ir, facts, usual), stmt));
}

/* The loop-free code at the bottom of a nest of nothing but reduction loops and guards, or NULL. */
static const Stmt *reduction_bottom(const Stmt *stmt)
{
    while (stmt->has_loop) {
        if (stmt->kind == STMT_LOOP ? !stmt->reduces : stmt->kind != STMT_IF || stmt->otherwise)
            return NULL;
        stmt = stmt->body;
    }
    return stmt;
}

typedef struct {
    bool masks_bytes; /* the target has masked loads of lanes under 32 bits */
    int *spare;       /* variants that the reduction being specialised may still add, or NULL */
} Budget;

enum { NODES_OF_BRANCHING_LOAD = 100 };

static void count_narrow_load(const Value *value, void *count)
{
    *(int64_t *)count += value->kind == VALUE_LOAD && (value->uses.traits & USES_LANE) &&
                         type_info[value->type].bytes < 4;
}

static void count_choices(const Value *value, void *count)
{
    if (value->kind == VALUE_SELECT && (value->uses.traits & USES_LANE))
        visit_value(value, count_narrow_load, count);
}

/* Without such masks, a narrow load under a select becomes a branch for each lane. */
static int64_t compiled_size(const Stmt *stmt, const Budget *budget)
{
    int64_t loads = 0;
    if (!budget->masks_bytes)
        visit_stmt_values(stmt, count_choices, &loads);
    return stmt->size + (loads * NODES_OF_BRANCHING_LOAD);
}

static const Stmt *specialise(Ir *ir, const Stmt *stmt, const Facts *facts, void *context);

static const Stmt *unswitch(Ir *ir, const Stmt *loop, const Stmt *bottom, const Facts *facts,
                            Budget *budget)
{
    Conditions conditions = find_conditions(ir, bottom, facts);
    for (int i = 0; *budget->spare > 0 && i < conditions.tests.count; i++) {
        const Value *test = conditions.tests.items[i];
        if (test->uses.depth >= loop->var->depth)
            continue;
        --*budget->spare;
        const Facts *sides[] = {facts_assume(ir, facts, test), facts_deny(ir, facts, test)};
        const Stmt *variants[2];
        for (int side = 0; side < 2; side++)
            variants[side] =
                specialise(ir, stmt_simplify(ir, sides[side], loop), sides[side], budget);
        return stmt_if(ir, test, variants[0], variants[1]);
    }
    return NULL;
}

static const Stmt *specialise(Ir *ir, const Stmt *stmt, const Facts *facts, void *context)
{
    if (!stmt || !stmt->has_loop)
        return add_usual_variant(ir, stmt, facts, &(bool){false});
    const Stmt *bottom = stmt->kind == STMT_LOOP ? reduction_bottom(stmt) : NULL;
    int spare = 0;
    Budget budget = *(const Budget *)context;
    if (bottom && !budget.spare) {
        int64_t affordable = MOST_NODES / (compiled_size(stmt, &budget) + 1);
        spare = (int)(affordable < MOST_VARIANTS ? affordable : MOST_VARIANTS) - 1;
        budget.spare = &spare;
    }
    const Stmt *switched = bottom ? unswitch(ir, stmt, bottom, facts, &budget) : NULL;
    if (switched)
        return switched;
    if (stmt->kind == STMT_LOOP && !stmt->body->has_loop)
        return map_children(ir, stmt, facts, add_usual_variant, &(bool){true});
    return map_children(ir, stmt, facts, specialise, &budget);
}

Error specialise_tiles(Program *program)
{
    Budget budget = {target_has(&program->schedule->task->target, "avx512bw"), NULL};
    program->drive = specialise(program->ir, program->drive, NULL, &budget);
    return success();
}
