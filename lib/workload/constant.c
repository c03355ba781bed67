#include "workload/constant.h"

#include "base/integer.h"

#include <math.h>

Int128 constant_quotient(Int128 dividend, Int128 divisor)
{
    return (dividend / divisor) - (dividend % divisor != 0 && (dividend < 0) != (divisor < 0));
}

static bool truth(Op op, bool less, bool equal, bool greater, bool left, bool right)
{
    switch (op) {
    case OP_LT:
        return less;
    case OP_LE:
        return less || equal;
    case OP_GT:
        return greater;
    case OP_GE:
        return greater || equal;
    case OP_EQ:
        return equal;
    case OP_NE:
        return !equal;
    case OP_BOTH:
        return left && right;
    case OP_EITHER:
        return left || right;
    default:
        return !left;
    }
}

Int128 constant_exact(Op op, int64_t left, int64_t right)
{
    Int128 wide = left;
    switch (op) {
    case OP_ADD:
        return wide + right;
    case OP_SUB:
        return wide - right;
    case OP_MUL:
        return wide * right;
    case OP_DIV:
        return right == 0 ? 0 : constant_quotient(left, right);
    case OP_MOD:
        return right == 0 ? 0 : left - (constant_quotient(left, right) * right);
    case OP_AND:
        return left & right;
    case OP_OR:
        return left | right;
    case OP_XOR:
        return left ^ right;
    case OP_MIN:
        return smaller(left, right);
    case OP_MAX:
        return larger(left, right);
    case OP_SHL:
        return wide * ((Int128)1 << (right & 63));
    case OP_SHR:
        return left >> (right & 63);
    case OP_NEG:
        return -wide;
    case OP_ABS:
        return left < 0 ? -wide : wide;
    default:
        return truth(op, (left < right), left == right, (left > right), left != 0, right != 0);
    }
}

int64_t constant_integer(Op op, int64_t left, int64_t right)
{
    return (int64_t)(uint64_t)constant_exact(op, left, right);
}

static double real_modulo(double left, double right)
{
    double rest = fmod(left, right);
    return rest != 0 && (rest < 0) != (right < 0) ? rest + right : rest;
}

static double (*const functions[OP_COUNT])(double) = {
    [OP_ABS] = fabs,  [OP_EXP] = exp,   [OP_LOG] = log, [OP_SIN] = sin,     [OP_COS] = cos,
    [OP_SQRT] = sqrt, [OP_TANH] = tanh, [OP_ERF] = erf, [OP_FLOOR] = floor, [OP_ROUND] = rint,
};

double constant_real(Op op, double left, double right)
{
    if (functions[op])
        return functions[op](left);
    switch (op) {
    case OP_ADD:
        return left + right;
    case OP_SUB:
        return left - right;
    case OP_MUL:
        return left * right;
    case OP_DIV:
        return left / right;
    case OP_MOD:
        return real_modulo(left, right);
    case OP_MIN:
        return fmin(left, right);
    case OP_MAX:
        return fmax(left, right);
    case OP_POW:
        return pow(left, right);
    case OP_NEG:
        return -left;
    case OP_RSQRT:
        return 1 / sqrt(left);
    case OP_SIGMOID:
        return 1 / (1 + exp(-left));
    default:
        return truth(op, (left < right), left == right, (left > right), left != 0, right != 0);
    }
}

double constant_narrow(Type type, double value)
{
    static const struct {
        int digits, least_exponent;
        double largest;
    } formats[TYPE_COUNT] = {
        [TYPE_F32] = {24, -125, 0x1.fffffep127},
        [TYPE_F16] = {11, -13, 65504},
        [TYPE_BF16] = {8, -125, 0x1.fep127},
    };
    if (type == TYPE_F64 || !isfinite(value))
        return value;
    int exponent = 0;
    frexp(value, &exponent);
    int last_place = (int)larger(exponent, formats[type].least_exponent) - formats[type].digits;
    double rounded = ldexp(rint(ldexp(value, -last_place)), last_place);
    return fabs(rounded) > formats[type].largest ? copysign(INFINITY, value) : rounded;
}

int64_t constant_saturate(Type type, double value)
{
    if (isnan(value))
        return 0;
    if (value >= (double)type_info[type].highest)
        return type_info[type].highest;
    return value <= (double)type_info[type].lowest ? type_info[type].lowest : (int64_t)value;
}
