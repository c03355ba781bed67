/* Each test ends a run of instructions, and a GPU hides the wait for a load only behind those of
 * the same run. So code without loops or barriers gets a variant for the usual case, a whole tile
 * of aligned tensors, in which the tests are known and the loads can all start at once. */
#include "lower/gpu/passes.h"

enum { LARGEST_VARIANT = 4000, MOST_TESTS = 12 };

typedef struct {
    Ir *ir;
    uint64_t thread_bits; /* of Uses.variables */
    Values tests;
    int branches;
} Usual;

/* One on threadIdx alone fails for the same threads of every block, so it has no usual outcome. */
static bool has_usual_outcome(const Usual *usual, const Value *test)
{
    return test->kind == VALUE_TEST && !(test->uses.traits & (USES_MEMORY | USES_CHECK)) &&
           range_is_overflow_safe(test->indices[0]->range) &&
           (test->uses.variables & ~usual->thread_bits);
}

/* Of tests that differ by a constant, the strictest stands for all. */
static void add_test(Usual *usual, const Value *test)
{
    for (int i = 0; i < usual->tests.count; i++) {
        const Index *gap =
            index_subtract(usual->ir, test->indices[0], usual->tests.items[i]->indices[0]);
        if (index_is_constant(gap)) {
            usual->tests.items[i] = gap->constant < 0 ? test : usual->tests.items[i];
            return;
        }
    }
    PUSH(usual->ir->arena, usual->tests, test);
}

static void find_tests(Usual *usual, const Stmt *stmt)
{
    if (!stmt)
        return;
    Values tests = {0};
    if (stmt->kind == STMT_IF)
        collect_conjuncts(usual->ir->arena, stmt->condition, &tests);
    for (int i = 0; i < tests.count; i++) {
        if (has_usual_outcome(usual, tests.items[i])) {
            add_test(usual, tests.items[i]);
            usual->branches++;
        }
    }
    for (int i = 0; i < stmt->child_count; i++)
        find_tests(usual, stmt->children[i]);
    find_tests(usual, stmt->body);
}

static bool is_straight(const Stmt *stmt)
{
    return !stmt->has_loop && !stmt->has_together && stmt->size <= LARGEST_VARIANT;
}

static bool gains(const Usual *blank, const Stmt *stmt)
{
    Usual usual = *blank;
    if (is_straight(stmt))
        find_tests(&usual, stmt);
    return usual.branches > 0;
}

static const Stmt *with_variant(const Usual *blank, const Stmt *stmt, const Facts *facts)
{
    Ir *ir = blank->ir;
    Usual usual = *blank;
    find_tests(&usual, stmt);
    if (usual.branches < 2 || usual.tests.count > MOST_TESTS)
        return stmt;
    const Value *all = value_bool(ir, true);
    for (int i = 0; i < usual.tests.count; i++)
        all = value_apply(ir, OP_BOTH, all, usual.tests.items[i]);
    return stmt_if(ir, all, stmt_simplify(ir, facts_assume(ir, facts, all), stmt),
                   stmt_simplify(ir, facts_deny(ir, facts, all), stmt));
}

static void flatten_blocks(Arena *arena, const Stmt *stmt, Stmts *flat)
{
    if (stmt->kind != STMT_BLOCK)
        PUSH(arena, *flat, stmt);
    for (int i = 0; i < stmt->child_count; i++)
        flatten_blocks(arena, stmt->children[i], flat);
}

static const Stmt *vary(Ir *ir, const Stmt *stmt, const Facts *facts, void *context)
{
    const Usual *blank = context;
    if (!stmt || stmt->kind != STMT_BLOCK)
        return map_children(ir, stmt, facts, vary, context);
    Stmts flat = {0};
    Stmts varied = {0};
    flatten_blocks(ir->arena, stmt, &flat);
    for (int first = 0, end = 0; first < flat.count; first = end) {
        int64_t size = 0;
        while (end < flat.count && size <= LARGEST_VARIANT && gains(blank, flat.items[end]))
            size += flat.items[end++]->size;
        const Stmt *run = NULL;
        if (end - first > 1) {
            run = with_variant(blank, stmt_block(ir, flat.items + first, end - first), facts);
        } else {
            end = first + 1;
            run = vary(ir, flat.items[first], facts, context);
        }
        PUSH(ir->arena, varied, run);
    }
    return stmt_block(ir, varied.items, varied.count);
}

static const Stmt *vary_launches(Ir *ir, const Stmt *stmt, const Facts *facts, void *launches)
{
    if (!stmt || stmt->kind != STMT_PHASE)
        return map_children(ir, stmt, facts, vary_launches, launches);
    Usual blank = {.ir = ir};
    for (int i = 0; i < GRID_AXES; i++)
        blank.thread_bits |= variable_bit(((const Launch *)launches)[stmt->launch].thread_index[i]);
    return map_children(ir, stmt, facts, vary, &blank);
}

Error add_usual_variants(Program *program)
{
    program->drive = vary_launches(program->ir, program->drive, NULL, program->launches.items);
    return success();
}
