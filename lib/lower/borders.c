/* A min, max or modulo of a vector's lanes makes its load a gather. Away from a tensor's borders
 * every lane takes the same side, so one test outside the vectors makes the term plain. */
#include "base/integer.h"
#include "lower/passes.h"
#include "schedule/bounds.h"

enum {
    MOST_NESTED = 4,        /* borders within borders: a reflection at both ends has two */
    MOST_TESTS = 6,         /* that the interior makes */
    MOST_EDGE_STEPS = 3,    /* that get code of their own, at one edge */
    MOST_PERIODS = 3,       /* of a modulo that only wraps at the ends */
    LARGEST_CUT = 40000,    /* nodes */
    SPARE_NODES = 8000,     /* for edges' steps, beyond a second copy of the program */
    FEWEST_INNER_STEPS = 2, /* for each at the edge, or it is no mere border */
};

typedef struct {
    Ir *ir;
    const Facts *facts;
    Values tests; /* free of lanes; all hold in the interior */
    bool found;   /* a test that was not there before */
} Interior;

static bool is_border(const Term *term)
{
    if (!(term->uses.traits & USES_LANE) || touches_memory(term->uses) || !term->left ||
        !range_is_overflow_safe(term->left->range))
        return false;
    Range range = term->left->range;
    return term->right
               ? range_is_overflow_safe(term->right->range)
               : term->kind == TERM_MOD && range.high - range.low < MOST_PERIODS * term->divisor;
}

/* Adds the test that `index` is at least 0 in every lane, if that mostly holds. Of tests that
 * differ by a constant, the strictest stands for all. */
static void require(Interior *interior, const Index *index)
{
    Ir *ir = interior->ir;
    const Value *test =
        value_test(ir, index_hull(ir, index, (Sweep){index->uses.depth - 1, 0}).low);
    if (test->kind != VALUE_TEST || !range_is_overflow_safe(test->indices[0]->range))
        return;
    Range range = facts_range(ir, interior->facts, test->indices[0]);
    if (range.low >= 0 || range.high + 1 < -range.low / FEWEST_INNER_STEPS)
        return;
    for (int i = 0; i < interior->tests.count; i++) {
        const Value **other = &interior->tests.items[i];
        const Index *gap = index_subtract(ir, test->indices[0], (*other)->indices[0]);
        if (index_is_constant(gap)) {
            interior->found |= gap->constant < 0;
            *other = gap->constant < 0 ? test : *other;
            return;
        }
    }
    if (interior->tests.count < MOST_TESTS) {
        PUSH(ir->arena, interior->tests, test);
        interior->found = true;
    }
}

static void require_usual_side(Interior *interior, const Term *term)
{
    Ir *ir = interior->ir;
    const Index *gap = term->right ? index_subtract(ir, term->left, term->right) : term->left;
    Range range = facts_range(ir, interior->facts, gap);
    int64_t middle = (range.low + range.high) / 2;
    if (!(gap->uses.traits & USES_LANE))
        return;
    if (term->right) {
        require(interior, index_affine(ir, gap, middle > 0 ? 1 : -1, 0));
        return;
    }
    int64_t start = floor_divide(middle, term->divisor) * term->divisor;
    require(interior, index_affine(ir, gap, 1, -start));
    require(interior, index_affine(ir, gap, -1, start + term->divisor - 1));
}

/* Takes the innermost borders, since the tests of the others are plain only once those are gone.
 * Returns whether there were any. */
static bool visit_borders(Interior *interior, const Index *index)
{
    bool any = false;
    for (const Part *part = index->parts; part < index->parts + index->count; part++) {
        const Term *term = part->term;
        if (!(term->uses.traits & USES_LANE) || !term->left)
            continue;
        bool inner = visit_borders(interior, term->left);
        inner |= term->right && visit_borders(interior, term->right);
        if (!inner && is_border(term))
            require_usual_side(interior, term);
        any = any || inner || is_border(term);
    }
    return any;
}

static void visit_load(const Value *value, void *interior)
{
    if (value->kind == VALUE_LOAD)
        visit_borders(interior, value->indices[0]);
}

/* Without its clamp, a pixel's index may join that of its channel. */
static const Stmt *simplify(Ir *ir, const Facts *facts, const Stmt *stmt)
{
    return rewrite_stmt(
        &(Rewrite){.ir = ir, .facts = facts, .learns = true, .replace = recombine_load}, stmt);
}

/* `stmt` where `test` fails, or NULL if it does so for too many values. */
static const Stmt *edge_steps(Ir *ir, const Facts *facts, const Stmt *stmt, const Index *test)
{
    int64_t lowest = facts_range(ir, facts, test).low;
    const Stmt *steps = NULL;
    for (int64_t value = lowest; value < 0 && lowest >= -MOST_EDGE_STEPS; value++) {
        const Value *reaches = value_test(ir, index_affine(ir, test, 1, -value));
        const Facts *known =
            facts_assume(ir, facts_assume(ir, facts, reaches), value_at_most(ir, test, value));
        const Stmt *step = simplify(ir, known, stmt);
        steps = value == lowest ? step : stmt_if(ir, reaches, step, steps);
    }
    return steps;
}

static const Stmt *cut_straight_code(Ir *ir, const Stmt *stmt, const Facts *facts, bool by_steps)
{
    Interior interior = {ir, facts, .found = true};
    const Stmt *cut = stmt;
    const Value *inside = value_bool(ir, true);
    for (int round = 0; round < MOST_NESTED; round++) {
        interior.found = false;
        visit_stmt_values(cut, visit_load, &interior);
        if (!interior.found)
            break;
        inside = value_bool(ir, true);
        for (int i = 0; i < interior.tests.count; i++)
            inside = value_apply(ir, OP_BOTH, inside, interior.tests.items[i]);
        cut = simplify(ir, facts_assume(ir, facts, inside), stmt);
    }
    const Stmt *edges = NULL;
    for (int i = 0; i < interior.tests.count; i++) {
        const Value *test = interior.tests.items[i];
        const Stmt *edge = by_steps ? edge_steps(ir, facts, stmt, test->indices[0]) : NULL;
        if (!edge)
            return stmt_if(ir, inside, cut, stmt);
        edges = i == 0 ? edge : stmt_if(ir, test, edges, edge);
    }
    return stmt_if(ir, inside, cut, edges);
}

static const Stmt *cut(Ir *ir, const Stmt *stmt, const Facts *facts, void *by_steps)
{
    bool is_branch = stmt && stmt->kind == STMT_IF && !(stmt->condition->uses.traits & USES_LANE);
    if (!stmt || stmt->has_loop || is_branch)
        return map_children(ir, stmt, facts, cut, by_steps);
    return stmt->size > LARGEST_CUT ? stmt : cut_straight_code(ir, stmt, facts, *(bool *)by_steps);
}

Error cut_borders(Program *program)
{
    const Stmt *whole = program->drive;
    program->drive = cut(program->ir, whole, NULL, &(bool){true});
    if (program->drive && program->drive->size > (2 * whole->size) + SPARE_NODES)
        program->drive = cut(program->ir, whole, NULL, &(bool){false});
    return success();
}
