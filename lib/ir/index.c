#include "ir/index.h"

#include "base/integer.h"

#include <string.h>

static int64_t wrapping_add(int64_t left, int64_t right)
{
    return (int64_t)((uint64_t)left + (uint64_t)right);
}

static int64_t wrapping_multiply(int64_t left, int64_t right)
{
    return (int64_t)((uint64_t)left * (uint64_t)right);
}

Range range_of_sum(int64_t constant, const Part *parts, const Range *ranges, int count)
{
    Range sum = {constant, constant};
    for (int i = 0; i < count; i++) {
        int64_t coefficient = parts[i].coefficient;
        int64_t low = 0;
        int64_t high = 0;
        if (__builtin_mul_overflow(coefficient, ranges[i].low, &low) ||
            __builtin_mul_overflow(coefficient, ranges[i].high, &high) ||
            __builtin_add_overflow(sum.low, coefficient > 0 ? low : high, &sum.low) ||
            __builtin_add_overflow(sum.high, coefficient > 0 ? high : low, &sum.high))
            return ANY_INTEGER;
    }
    return sum;
}

static const Term *compound_term(Ir *ir, TermKind kind, const Index *left, const Index *right,
                                 int64_t divisor, Range range)
{
    Term term = {kind,           .left = left,      .right = right, .divisor = divisor,
                 .range = range, .uses = left->uses};
    term.uses.traits |= USES_COMPOUND;
    if (right)
        uses_add(&term.uses, right->uses);
    return ir_intern(ir, &term, sizeof term);
}

void sum_add_term(Ir *ir, Sum *sum, const Term *term, int64_t coefficient)
{
    if (coefficient == 0)
        return;
    if (sum->count == MAX_PARTS) { /* wrap what there is into one term, to make room */
        const Index *full = sum_finish(ir, sum);
        sum_start(sum, 0);
        sum->parts[sum->count++] =
            (Part){compound_term(ir, TERM_DIV, full, NULL, 1, full->range), 1};
    }
    int at = sum->count;
    int serial = ir_serial(term);
    while (at > 0 && ir_serial(sum->parts[at - 1].term) >= serial)
        at--;
    Part *part = &sum->parts[at];
    if (at == sum->count || part->term != term) {
        memmove(part + 1, part, (size_t)(sum->count++ - at) * sizeof *part);
        *part = (Part){term, coefficient};
        return;
    }
    part->coefficient = wrapping_add(part->coefficient, coefficient);
    if (part->coefficient == 0)
        memmove(part, part + 1, (size_t)(--sum->count - at) * sizeof *part);
}

void sum_add(Ir *ir, Sum *sum, const Index *index, int64_t coefficient)
{
    sum->constant = wrapping_add(sum->constant, wrapping_multiply(index->constant, coefficient));
    for (int i = 0; i < index->count; i++)
        sum_add_term(ir, sum, index->parts[i].term,
                     wrapping_multiply(index->parts[i].coefficient, coefficient));
}

const Index *sum_finish(Ir *ir, const Sum *sum)
{
    union {
        Index index;
        char room[sizeof(Index) + (MAX_PARTS * sizeof(Part))];
    } key;
    Range ranges[MAX_PARTS];
    Index *index = &key.index;
    memset(index, 0, sizeof *index);
    index->constant = sum->constant;
    index->count = sum->count;
    for (int i = 0; i < sum->count; i++) {
        index->parts[i] = sum->parts[i];
        ranges[i] = sum->parts[i].term->range;
        uses_add(&index->uses, sum->parts[i].term->uses);
    }
    index->range = sum->count ? range_of_sum(sum->constant, sum->parts, ranges, sum->count)
                              : (Range){sum->constant, sum->constant};
    return ir_intern(ir, index, sizeof *index + ((size_t)sum->count * sizeof(Part)));
}

const Index *index_constant(Ir *ir, int64_t value)
{
    Sum sum;
    sum_start(&sum, value);
    return sum_finish(ir, &sum);
}

const Index *index_term(Ir *ir, const Term *term)
{
    Sum sum;
    sum_start(&sum, 0);
    sum_add_term(ir, &sum, term, 1);
    return sum_finish(ir, &sum);
}

const Index *index_var(Ir *ir, const Var *var)
{
    if (var->extent <= 1)
        return index_constant(ir, 0);
    Uses uses = {variable_bit(var), var->depth, var->is_lane ? USES_LANE : var->threads};
    Term term = {TERM_VAR, .var = var, .range = {0, var->extent - 1}, .uses = uses};
    return index_term(ir, ir_intern(ir, &term, sizeof term));
}

const Index *index_opaque(Ir *ir, const struct Value *value, Range range, Uses uses)
{
    Term term = {TERM_OPAQUE, .value = value, .range = range, .uses = uses};
    term.uses.traits |= USES_COMPOUND | USES_OPAQUE;
    return index_term(ir, ir_intern(ir, &term, sizeof term));
}

const Index *index_add_scaled(Ir *ir, const Index *left, const Index *right, int64_t coefficient)
{
    Sum sum;
    sum_start(&sum, 0);
    sum_add(ir, &sum, left, 1);
    sum_add(ir, &sum, right, coefficient);
    return sum_finish(ir, &sum);
}

const Index *index_add(Ir *ir, const Index *left, const Index *right)
{
    return index_add_scaled(ir, left, right, 1);
}

const Index *index_subtract(Ir *ir, const Index *left, const Index *right)
{
    return index_add_scaled(ir, left, right, -1);
}

const Index *index_affine(Ir *ir, const Index *index, int64_t scale, int64_t offset)
{
    Sum sum;
    sum_start(&sum, offset);
    sum_add(ir, &sum, index, scale);
    return sum_finish(ir, &sum);
}

/* index = unit x quotient + rest, where the quotient takes every term that `unit` divides. */
typedef struct {
    const Index *quotient, *rest;
} Division;

static Division divide_terms(Ir *ir, const Index *index, int64_t unit)
{
    Sum quotient;
    Sum rest;
    sum_start(&quotient, floor_divide(index->constant, unit));
    sum_start(&rest, floor_modulo(index->constant, unit));
    for (int i = 0; i < index->count; i++) {
        Part part = index->parts[i];
        if (part.coefficient % unit == 0)
            sum_add_term(ir, &quotient, part.term, part.coefficient / unit);
        else
            sum_add_term(ir, &rest, part.term, part.coefficient);
    }
    return (Division){sum_finish(ir, &quotient), sum_finish(ir, &rest)};
}

/* Succeeds if the rest can be brought within 0..unit-1, which makes it the true remainder. */
static bool divide_exactly(Ir *ir, const Index *index, int64_t unit, Division *division)
{
    *division = divide_terms(ir, index, unit);
    Range range = division->rest->range;
    int64_t carry = floor_divide(range.low, unit);
    if (!range_is_overflow_safe(range) || carry != floor_divide(range.high, unit))
        return false;
    division->quotient = index_affine(ir, division->quotient, 1, carry);
    division->rest = index_affine(ir, division->rest, 1, -carry * unit);
    return true;
}

/* The largest factor of `divisor` that divides `index` exactly, or 1. */
static int64_t exact_factor(Ir *ir, const Index *index, int64_t divisor, Division *division)
{
    int64_t best = 1;
    for (int i = 0; i < index->count; i++) {
        int64_t unit = common_divisor(index->parts[i].coefficient, divisor);
        Division trial;
        if (unit > best && divide_exactly(ir, index, unit, &trial)) {
            best = unit;
            *division = trial;
        }
    }
    return best;
}

const Term *index_only_term(const Index *index, TermKind kind)
{
    bool alone = index->count == 1 && index->constant == 0 && index->parts[0].coefficient == 1;
    return alone && index->parts[0].term->kind == kind ? index->parts[0].term : NULL;
}

/* A TERM_DIV or TERM_MOD, as it is. */
static const Index *division_term(Ir *ir, TermKind kind, const Index *index, int64_t divisor)
{
    Range range = {floor_divide(index->range.low, divisor),
                   floor_divide(index->range.high, divisor)};
    if (kind == TERM_MOD)
        range = (Range){0, divisor - 1};
    return index_term(ir, compound_term(ir, kind, index, NULL, divisor, range));
}

const Index *index_divide(Ir *ir, const Index *index, int64_t divisor)
{
    if (divisor == 1)
        return index;
    if (!range_is_overflow_safe(index->range))
        return division_term(ir, TERM_DIV, index, divisor);
    Division whole;
    if (divide_exactly(ir, index, divisor, &whole))
        return whole.quotient;
    Division part;
    int64_t unit = exact_factor(ir, whole.rest, divisor, &part);
    const Term *inner = index_only_term(whole.rest, TERM_DIV);
    int64_t both = 0;
    const Index *rest = NULL;
    if (unit > 1)
        rest = index_divide(ir, part.quotient, divisor / unit);
    else if (inner && !__builtin_mul_overflow(inner->divisor, divisor, &both))
        rest = index_divide(ir, inner->left, both);
    else
        rest = division_term(ir, TERM_DIV, whole.rest, divisor);
    return index_add(ir, whole.quotient, rest);
}

const Index *index_modulo(Ir *ir, const Index *index, int64_t divisor)
{
    if (!range_is_overflow_safe(index->range))
        return division_term(ir, TERM_MOD, index, divisor);
    Division whole;
    if (divide_exactly(ir, index, divisor, &whole))
        return whole.rest;
    Division part;
    int64_t unit = exact_factor(ir, whole.rest, divisor, &part);
    if (unit > 1)
        return index_add_scaled(ir, part.rest, index_modulo(ir, part.quotient, divisor / unit),
                                unit);
    const Term *inner = index_only_term(whole.rest, TERM_MOD);
    if (inner && inner->divisor % divisor == 0)
        return index_modulo(ir, inner->left, divisor);
    return division_term(ir, TERM_MOD, whole.rest, divisor);
}

static const Index *extreme(Ir *ir, TermKind kind, const Index *left, const Index *right)
{
    bool least = kind == TERM_MIN;
    if (range_is_overflow_safe(left->range) && range_is_overflow_safe(right->range)) {
        Range gap = index_subtract(ir, left, right)->range;
        if (gap.high <= 0)
            return least ? left : right;
        if (gap.low >= 0)
            return least ? right : left;
    }
    int64_t (*pick)(int64_t, int64_t) = least ? smaller : larger;
    Range range = {pick(left->range.low, right->range.low),
                   pick(left->range.high, right->range.high)};
    bool in_order = ir_serial(left) < ir_serial(right);
    return index_term(
        ir, compound_term(ir, kind, in_order ? left : right, in_order ? right : left, 0, range));
}

const Index *index_min(Ir *ir, const Index *left, const Index *right)
{
    return extreme(ir, TERM_MIN, left, right);
}

const Index *index_max(Ir *ir, const Index *left, const Index *right)
{
    return extreme(ir, TERM_MAX, left, right);
}

int64_t index_coefficient(const Index *index, const Term *term)
{
    for (int i = 0; i < index->count; i++) {
        if (index->parts[i].term == term)
            return index->parts[i].coefficient;
    }
    return 0;
}

const Index *index_recombine(Ir *ir, const Index *index)
{
    for (int i = 0; i < index->count; i++) {
        Part part = index->parts[i];
        if (part.term->kind != TERM_MOD)
            continue;
        const Index *quotient = index_divide(ir, part.term->left, part.term->divisor);
        int64_t weight = wrapping_multiply(part.coefficient, part.term->divisor);
        if (quotient->count != 1 || index_coefficient(index, quotient->parts[0].term) !=
                                        wrapping_multiply(weight, quotient->parts[0].coefficient))
            continue;
        Sum sum;
        sum_start(&sum, 0);
        sum_add(ir, &sum, index, 1);
        sum_add_term(ir, &sum, part.term, wrapping_multiply(part.coefficient, -1));
        sum_add(ir, &sum, quotient, wrapping_multiply(weight, -1));
        sum_add(ir, &sum, part.term->left, part.coefficient);
        return index_recombine(ir, sum_finish(ir, &sum));
    }
    return index;
}
