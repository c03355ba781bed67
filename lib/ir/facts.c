#include "ir/facts.h"

#include "base/integer.h"

/* How many facts about sums one proof may chain, and how many terms it may take by cases. */
enum { PROOF_DEPTH = 2, MOST_CASES = 64 };

const Facts *facts_assume(Ir *ir, const Facts *facts, const Value *condition)
{
    if (value_applies(condition, OP_BOTH))
        return facts_assume(ir, facts_assume(ir, facts, condition->operands[0]),
                            condition->operands[1]);
    if (condition->kind != VALUE_TEST || !range_is_overflow_safe(condition->indices[0]->range))
        return facts;
    Facts *more = NEW(ir->arena, Facts);
    *more = (Facts){condition->indices[0], facts};
    return more;
}

const Facts *facts_deny(Ir *ir, const Facts *facts, const Value *condition)
{
    return facts_assume(ir, facts, value_apply(ir, OP_NOT, condition, NULL));
}

static Range bounded_range(Ir *ir, const Facts *facts, const Index *index, int depth);

static Range compound_range(Ir *ir, const Facts *facts, const Term *term, int depth)
{
    if (term->kind != TERM_DIV && term->kind != TERM_MIN && term->kind != TERM_MAX)
        return term->range;
    Range left = bounded_range(ir, facts, term->left, depth);
    if (term->kind == TERM_DIV)
        return (Range){floor_divide(left.low, term->divisor),
                       floor_divide(left.high, term->divisor)};
    Range right = bounded_range(ir, facts, term->right, depth);
    int64_t (*pick)(int64_t, int64_t) = term->kind == TERM_MIN ? smaller : larger;
    return (Range){pick(left.low, right.low), pick(left.high, right.high)};
}

/* Narrowed by the facts about this term alone, whose coefficient is 1 or -1. */
static Range term_range(Ir *ir, const Facts *facts, const Term *term, int depth)
{
    Range range = compound_range(ir, facts, term, depth);
    for (; facts; facts = facts->rest) {
        const Index *known = facts->index;
        if (known->count != 1 || known->parts[0].term != term)
            continue;
        if (known->parts[0].coefficient == 1)
            range.low = larger(range.low, -known->constant);
        else if (known->parts[0].coefficient == -1)
            range.high = smaller(range.high, known->constant);
    }
    return range;
}

/* For any fact f and any m > 0, sum >= sum - m x f; a good m cancels a term. */
static int64_t lower_bound(Ir *ir, const Facts *facts, const Facts *untried, const Sum *sum,
                           int depth)
{
    Range ranges[MAX_PARTS] = {{0}};
    for (int i = 0; i < sum->count; i++)
        ranges[i] = term_range(ir, facts, sum->parts[i].term, depth == PROOF_DEPTH);
    int64_t best = range_of_sum(sum->constant, sum->parts, ranges, sum->count).low;
    for (; untried && depth > 0; untried = untried->rest) {
        const Index *known = untried->index;
        int64_t tried = 0;
        for (int i = 0; i < sum->count && known->count > 1; i++) {
            int64_t own = sum->parts[i].coefficient;
            int64_t other = index_coefficient(known, sum->parts[i].term);
            if (other == 0 || own % other != 0 || own / other <= 0 || own / other == tried)
                continue;
            tried = own / other;
            if (!range_is_overflow_safe(
                    range_of_sum(0, &(Part){.coefficient = tried}, &known->range, 1)))
                continue;
            Sum rest = *sum;
            sum_add(ir, &rest, known, -tried);
            best = larger(best, lower_bound(ir, facts, untried->rest, &rest, depth - 1));
        }
    }
    return best;
}

static int64_t scaled_lower_bound(Ir *ir, const Facts *facts, const Index *index, int64_t sign,
                                  int depth)
{
    Sum sum;
    sum_start(&sum, 0);
    sum_add(ir, &sum, index, sign);
    return larger(lower_bound(ir, facts, facts, &sum, depth),
                  sign > 0 ? index->range.low : -index->range.high);
}

static bool bears_on(const Facts *facts, const Index *index)
{
    for (; facts; facts = facts->rest) {
        if (facts->index->uses.variables & index->uses.variables)
            return range_is_overflow_safe(index->range);
    }
    return false;
}

static Range bounded_range(Ir *ir, const Facts *facts, const Index *index, int depth)
{
    if (!bears_on(facts, index))
        return index->range;
    if (depth == 0) { /* both ends in one walk, or nested terms would take exponential time */
        Range ranges[MAX_PARTS] = {{0}};
        for (int i = 0; i < index->count; i++)
            ranges[i] = term_range(ir, facts, index->parts[i].term, 0);
        Range range = range_of_sum(index->constant, index->parts, ranges, (int)index->count);
        return (Range){larger(range.low, index->range.low), smaller(range.high, index->range.high)};
    }
    return (Range){scaled_lower_bound(ir, facts, index, 1, depth),
                   -scaled_lower_bound(ir, facts, index, -1, depth)};
}

Range facts_range(Ir *ir, const Facts *facts, const Index *index)
{
    return bounded_range(ir, facts, index, PROOF_DEPTH);
}

bool facts_prove(Ir *ir, const Facts *facts, const Index *index)
{
    return index->range.low >= 0 ||
           (bears_on(facts, index) && scaled_lower_bound(ir, facts, index, 1, PROOF_DEPTH) >= 0);
}

/* An upper bound that takes each min and max case by case, so that clamped neighbours are seen to
 * stay close. A term that may add either of its sides goes first, which loses least. */
static int64_t highest_by_cases(Ir *ir, const Facts *facts, const Index *index, int *cases_left)
{
    const Part *chosen = NULL;
    bool either = false;
    for (int i = 0; i < index->count && !either; i++) {
        if (index->parts[i].term->right) {
            chosen = &index->parts[i];
            either = (chosen->term->kind == TERM_MAX) == (chosen->coefficient > 0);
        }
    }
    if (!chosen || !range_is_overflow_safe(index->range) || --*cases_left < 0)
        return facts_range(ir, facts, index).high;
    const Term *term = chosen->term;
    const Index *rest = index_add_scaled(ir, index, index_term(ir, term), -chosen->coefficient);
    int64_t highest[2];
    for (int side = 0; side < 2; side++) {
        const Index *instead =
            index_add_scaled(ir, rest, side ? term->right : term->left, chosen->coefficient);
        if (!range_is_overflow_safe(instead->range))
            return index->range.high;
        highest[side] = highest_by_cases(ir, facts, instead, cases_left);
    }
    return smaller((either ? larger : smaller)(highest[0], highest[1]), index->range.high);
}

Range facts_range_by_cases(Ir *ir, const Facts *facts, const Index *index)
{
    if (!range_is_overflow_safe(index->range))
        return index->range;
    return (Range){-highest_by_cases(ir, facts, index_affine(ir, index, -1, 0), &(int){MOST_CASES}),
                   highest_by_cases(ir, facts, index, &(int){MOST_CASES})};
}
