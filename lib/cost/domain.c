#include "cost/domain.h"

#include "base/integer.h"

#include <math.h>

enum {
    MOST_SAMPLES = 32, /* of the variables that stand in several terms of one test */
    MOST_CUTS = 3,     /* values tried of a term that leaves a test undecided */
    MOST_EXACT_TERMS = 6,
};

static void note_loop(const Stmt *stmt, void *context)
{
    Domain *domain = context;
    if (stmt->kind == STMT_LOOP) {
        domain->vars[stmt->var->id] = stmt->var;
        domain->extents[stmt->var->id] = stmt->var->extent;
        if (stmt->loop == LOOP_PARALLEL)
            domain->shares[stmt->var->id] = 1; /* a flag, until the extents are settled */
    }
}

static void shorten_data_dependent_loops(const Stmt *stmt, void *context)
{
    Domain *domain = context;
    if (stmt->kind != STMT_IF || stmt->condition->kind != VALUE_TEST ||
        !touches_memory(stmt->condition->uses))
        return;
    const Index *index = stmt->condition->indices[0];
    for (const Part *part = index->parts; part < index->parts + index->count; part++) {
        const Var *var = part->term->var;
        if (var && part->coefficient < 0 && part->coefficient > INT64_MIN)
            domain->extents[var->id] = smaller(
                domain->extents[var->id], ceil_divide(DATA_DEPENDENT_STEPS, -part->coefficient));
    }
}

Domain domain_of(const Program *program)
{
    Arena *arena = program->ir->arena;
    const Task *task = program->schedule->task;
    int count = program->ir->variables + 1;
    Domain domain = {NEW_ARRAY(arena, const Var *, count), count, NEW_ARRAY(arena, int64_t, count),
                     NEW_ARRAY(arena, int64_t, count), .values = NEW_ARRAY(arena, int64_t, count)};
    for (int id = 0; id < count; id++)
        domain.extents[id] = 1;
    for (int i = 0; i < task->workload->sizes.count; i++) {
        const Var *size = program->schedule->sizes[i];
        double sum = 0;
        for (int point = 0; point < task->point_count; point++)
            sum += (double)task->points[point][i];
        domain.values[size->id] = llround(sum / task->point_count);
        domain.sizes |= variable_bit(size);
    }
    for (int i = task->workload->sizes.count; i < program->schedule->givens.count; i++) {
        domain.values[program->schedule->givens.items[i]->id] =
            1; /* an output lies over its input */
        domain.sizes |= variable_bit(program->schedule->givens.items[i]);
    }
    visit_stmt(program->drive, note_loop, &domain);
    visit_stmt(program->drive, shorten_data_dependent_loops, &domain);
    for (int id = 0; id < count; id++)
        domain.shares[id] =
            ceil_divide(domain.extents[id], domain.shares[id] ? task->target.threads : 1);
    return domain;
}

/* Products and quotients of sizes have no normal form, and yet decide extents. */
static double evaluate_value(const Domain *domain, const Value *value)
{
    if (value->kind == VALUE_INDEX)
        return evaluate_index(domain, value->indices[0]);
    if (value->kind != VALUE_APPLY || value->operand_count != 2)
        return 0;
    double left = evaluate_value(domain, value->operands[0]);
    double right = evaluate_value(domain, value->operands[1]);
    if (value->op == OP_DIV && right != 0)
        return floor(left / right);
    return value->op == OP_MUL ? left * right : 0;
}

static double evaluate_term(const Domain *domain, const Term *term)
{
    if (term->kind == TERM_VAR)
        return (double)domain->values[term->var->id];
    if (term->kind == TERM_OPAQUE)
        return evaluate_value(domain, term->value);
    double left = evaluate_index(domain, term->left);
    if (term->right) {
        double right = evaluate_index(domain, term->right);
        return (term->kind == TERM_MIN) == (left < right) ? left : right;
    }
    double quotient = floor(left / (double)term->divisor);
    return term->kind == TERM_DIV ? quotient : left - (quotient * (double)term->divisor);
}

double evaluate_index(const Domain *domain, const Index *index)
{
    double sum = (double)index->constant;
    for (const Part *part = index->parts; part < index->parts + index->count; part++)
        sum += (double)part->coefficient * evaluate_term(domain, part->term);
    return sum;
}

/* Nothing is known of it, so each step of a loop that it uses may go anywhere in its range. */
static Spread opaque_spread(const Domain *domain, const Term *term, int depth)
{
    double count = 1;
    for (int id = 0; id < domain->count; id++) {
        const Var *var = domain->vars[id];
        if (var && var->depth >= depth && value_uses(term->value, var))
            count *= (double)domain->shares[id];
    }
    return (Spread){count > 1 ? (double)term->range.high - (double)term->range.low : 0, count};
}

static Spread term_spread(const Domain *domain, const Term *term, int depth)
{
    if (term->kind == TERM_VAR) {
        double count = (double)larger(domain->shares[term->var->id], 1);
        return (Spread){count - 1, count};
    }
    if (term->kind == TERM_OPAQUE)
        return opaque_spread(domain, term, depth);
    Spread spread = index_spread(domain, term->left, depth);
    if (term->right) {
        Spread right = index_spread(domain, term->right, depth);
        spread = (Spread){fmax(spread.span, right.span), fmax(spread.count, right.count)};
    } else if (term->kind == TERM_DIV) {
        spread.span = floor(spread.span / (double)term->divisor);
    }
    spread.span = fmin(spread.span, (double)term->range.high - (double)term->range.low);
    return (Spread){spread.span, fmin(spread.count, spread.span + 1)};
}

Spread index_spread(const Domain *domain, const Index *index, int depth)
{
    Spread sum = {0, 1};
    if (index->uses.depth < depth)
        return sum;
    for (const Part *part = index->parts; part < index->parts + index->count; part++) {
        if (part->term->uses.depth < depth)
            continue;
        Spread spread = term_spread(domain, part->term, depth);
        sum.span += fabs((double)part->coefficient) * spread.span;
        sum.count *= spread.count;
    }
    return (Spread){sum.span, fmin(sum.count, sum.span + 1)};
}

/* step x n, for any n from 0 to count - 1 alike. */
typedef struct {
    double step, count;
    double reach; /* the most that this and the following ones add up to */
} Summand;

/* A test as constant + summands + correlated parts >= 0. */
typedef struct {
    double constant;
    Summand summands[MAX_PARTS + 1]; /* by falling step, and then one that is all zero */
    int count;
    uint64_t correlated; /* variables whose terms are not independent, and so are sampled */
} Test;

static double sum_chance(const Test *test, int position, double sum)
{
    const Summand *own = &test->summands[position];
    if (sum >= 0 || sum + own->reach < 0)
        return sum >= 0;
    if (position == MOST_EXACT_TERMS)
        return (sum + own->reach + 1) / (own->reach + 1);
    double sure = fmin(ceil(-sum / own->step), own->count);
    double possible = fmax(ceil((-sum - own[1].reach) / own->step), 0);
    int cuts = (int)fmin(fmax(sure - possible, 0), MOST_CUTS);
    double passing = own->count - sure;
    for (int cut = 0; cut < cuts; cut++) {
        double width = (sure - possible) / cuts;
        double tried = floor(possible + ((cut + 0.5) * width));
        passing += width * sum_chance(test, position + 1, sum + (tried * own->step));
    }
    return passing / own->count;
}

static uint64_t correlated_variables(const Domain *domain, const Index *index)
{
    uint64_t seen = 0;
    uint64_t correlated = domain->sizes;
    for (const Part *part = index->parts; part < index->parts + index->count; part++) {
        uint64_t own = part->term->uses.variables;
        bool uniform = !part->term->right && !part->term->value && !(own & domain->sizes);
        correlated |= uniform ? seen & own : own;
        seen |= own;
    }
    return correlated & seen;
}

static void add_summand(const Domain *domain, Test *test, Part part, uint64_t any)
{
    const Term *term = part.term;
    double low = (double)term->range.low;
    double high = term->var ? (double)domain->extents[term->var->id] - 1 : (double)term->range.high;
    double scale = (double)part.coefficient;
    if (!(term->uses.variables & ~any) || high <= low) {
        test->constant += fmax(scale * low, scale * high);
        return;
    }
    test->constant += fmin(scale * low, scale * high);
    int place = test->count++;
    for (; place > 0 && test->summands[place - 1].step < fabs(scale); place--)
        test->summands[place] = test->summands[place - 1];
    test->summands[place] = (Summand){fabs(scale), high - low + 1, 0};
}

double even_spread(int sample, int dimension)
{
    double turns = (sample + 0.5) * sqrt(5.0 + (8 * dimension)) / 2;
    return turns - floor(turns);
}

/* Every combination if they are few, else points that are spread evenly. */
static void choose_values(const Domain *domain, const int *ids, int count, int sample, bool exact)
{
    int64_t rest = sample;
    for (int i = 0; i < count; i++) {
        int64_t extent = domain->extents[ids[i]];
        domain->values[ids[i]] =
            exact ? rest % extent : (int64_t)(even_spread(sample, i) * (double)extent);
        rest /= extent;
    }
}

static double sampled_chance(const Domain *domain, const Test *test, const Index *index,
                             uint64_t any)
{
    int ids[MAX_LOOPS];
    int count = 0;
    double combinations = 1;
    for (int id = 0; id < domain->count && count < MAX_LOOPS; id++) {
        const Var *var = domain->vars[id];
        if (var && (variable_bit(var) & test->correlated & ~any) && domain->extents[id] > 1) {
            ids[count++] = id;
            combinations *= (double)domain->extents[id];
        }
    }
    int samples = (int)fmin(combinations, MOST_SAMPLES);
    double chance = 0;
    for (int sample = 0; sample < samples; sample++) {
        choose_values(domain, ids, count, sample, combinations <= MOST_SAMPLES);
        double sum = test->constant;
        for (const Part *part = index->parts; part < index->parts + index->count; part++) {
            if (part->term->uses.variables & test->correlated)
                sum += (double)part->coefficient * evaluate_term(domain, part->term);
        }
        chance += sum_chance(test, 0, sum) / samples;
    }
    choose_values(domain, ids, count, 0, true);
    return chance;
}

static double test_chance(const Domain *domain, const Index *index, uint64_t any)
{
    if (touches_memory(index->uses))
        return 1; /* its loop was shortened instead */
    Test test;
    test.constant = (double)index->constant;
    test.count = 0;
    test.correlated = correlated_variables(domain, index);
    for (const Part *part = index->parts; part < index->parts + index->count; part++) {
        if (!(part->term->uses.variables & test.correlated))
            add_summand(domain, &test, *part, any);
    }
    test.summands[test.count] = (Summand){0};
    for (int i = test.count - 1; i >= 0; i--) {
        Summand *own = &test.summands[i];
        own->reach = own[1].reach + (own->step * (own->count - 1));
    }
    return test.correlated ? sampled_chance(domain, &test, index, any)
                           : sum_chance(&test, 0, test.constant);
}

double condition_chance(const Domain *domain, const Value *condition, uint64_t any)
{
    if (condition->kind == VALUE_INTEGER)
        return condition->integer != 0;
    if (condition->kind == VALUE_TEST)
        return test_chance(domain, condition->indices[0], any);
    if (value_applies(condition, OP_NOT))
        return 1 - condition_chance(domain, condition->operands[0], 0);
    if (!value_applies(condition, OP_BOTH) && !value_applies(condition, OP_EITHER))
        return 0.5;
    double left = condition_chance(domain, condition->operands[0], any);
    double right = condition_chance(domain, condition->operands[1], any);
    return condition->op == OP_BOTH ? left * right : left + right - (left * right);
}
