/* Guards make every program right as it stands; this pass only makes it fast. Code without loops
 * gets one variant for the usual outcome of its conditions: a whole tile of aligned tensors. On a
 * CPU, a reduction's inner loops also get one for each outcome of the conditions that they cannot
 * change: a shorter tile, a masked edge, padding on one side. */
#include "base/integer.h"
#include "lower/passes.h"

enum {
    MOST_VARIANTS = 24,      /* of one reduction */
    MOST_NODES = 24000,      /* in all of them */
    LARGEST_STRAIGHT = 8000, /* nodes of loop-free code that may be written twice */
    LARGEST_ON_GPU = 4000,   /* the same, in one thread's code */
    MOST_TESTS_ON_GPU = 12,  /* that every thread makes, to choose the variant */
};

typedef struct {
    const Program *program;
    bool masks_bytes;     /* the target has masked loads of lanes under 32 bits */
    int *spare;           /* variants that the reduction being specialised may still add, or NULL */
    uint64_t thread_bits; /* within a GPU's launch, those of threadIdx in Uses.variables */
} Specialiser;

typedef struct {
    Ir *ir;
    const Facts *facts;
    Values tests; /* free of lanes, and undecided */
    bool masks;   /* one of them decides a mask or a select, not just a branch */
    int branches; /* on a GPU, how many they decide */
} Conditions;

static bool reads_no_data(const Value *test)
{
    return test->kind == VALUE_TEST && !touches_memory(test->uses);
}

/* `stmt` twice: simplified for where `usual` holds, and for where it does not. */
static const Stmt *with_variant(Ir *ir, const Value *usual, const Stmt *stmt, const Facts *facts)
{
    if (value_is_true(usual))
        return stmt;
    const Stmt *rare = stmt_simplify(ir, facts_deny(ir, facts, usual), stmt);
    return stmt_if(ir, usual, stmt_simplify(ir, facts_assume(ir, facts, usual), stmt), rare);
}

static void add_condition(Conditions *conditions, const Index *index)
{
    Ir *ir = conditions->ir;
    const Value *test = value_test(ir, index);
    if (test->kind != VALUE_TEST || !range_is_overflow_safe(test->indices[0]->range))
        return;
    if (HOLDS(conditions->tests, test))
        return;
    Range range = facts_range(ir, conditions->facts, test->indices[0]);
    if (range.low < 0 && range.high >= 0)
        PUSH(ir->arena, conditions->tests, test);
}

static void find_condition(const Value *value, void *context)
{
    Conditions *conditions = context;
    conditions->masks = conditions->masks || value->kind == VALUE_SELECT;
    if (!reads_no_data(value))
        return;
    if (!(value->uses.traits & USES_LANE)) {
        add_condition(conditions, value->indices[0]);
        return;
    }
    Hull lanes = index_hull(conditions->ir, value->indices[0], (Sweep){value->uses.depth - 1, 0});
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
    return with_variant(ir, usual, stmt, facts);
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
static int64_t compiled_size(const Stmt *stmt, const Specialiser *specialiser)
{
    int64_t loads = 0;
    if (!specialiser->masks_bytes)
        visit_stmt_values(stmt, count_choices, &loads);
    return stmt->size + (loads * NODES_OF_BRANCHING_LOAD);
}

static const Stmt *specialise(Ir *ir, const Stmt *stmt, const Facts *facts, void *context);

static const Stmt *unswitch(Ir *ir, const Stmt *loop, const Stmt *bottom, const Facts *facts,
                            Specialiser *specialiser)
{
    Conditions conditions = find_conditions(ir, bottom, facts);
    for (int i = 0; *specialiser->spare > 0 && i < conditions.tests.count; i++) {
        const Value *test = conditions.tests.items[i];
        if (test->uses.depth >= loop->var->depth)
            continue;
        --*specialiser->spare;
        const Facts *sides[] = {facts_assume(ir, facts, test), facts_deny(ir, facts, test)};
        const Stmt *variants[2];
        for (int side = 0; side < 2; side++)
            variants[side] =
                specialise(ir, stmt_simplify(ir, sides[side], loop), sides[side], specialiser);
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
    Specialiser specialiser = *(const Specialiser *)context;
    if (bottom && !specialiser.spare) {
        int64_t affordable = MOST_NODES / (compiled_size(stmt, &specialiser) + 1);
        spare = (int)smaller(affordable, MOST_VARIANTS) - 1;
        specialiser.spare = &spare;
    }
    const Stmt *switched = bottom ? unswitch(ir, stmt, bottom, facts, &specialiser) : NULL;
    if (switched)
        return switched;
    if (stmt->kind == STMT_LOOP && !stmt->body->has_loop)
        return map_children(ir, stmt, facts, add_usual_variant, &(bool){true});
    return map_children(ir, stmt, facts, specialise, &specialiser);
}

/* Of tests that differ by a constant, the strictest stands for all. */
static void add_strictest(Conditions *conditions, const Value *test)
{
    conditions->branches++;
    for (int i = 0; i < conditions->tests.count; i++) {
        const Value **other = &conditions->tests.items[i];
        const Index *gap = index_subtract(conditions->ir, test->indices[0], (*other)->indices[0]);
        if (index_is_constant(gap)) {
            *other = gap->constant < 0 ? test : *other;
            return;
        }
    }
    PUSH(conditions->ir->arena, conditions->tests, test);
}

/* A GPU's guards usually pass, but one on threadIdx alone fails in the same threads every time. */
static void find_guards(Conditions *conditions, const Stmt *stmt, uint64_t thread_bits)
{
    if (!stmt)
        return;
    Values tests = {0};
    if (stmt->kind == STMT_IF)
        collect_conjuncts(conditions->ir->arena, stmt->condition, &tests);
    for (int i = 0; i < tests.count; i++) {
        const Value *test = tests.items[i];
        if (reads_no_data(test) && range_is_overflow_safe(test->indices[0]->range) &&
            (test->uses.variables & ~thread_bits))
            add_strictest(conditions, test);
    }
    for (int i = 0; i < stmt->child_count; i++)
        find_guards(conditions, stmt->children[i], thread_bits);
    find_guards(conditions, stmt->body, thread_bits);
}

/* Adds the guards of `stmt`, if it is straight code that has any. */
static bool extend_run(Conditions *run, const Stmt *stmt, uint64_t thread_bits)
{
    int before = run->branches;
    if (!stmt->has_loop && !stmt->has_together && stmt->size <= LARGEST_ON_GPU)
        find_guards(run, stmt, thread_bits);
    return run->branches > before;
}

static void flatten_blocks(Arena *arena, const Stmt *stmt, Stmts *flat)
{
    if (stmt->kind != STMT_BLOCK)
        PUSH(arena, *flat, stmt);
    for (int i = 0; i < stmt->child_count; i++)
        flatten_blocks(arena, stmt->children[i], flat);
}

/* Each test ends a run of instructions, and a GPU hides the wait for a load only behind those of
 * the same run. So neighbours with guards share a variant, in which their loads start at once. */
static const Stmt *specialise_runs(Ir *ir, const Stmt *stmt, const Facts *facts, void *context)
{
    Specialiser specialiser = *(const Specialiser *)context;
    for (int i = 0; stmt && stmt->kind == STMT_PHASE && i < GRID_AXES; i++)
        specialiser.thread_bits |=
            variable_bit(specialiser.program->launches.items[stmt->launch].thread_index[i]);
    if (!stmt || stmt->kind != STMT_BLOCK || !specialiser.thread_bits)
        return map_children(ir, stmt, facts, specialise_runs, &specialiser);
    Stmts flat = {0};
    Stmts varied = {0};
    flatten_blocks(ir->arena, stmt, &flat);
    for (int first = 0, end = 0; first < flat.count; first = end) {
        Conditions run = {.ir = ir};
        int64_t size = 0;
        while (end < flat.count && size <= LARGEST_ON_GPU &&
               extend_run(&run, flat.items[end], specialiser.thread_bits))
            size += flat.items[end++]->size;
        if (end - first < 2) {
            end = first + 1;
            PUSH(ir->arena, varied, specialise_runs(ir, flat.items[first], facts, context));
            continue;
        }
        const Value *usual = value_bool(ir, true);
        for (int i = 0; i < run.tests.count && run.tests.count <= MOST_TESTS_ON_GPU; i++)
            usual = value_apply(ir, OP_BOTH, usual, run.tests.items[i]);
        PUSH(ir->arena, varied,
             with_variant(ir, usual, stmt_block(ir, flat.items + first, end - first), facts));
    }
    return stmt_block(ir, varied.items, varied.count);
}

Error specialise_tiles(Program *program)
{
    const Target *target = &program->schedule->task->target;
    Specialiser specialiser = {program, .masks_bytes = target_has(target, "avx512bw")};
    StmtMap *map = target_is_gpu(target) ? specialise_runs : specialise;
    program->drive = map(program->ir, program->drive, NULL, &specialiser);
    return success();
}
