/* Indices and extents as polynomials. Their atoms are axes, sizes, and the quotients, remainders,
 * minima and maxima that do not simplify. Unlike those of ir/index.h, atoms may multiply one
 * another, as a reshape of run-time sizes needs:
 *
 *     (b * L + i) / L  ->  b        where i < L
 *     k / 32 * 32 + k % 32  ->  k
 */
#include "base/integer.h"
#include "graph/graph.h"

#include <math.h>

enum { MOST_FACTORS = 6, MOST_MONOMIALS = 24 };

typedef struct {
    int64_t coefficient;
    int count;
    Formula factors[MOST_FACTORS]; /* sorted */
} Monomial;

typedef struct {
    int count;
    bool overflowed;
    Monomial terms[MOST_MONOMIALS]; /* sorted, so the constant is last */
} Polynomial;

/* By structure, so that a task's text does not depend on what else its network holds. */
static int compare_atoms(Formula left, Formula right)
{
    if (left == right)
        return 0;
    int order = COMPARE(left->kind, right->kind);
    if (order == 0)
        order = left->kind == FORMULA_CALL ? strcmp(left->name, right->name)
                                           : COMPARE(left->integer, right->integer);
    order = order ? order : COMPARE(left->count, right->count);
    for (int i = 0; i < left->count && order == 0; i++)
        order = compare_atoms(left->operands[i], right->operands[i]);
    return order;
}

static int compare_monomials(const Monomial *left, const Monomial *right)
{
    int order = COMPARE(right->count, left->count);
    for (int i = 0; i < left->count && order == 0; i++)
        order = compare_atoms(left->factors[i], right->factors[i]);
    return order;
}

static void add_monomial(Polynomial *sum, Monomial term)
{
    int at = 0;
    while (at < sum->count && compare_monomials(&sum->terms[at], &term) < 0)
        at++;
    Monomial *place = &sum->terms[at];
    if (at < sum->count && compare_monomials(place, &term) == 0) {
        sum->overflowed |=
            __builtin_add_overflow(place->coefficient, term.coefficient, &term.coefficient);
        memmove(place, place + 1, (size_t)(--sum->count - at) * sizeof term);
    }
    sum->overflowed |= sum->count == MOST_MONOMIALS || term.coefficient == INT64_MIN;
    if (term.coefficient != 0 && !sum->overflowed) {
        memmove(place + 1, place, (size_t)(sum->count++ - at) * sizeof term);
        *place = term;
    }
}

/* Adds `term` times `formula`. */
static void add_product(Polynomial *sum, Monomial term, Formula formula)
{
    bool subtracts = is_call(formula, "-");
    if (sum->overflowed || !formula->is_index) {
        sum->overflowed = true;
    } else if (formula->kind == FORMULA_INTEGER) {
        sum->overflowed =
            __builtin_mul_overflow(term.coefficient, formula->integer, &term.coefficient);
        add_monomial(sum, term);
    } else if (subtracts || is_call(formula, "+")) {
        if (formula->count == 2)
            add_product(sum, term, formula->operands[0]);
        term.coefficient *= subtracts ? -1 : 1;
        add_product(sum, term, formula->operands[formula->count - 1]);
    } else if (is_call(formula, "*")) {
        Polynomial left = {0};
        add_product(&left, term, formula->operands[0]);
        sum->overflowed = left.overflowed;
        for (int i = 0; i < left.count; i++)
            add_product(sum, left.terms[i], formula->operands[1]);
    } else {
        sum->overflowed = term.count == MOST_FACTORS;
        if (sum->overflowed)
            return;
        int at = term.count++;
        for (; at > 0 && compare_atoms(term.factors[at - 1], formula) > 0; at--)
            term.factors[at] = term.factors[at - 1];
        term.factors[at] = formula;
        add_monomial(sum, term);
    }
}

static Monomial constant_term(int64_t value)
{
    return (Monomial){.coefficient = value};
}

static Polynomial expand(Formula formula)
{
    Polynomial sum = {0};
    add_product(&sum, constant_term(1), formula);
    return sum;
}

static Formula of_monomial(Graph *graph, Monomial term)
{
    Formula product = term.count > 0 ? term.factors[0] : formula_integer(graph, term.coefficient);
    for (int i = 1; i < term.count; i++)
        product = formula_unfolded(graph, "*", product, term.factors[i], true);
    if (term.count == 0 || term.coefficient == 1)
        return product;
    return formula_unfolded(graph, "*", product, formula_integer(graph, term.coefficient), true);
}

/* What is added comes before what is subtracted. */
static Formula of_polynomial(Graph *graph, const Polynomial *sum)
{
    Formula total = NULL;
    for (int i = 0; i < 2 * sum->count; i++) {
        Monomial term = sum->terms[i % sum->count];
        bool subtracts = i >= sum->count;
        if (subtracts != (term.coefficient < 0))
            continue;
        term.coefficient *= subtracts && total ? -1 : 1;
        Formula next = of_monomial(graph, term);
        total = total ? formula_unfolded(graph, subtracts ? "-" : "+", total, next, true) : next;
    }
    return total ? total : formula_integer(graph, 0);
}

/* left + term x right. What overflows is no index, and is left to the language's arithmetic. */
static Formula combine(Graph *graph, Formula left, Monomial term, Formula right)
{
    Polynomial sum = expand(left);
    add_product(&sum, term, right);
    if (!sum.overflowed)
        return of_polynomial(graph, &sum);
    Formula product = formula_unfolded(graph, "*", of_monomial(graph, term), right, false);
    return formula_unfolded(graph, "+", left, product, false);
}

static Monomial without_factor(Monomial term, int factor)
{
    for (term.count--; factor < term.count; factor++)
        term.factors[factor] = term.factors[factor + 1];
    return term;
}

Formula formula_multiply(Graph *graph, Formula left, Formula right)
{
    Polynomial product = expand(formula_unfolded(graph, "*", left, right, true));
    return product.overflowed ? formula_unfolded(graph, "*", left, right, false)
                              : of_polynomial(graph, &product);
}

/* The sum with term x (y % e + e x upper) replaced by term x `whole`, if both digits are there. */
static Formula join_digits(Graph *graph, Formula sum, Monomial term, Formula remainder,
                           Formula upper, Formula whole)
{
    Formula digits = combine(graph, remainder, constant_term(1),
                             formula_multiply(graph, upper, remainder->operands[1]));
    Formula joined = combine(graph, sum, term, combine(graph, whole, constant_term(-1), digits));
    return joined->is_index && formula_divisions(joined) <= formula_divisions(sum) - 2 ? joined
                                                                                       : NULL;
}

/* Undoes a split into a quotient and a remainder. Returns NULL if there is none. */
static Formula recombine(Graph *graph, Formula sum, Monomial term, Formula remainder)
{
    Formula dividend = remainder->operands[0];
    Formula quotient = formula_divide(graph, dividend, remainder->operands[1]);
    Formula joined = join_digits(graph, sum, term, remainder, quotient, dividend);
    Polynomial all = expand(sum);
    for (const Monomial *other = all.terms; other < all.terms + all.count; other++) {
        for (int i = 0; i < other->count && !joined; i++) {
            Formula upper = other->factors[i];
            if (!is_call(upper, "%") || upper->operands[0] != quotient)
                continue;
            Formula period = formula_multiply(graph, upper->operands[1], remainder->operands[1]);
            joined = join_digits(graph, sum, term, remainder, upper,
                                 formula_modulo(graph, dividend, period));
        }
    }
    return joined;
}

Formula formula_add(Graph *graph, Formula left, Formula right)
{
    Formula sum = combine(graph, left, constant_term(1), right);
    Polynomial all = expand(sum);
    for (const Monomial *term = all.terms; term < all.terms + all.count; term++) {
        for (int i = 0; i < term->count; i++) {
            Formula joined = is_call(term->factors[i], "%")
                                 ? recombine(graph, sum, without_factor(*term, i), term->factors[i])
                                 : NULL;
            if (joined)
                return formula_add(graph, joined, formula_integer(graph, 0));
        }
    }
    return sum;
}

Formula formula_subtract(Graph *graph, Formula left, Formula right)
{
    return combine(graph, left, constant_term(-1), right);
}

static bool divide_monomial(Monomial *term, const Monomial *divisor)
{
    for (int i = 0; i < divisor->count; i++) {
        int at = pointer_position((void *const *)term->factors, term->count, divisor->factors[i]);
        if (at == term->count)
            return false;
        *term = without_factor(*term, at);
    }
    bool divides = term->count == 0 || term->coefficient % divisor->coefficient == 0;
    term->coefficient = floor_divide(term->coefficient, divisor->coefficient);
    return divides && term->coefficient != 0;
}

/* dividend = quotient x divisor + rest */
typedef struct {
    Formula quotient, rest;
} Division;

static Division long_division(Graph *graph, Formula dividend, Formula divisor)
{
    Division result = {formula_integer(graph, 0), dividend};
    Polynomial by = expand(divisor);
    for (int step = 0; step < MOST_MONOMIALS && by.count > 0 && by.terms[0].coefficient > 0;
         step++) {
        Polynomial rest = expand(result.rest);
        int at = 0;
        while (at < rest.count && !divide_monomial(&rest.terms[at], &by.terms[0]))
            at++;
        if (at == rest.count)
            break;
        Formula part = of_monomial(graph, rest.terms[at]);
        result.quotient = combine(graph, result.quotient, constant_term(1), part);
        result.rest = formula_subtract(graph, result.rest, formula_multiply(graph, part, divisor));
    }
    return result;
}

static bool lies_below(Graph *graph, Formula index, Formula end)
{
    return formula_at_least(graph, index, 0) &&
           formula_at_least(graph, formula_subtract(graph, end, index), 1);
}

static Formula exact_quotient(Graph *graph, Formula dividend, Formula divisor)
{
    Division division = long_division(graph, dividend, divisor);
    return is_integer(division.rest, 0) ? division.quotient : NULL;
}

/* A factor of the divisor such that the dividend is `parts->quotient` times it, and less than one
 * more; or NULL. With one, (8 * i + j) / 32 is i / 4. */
static Formula shared_factor(Graph *graph, Formula dividend, Formula divisor, Division *parts)
{
    Polynomial sum = expand(dividend);
    for (int i = 0; i < sum.count; i++) {
        Monomial scale = sum.terms[i];
        for (int j = scale.count - 1; j >= 0; j--)
            scale = scale.factors[j]->axes ? without_factor(scale, j) : scale;
        scale.coefficient = common_divisor(scale.coefficient, expand(divisor).terms[0].coefficient);
        Formula factor = of_monomial(graph, scale);
        if (is_integer(factor, 1) || factor == divisor || !exact_quotient(graph, divisor, factor))
            continue;
        *parts = long_division(graph, dividend, factor);
        if (lies_below(graph, parts->rest, factor))
            return factor;
    }
    return NULL;
}

/* The rules below hold for a positive divisor. One that is 0 is the extent of no element. */
static bool can_divide(Graph *graph, Formula left, Formula right)
{
    return !expand(left).overflowed && !right->axes && !is_integer(right, 0) &&
           formula_at_least(graph, right, 0);
}

Formula formula_divide(Graph *graph, Formula left, Formula right)
{
    if (!can_divide(graph, left, right))
        return formula_unfolded(graph, "/", left, right, false);
    Division division = long_division(graph, left, right);
    Formula rest = division.rest;
    if (is_integer(rest, 0) || lies_below(graph, rest, right))
        return division.quotient;
    Division parts;
    Formula factor = shared_factor(graph, rest, right, &parts);
    Formula periods = is_call(rest, "%") ? exact_quotient(graph, rest->operands[1], right) : NULL;
    if (is_integer(rest, -1))
        rest = formula_integer(graph, -1);
    else if (factor)
        rest = formula_divide(graph, parts.quotient, exact_quotient(graph, right, factor));
    else if (periods)
        rest = formula_modulo(graph, formula_divide(graph, rest->operands[0], right), periods);
    else if (is_call(rest, "/"))
        rest = formula_divide(graph, rest->operands[0],
                              formula_multiply(graph, rest->operands[1], right));
    else
        rest = formula_unfolded(graph, "/", rest, right, rest->is_index);
    return combine(graph, division.quotient, constant_term(1), rest);
}

Formula formula_modulo(Graph *graph, Formula left, Formula right)
{
    if (!can_divide(graph, left, right))
        return formula_unfolded(graph, "%", left, right, false);
    Formula rest = long_division(graph, left, right).rest;
    if (is_integer(rest, 0) || lies_below(graph, rest, right))
        return rest;
    Division parts;
    Formula factor = shared_factor(graph, rest, right, &parts);
    if (factor) {
        Formula upper = formula_modulo(graph, parts.quotient, exact_quotient(graph, right, factor));
        return combine(graph, parts.rest, constant_term(1), formula_multiply(graph, upper, factor));
    }
    if (is_call(rest, "%") && exact_quotient(graph, rest->operands[1], right))
        return formula_modulo(graph, rest->operands[0], right);
    return formula_unfolded(graph, "%", rest, right, rest->is_index);
}

typedef struct {
    double low, high;
} Limits;

static Limits limits_of(const Graph *graph, Formula index)
{
    if (!index->is_index)
        return (Limits){-0x1p63, 0x1p63};
    if (index->kind == FORMULA_INTEGER)
        return (Limits){(double)index->integer, (double)index->integer};
    if (index->kind == FORMULA_SIZE) {
        const GraphSize *size = &graph->sizes.items[index->integer];
        return (Limits){(double)size->least, (double)size->bound};
    }
    Limits left = limits_of(graph, index->operands[0]);
    if (index->kind == FORMULA_AXIS)
        return (Limits){0, fmax(left.high - 1, 0)};
    Limits right = limits_of(graph, index->operands[1]);
    if (is_call(index, "%"))
        return (Limits){0, fmax(right.high - 1, 0)};
    const double lefts[] = {left.low, left.high};
    const double rights[] = {right.low, right.high};
    Limits all = {INFINITY, -INFINITY};
    for (int corner = 0; corner < 4; corner++) {
        double a = lefts[corner / 2];
        double b = rights[corner % 2];
        double value = is_call(index, "+")     ? a + b
                       : is_call(index, "-")   ? a - b
                       : is_call(index, "*")   ? a * b
                       : is_call(index, "/")   ? floor(a / fmax(b, 1))
                       : is_call(index, "min") ? fmin(a, b)
                                               : fmax(a, b);
        all = (Limits){fmin(all.low, value), fmax(all.high, value)};
    }
    return all;
}

static Formula extreme(Graph *graph, Formula index, bool highest);

static Formula extreme_of_atom(Graph *graph, Formula atom, bool highest)
{
    if (!atom->axes)
        return atom;
    if (atom->kind == FORMULA_AXIS || is_call(atom, "%"))
        return highest ? formula_subtract(graph, atom->operands[atom->count - 1],
                                          formula_integer(graph, 1))
                       : formula_integer(graph, 0);
    Formula operands[] = {extreme(graph, atom->operands[0], highest),
                          extreme(graph, atom->operands[1], highest)};
    return formula_call(graph, atom->name, operands, 2);
}

/* A bound in terms of the sizes, in which they can still cancel. */
static Formula extreme(Graph *graph, Formula index, bool highest)
{
    Polynomial sum = expand(index);
    if (sum.overflowed || !index->axes || !index->sizes)
        return index;
    Formula total = formula_integer(graph, 0);
    for (const Monomial *term = sum.terms; term < sum.terms + sum.count; term++) {
        Formula product = formula_integer(graph, term->coefficient);
        for (int i = 0; i < term->count; i++) {
            if (term->count > 1 && limits_of(graph, term->factors[i]).low < 0)
                return index;
            Formula end =
                extreme_of_atom(graph, term->factors[i], highest == (term->coefficient > 0));
            product = formula_multiply(graph, product, end);
        }
        total = combine(graph, total, constant_term(1), product);
    }
    return total;
}

/* The sum with a number in the place of a size, or NULL unless it is linear in that size. */
static Formula with_size(Graph *graph, const Polynomial *sum, Formula size, int64_t value)
{
    Polynomial result = {0};
    for (int t = 0; t < sum->count; t++) {
        Monomial term = sum->terms[t];
        int at = pointer_position((void *const *)term.factors, term.count, size);
        bool has_it = at < term.count;
        term = has_it ? without_factor(term, at) : term;
        if (of_monomial(graph, term)->sizes & size->sizes)
            return NULL;
        add_product(&result, term, formula_integer(graph, has_it ? value : 1));
    }
    return result.overflowed ? NULL : of_polynomial(graph, &result);
}

/* Takes a product, a minimum, a maximum or a quotient of sizes apart, so that they can cancel with
 * the rest: L - max(L - 4, 0) is 4 or L. */
static double lowest_by_cases(Graph *graph, Formula index, int depth)
{
    double low = index->is_index ? limits_of(graph, index).low : -INFINITY;
    if (!index->sizes || depth == 0)
        return low;
    Polynomial sum = expand(index);
    for (const Monomial *term = sum.terms; term < sum.terms + sum.count && !sum.overflowed;
         term++) {
        Formula atom = term->factors[0];
        const GraphSize *size = term->count > 1 && atom->kind == FORMULA_SIZE
                                    ? &graph->sizes.items[atom->integer]
                                    : NULL;
        Formula first = size ? with_size(graph, &sum, atom, size->least) : NULL;
        Formula last = first ? with_size(graph, &sum, atom, size->bound) : NULL;
        if (last)
            return fmax(low, fmin(lowest_by_cases(graph, first, depth - 1),
                                  lowest_by_cases(graph, last, depth - 1)));
        if (term->count != 1 || atom->kind != FORMULA_CALL || atom->axes)
            continue;
        Formula rest = combine(graph, index, constant_term(-term->coefficient), atom);
        Monomial times = constant_term(term->coefficient);
        Formula left = atom->operands[0];
        Formula right = atom->operands[1];
        if (is_call(atom, "min") || is_call(atom, "max")) {
            double a = lowest_by_cases(graph, combine(graph, rest, times, left), depth - 1);
            double b = lowest_by_cases(graph, combine(graph, rest, times, right), depth - 1);
            return fmax(low,
                        is_call(atom, "max") == (term->coefficient > 0) ? fmax(a, b) : fmin(a, b));
        }
        if (is_call(atom, "/") && right->kind == FORMULA_INTEGER && right->integer > 0) {
            Formula lost = formula_integer(graph, term->coefficient > 0 ? right->integer - 1 : 0);
            Formula scaled = combine(graph, formula_multiply(graph, rest, right), times,
                                     formula_subtract(graph, left, lost));
            double least = lowest_by_cases(graph, scaled, depth - 1);
            return fmax(low, ceil(least / (double)right->integer));
        }
    }
    return low;
}

double formula_lowest(Graph *graph, Formula index)
{
    enum { MOST_CASES = 4 }; /* one within another */
    return fmax(limits_of(graph, index).low,
                lowest_by_cases(graph, extreme(graph, index, false), MOST_CASES));
}

double formula_highest(Graph *graph, Formula index)
{
    return fmin(limits_of(graph, index).high, limits_of(graph, extreme(graph, index, true)).high);
}

bool formula_at_least(Graph *graph, Formula index, int64_t least)
{
    return index->is_index && formula_lowest(graph, index) >= (double)least;
}

Formula formula_slope(Graph *graph, Formula index, int axis)
{
    Polynomial sum = expand(index);
    Polynomial slope = {0};
    for (const Monomial *term = sum.terms; term < sum.terms + sum.count; term++) {
        for (int i = 0; i < term->count; i++) {
            if (!(term->factors[i]->axes >> axis & 1))
                continue;
            Monomial rest = without_factor(*term, i);
            if (term->factors[i]->kind != FORMULA_AXIS || of_monomial(graph, rest)->axes)
                return NULL;
            add_monomial(&slope, rest);
        }
    }
    return sum.overflowed ? NULL : of_polynomial(graph, &slope);
}

bool formula_is_affine(Graph *graph, Formula formula)
{
    bool affine = formula->is_index;
    for (int axis = 0; axis < GRAPH_AXES && affine; axis++) {
        if (!(formula->axes >> axis & 1))
            continue;
        Formula slope = formula_slope(graph, formula, axis);
        affine = slope && slope->kind == FORMULA_INTEGER;
    }
    return affine;
}

int formula_divisions(Formula formula)
{
    int count =
        formula->is_index && formula->axes && (is_call(formula, "/") || is_call(formula, "%"));
    for (int i = 0; i < formula->count && formula->axes; i++)
        count += formula_divisions(formula->operands[i]);
    return count;
}
