#include "workload/span.h"

Span span_of_type(Type type)
{
    return (Span){type_info[type].lowest, type_info[type].highest};
}

Span span_hull(Span left, Span right)
{
    return (Span){smaller(left.low, right.low), larger(left.high, right.high)};
}

SpanScope span_scope(const Workload *workload)
{
    SpanScope scope = {0};
    for (int i = 0; i < VARIABLE_COUNT; i++)
        scope.variables[i] = (Span){0, INT64_MAX};
    for (int i = 0; workload && i < workload->sizes.count; i++)
        scope.variables[FIRST_SIZE + i].high = workload->sizes.items[i].bound;
    return scope;
}

Span span_wrapped(Type type, Int128 low, Int128 high)
{
    Span ends = {type_wrap(type, (int64_t)(uint64_t)low), type_wrap(type, (int64_t)(uint64_t)high)};
    /* Put this way round, nothing overflows. */
    bool unbroken = high - ends.high == low - ends.low;
    return unbroken ? ends : span_of_type(type);
}

/* For an operation that is monotone in each operand while the other is fixed. */
static Span corners(Op op, Type type, Span left, Span right)
{
    Int128 low = constant_exact(op, left.low, right.low);
    Int128 high = low;
    int count = right.low == right.high ? 2 : 4; /* a division is slow, so none is done twice */
    for (int corner = 1; corner < count; corner++) {
        Int128 value = constant_exact(op, corner & 1 ? left.high : left.low,
                                      corner & 2 ? right.high : right.low);
        low = value < low ? value : low;
        high = value > high ? value : high;
    }
    return span_wrapped(type, low, high);
}

/* Were it inlined, GCC would pass every operand of span_apply through memory, which stalls. */
static __attribute__((noinline)) Span quotient(Type type, Span left, Span right)
{
    if (right.low > 0 || right.high < 0)
        return corners(OP_DIV, type, left, right);
    Span span = {0, 0};
    if (right.low < 0)
        span = span_hull(span, corners(OP_DIV, type, left, (Span){right.low, -1}));
    if (right.high > 0)
        span = span_hull(span, corners(OP_DIV, type, left, (Span){1, right.high}));
    return span;
}

static Span remainder_span(Span left, Span right)
{
    if (right.low == right.high && right.low > 0 &&
        floor_divide(left.low, right.low) == floor_divide(left.high, right.low))
        return (Span){floor_modulo(left.low, right.low), floor_modulo(left.high, right.low)};
    Span span = {right.low < 0 ? right.low + 1 : 0, right.high > 0 ? right.high - 1 : 0};
    if (left.low >= 0)
        span.high = smaller(span.high, left.high);
    return span;
}

/* The bits from the highest that varies within either span, down. */
static int64_t varying_bits(Span left, Span right)
{
    uint64_t bits = (uint64_t)(left.low ^ left.high) | (uint64_t)(right.low ^ right.high);
    return bits ? (int64_t)(UINT64_MAX >> __builtin_clzll(bits)) : 0;
}

static Span bitwise(Op op, Type type, Span left, Span right)
{
    int64_t varying = varying_bits(left, right);
    int64_t fixed = constant_integer(op, left.low, right.low) & ~varying;
    Span span = varying < 0 ? span_of_type(type) : span_wrapped(type, fixed, fixed | varying);
    if (op == OP_AND && left.low >= 0)
        span = (Span){larger(span.low, 0), smaller(span.high, left.high)};
    if (op == OP_AND && right.low >= 0)
        span = (Span){larger(span.low, 0), smaller(span.high, right.high)};
    return span;
}

static Span magnitude(Type type, Span span)
{
    Span ends = corners(OP_ABS, type, span, span);
    if (span.low == type_info[type].lowest && span.low < 0 && span.low != span.high)
        return span_of_type(type); /* the lowest value is its own magnitude */
    return span.low < 0 && span.high > 0 ? span_hull(ends, (Span){0, 0}) : ends;
}

Span span_apply(Op op, Type type, Span left, Span right)
{
    if (left.low == left.high && right.low == right.high)
        return corners(op, type, left, right);
    switch (op) {
    case OP_ADD: /* the reference adds long runs of these */
        return span_wrapped(type, (Int128)left.low + right.low, (Int128)left.high + right.high);
    case OP_DIV:
        return quotient(type, left, right);
    case OP_MOD:
        return remainder_span(left, right);
    case OP_AND:
    case OP_OR:
    case OP_XOR:
        return bitwise(op, type, left, right);
    case OP_ABS:
        return magnitude(type, left);
    case OP_SHL:
    case OP_SHR:
        if (right.low >> 6 != right.high >> 6) /* the count is taken modulo 64 */
            return corners(op, type, left, (Span){0, 63});
        return corners(op, type, left, right);
    default:
        return corners(op, type, left, right);
    }
}

static Certainty comparison(SpanScope *scope, const Expr *left, Op op, const Expr *right)
{
    if (type_info[left->type].is_float) {
        RealSpan a = span_of_real(scope, left);
        RealSpan b = span_of_real(scope, right);
        int unordered = a.maybe_nan || b.maybe_nan ? ORDER_UNORDERED : 0;
        return compare_orders(op, POSSIBLE_ORDERS(a, b) | unordered);
    }
    Span a = span_of(scope, left);
    Span b = span_of(scope, right);
    return compare_orders(op, POSSIBLE_ORDERS(a, b));
}

Certainty span_truth(SpanScope *scope, const Expr *expr)
{
    if (!tree_is_truth(expr)) {
        Expr zero = {.kind = type_info[expr->type].is_float ? EXPR_FLOAT : EXPR_INTEGER,
                     .type = expr->type};
        return comparison(scope, expr, OP_NE, &zero);
    }
    if (op_compares(expr->op))
        return comparison(scope, expr->operands[0], expr->op, expr->operands[1]);
    Certainty left = span_truth(scope, expr->operands[0]);
    if (expr->op == OP_NOT)
        return SURELY - left;
    Certainty right = span_truth(scope, expr->operands[1]);
    return (Certainty)(expr->op == OP_BOTH ? smaller(left, right) : larger(left, right));
}

static Span cast_span(SpanScope *scope, Type type, const Expr *operand)
{
    if (!type_info[operand->type].is_float) {
        Span span = span_of(scope, operand);
        return span_wrapped(type, span.low, span.high);
    }
    RealSpan real = span_of_real(scope, operand);
    Span span = {constant_saturate(type, real.low), constant_saturate(type, real.high)};
    return real.maybe_nan ? span_hull(span, (Span){0, 0}) : span;
}

static Span select_span(SpanScope *scope, const Expr *select)
{
    Certainty truth = span_truth(scope, select->operands[0]);
    if (truth != PERHAPS)
        return span_of(scope, select->operands[truth == SURELY ? 1 : 2]);
    return span_hull(span_of(scope, select->operands[1]), span_of(scope, select->operands[2]));
}

static Span apply_span(SpanScope *scope, const Expr *expr)
{
    if (tree_is_truth(expr)) {
        Certainty truth = span_truth(scope, expr);
        return (Span){truth == SURELY, truth != NEVER};
    }
    Span left = span_of(scope, expr->operands[0]);
    Span right = expr->count > 1 ? span_of(scope, expr->operands[1]) : left;
    return span_apply(expr->op, expr->type, left, right);
}

Span span_of(SpanScope *scope, const Expr *expr)
{
    scope->work++;
    switch (expr->kind) {
    case EXPR_AXIS:
    case EXPR_SIZE:
        return scope->variables[tree_variable(expr)];
    case EXPR_READ: /* a read that fails its check gives no element of the tensor */
        return scope->tensors && !expr->checked ? scope->tensors[expr->index]
                                                : span_of_type(expr->type);
    case EXPR_CAST:
        return cast_span(scope, expr->type, expr->operands[0]);
    case EXPR_BITS:
        return span_of_type(expr->type);
    case EXPR_APPLY:
        return apply_span(scope, expr);
    case EXPR_SELECT:
        return select_span(scope, expr);
    default:
        return (Span){expr->integer, expr->integer};
    }
}
