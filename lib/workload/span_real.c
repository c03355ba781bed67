/* Intervals of floats, for indices and conditions that pass through them, as in a resize. */
#include "workload/span.h"

#include <math.h>

static const RealSpan anything = {-INFINITY, INFINITY, true};

static RealSpan hull(RealSpan left, RealSpan right)
{
    return (RealSpan){fmin(left.low, right.low), fmax(left.high, right.high),
                      left.maybe_nan || right.maybe_nan};
}

static double magnitude(RealSpan span)
{
    return fmax(fabs(span.low), fabs(span.high));
}

/* Sixteen units in the last place, which covers approximate functions. */
static double slack(Type type)
{
    return type == TYPE_F64 ? 0x1p-48 : 0x1p-19;
}

/* A value may be rounded to its type or kept wider, and a subnormal may be flushed. */
static RealSpan rounded(Type type, RealSpan span)
{
    RealSpan narrow = {constant_narrow(type, span.low), constant_narrow(type, span.high), false};
    span = hull(span, narrow);
    if (span.low > 0 && span.low < 0x1p-126)
        span.low = 0;
    if (span.high < 0 && span.high > -0x1p-126)
        span.high = 0;
    return span;
}

static RealSpan widened(Type type, RealSpan span, double below, double above)
{
    span.low -= below * slack(type);
    span.high += above * slack(type);
    span = rounded(type, span);
    return isfinite(span.low) && isfinite(span.high) ? span : anything;
}

static RealSpan corners(Op op, RealSpan left, RealSpan right)
{
    RealSpan span = {INFINITY, -INFINITY, left.maybe_nan || right.maybe_nan};
    for (int corner = 0; corner < 4; corner++) {
        double value = constant_real(op, corner & 1 ? left.high : left.low,
                                     corner & 2 ? right.high : right.low);
        if (isnan(value))
            return anything;
        span = hull(span, (RealSpan){value, value, false});
    }
    return span;
}

/* Where signs differ, the error follows the operands and not the result. */
static RealSpan sum(Type type, RealSpan left, RealSpan right)
{
    return widened(type, corners(OP_ADD, left, right), fabs(left.low) + fabs(right.low),
                   fabs(left.high) + fabs(right.high));
}

static RealSpan extreme(Op op, RealSpan left, RealSpan right)
{
    RealSpan span = corners(op, left, right);
    span = left.maybe_nan ? hull(span, right) : span;
    return right.maybe_nan ? hull(span, left) : span;
}

static RealSpan inexact(Op op, Type type, RealSpan left, RealSpan right)
{
    if ((op == OP_DIV && right.low <= 0 && right.high >= 0) ||
        ((op == OP_POW || op == OP_RSQRT) && left.low <= 0))
        return anything;
    RealSpan span = corners(op, left, right);
    return widened(type, span, fabs(span.low), fabs(span.high));
}

static RealSpan operation(Op op, Type type, RealSpan left, RealSpan right)
{
    switch (op) {
    case OP_ADD:
        return sum(type, left, right);
    case OP_SUB:
        return sum(type, left, corners(OP_NEG, right, right));
    case OP_MIN:
    case OP_MAX:
        return extreme(op, left, right);
    case OP_NEG:
    case OP_FLOOR:
    case OP_ROUND:
        return corners(op, left, left);
    case OP_ABS:
        return (RealSpan){fmax(0, fmax(left.low, -left.high)), magnitude(left), left.maybe_nan};
    case OP_ATAN2:
        return widened(type, (RealSpan){-M_PI, M_PI, left.maybe_nan || right.maybe_nan}, M_PI,
                       M_PI);
    case OP_SIN:
    case OP_COS:
        return widened(type, (RealSpan){-1, 1, left.maybe_nan || isinf(magnitude(left))}, 1, 1);
    default:
        return inexact(op, type, left, right);
    }
}

static RealSpan integer_span(SpanScope *scope, const Expr *expr)
{
    Span span = span_of(scope, expr);
    RealSpan real = {(double)span.low, (double)span.high, false};
    /* Beyond 2^53 these ends were themselves rounded. */
    if (magnitude(real) >= 0x1p53)
        return widened(TYPE_F64, real, fabs(real.low), fabs(real.high));
    return real;
}

RealSpan span_of_real(SpanScope *scope, const Expr *expr)
{
    scope->work++;
    if (!type_info[expr->type].is_float || tree_is_truth(expr))
        return integer_span(scope, expr);
    if (expr->kind == EXPR_FLOAT && !isnan(expr->real))
        return rounded(expr->type, (RealSpan){expr->real, expr->real, false});
    if (expr->kind == EXPR_CAST)
        return rounded(expr->type, span_of_real(scope, expr->operands[0]));
    if (expr->kind == EXPR_SELECT) {
        Certainty truth = span_truth(scope, expr->operands[0]);
        if (truth != PERHAPS)
            return span_of_real(scope, expr->operands[truth == SURELY ? 1 : 2]);
        return hull(span_of_real(scope, expr->operands[1]), span_of_real(scope, expr->operands[2]));
    }
    if (expr->kind != EXPR_APPLY)
        return anything;
    RealSpan left = span_of_real(scope, expr->operands[0]);
    RealSpan right = expr->count > 1 ? span_of_real(scope, expr->operands[1]) : left;
    return operation(expr->op, expr->type, left, right);
}
