#include "workload/constant.h"

#include <math.h>

const unsigned char comparison_orders[OP_COUNT] = {
    [OP_LT] = ORDER_LESS,    [OP_LE] = ORDER_LESS | ORDER_EQUAL,
    [OP_GT] = ORDER_GREATER, [OP_GE] = ORDER_GREATER | ORDER_EQUAL,
    [OP_EQ] = ORDER_EQUAL,   [OP_NE] = ORDER_LESS | ORDER_GREATER | ORDER_UNORDERED,
};

static bool truth(Op op, bool less, bool equal, bool greater, bool left, bool right)
{
    if (op == OP_NOT)
        return !left;
    if (op == OP_BOTH || op == OP_EITHER)
        return op == OP_BOTH ? left && right : left || right;
    int order = (less * ORDER_LESS) | (equal * ORDER_EQUAL) | (greater * ORDER_GREATER);
    return comparison_orders[op] & (order ? order : ORDER_UNORDERED);
}

bool constant_truth(Op op, int64_t left, int64_t right)
{
    return truth(op, (left < right), left == right, (left > right), left != 0, right != 0);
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
    case OP_ATAN2:
        return atan2(left, right);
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
        [TYPE_F16] = {11, -13, 65504},
        [TYPE_BF16] = {8, -125, 0x1.fep127},
    };
    if (type == TYPE_F32)
        return (float)value;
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
