/* The instructions that compute one register from others. */
#include "ptx.h"

#include <math.h>
#include <string.h>

__extension__ typedef __int128 Wide;

typedef enum {
    ADD,
    SUB,
    MUL,
    MAD,
    FMA,
    DIV,
    REM,
    MIN,
    MAX,
    NEG,
    ABS,
    SQRT,
    RCP,
    COPYSIGN,
    AND,
    OR,
    XOR,
    NOT,
    SHL,
    SHR,
    SHF,
    BFE,
    BFI,
    PRMT,
    CLZ,
    SELP,
    SETP,
    CVT,
    OPCODES
} Opcode;

static const char *const opcodes[OPCODES] = {
    "add", "sub",  "mul", "mad",      "fma", "div",  "rem",  "min", "max", "neg",
    "abs", "sqrt", "rcp", "copysign", "and", "or",   "xor",  "not", "shl", "shr",
    "shf", "bfe",  "bfi", "prmt",     "clz", "selp", "setp", "cvt"};

/* Each comparison, as the outcomes for which it holds. */
enum { LESS = 1, EQUAL = 2, MORE = 4, UNORDERED = 8 };
static const char *const comparisons[] = {"",    "lt",  "eq",  "le",  "gt",  "ne",  "ge", "num",
                                          "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"};

static bool is_float(PtxType type)
{
    return type.kind == FLOAT || type.kind == BRAIN_FLOAT;
}

static int fraction_bits(PtxType type)
{
    return type.kind == BRAIN_FLOAT ? 7 : 10;
}

static double to_real(uint64_t bits, PtxType type)
{
    union {
        uint64_t bits;
        double wide;
        float single;
    } number = {bits};
    if (type.bits > 16)
        return type.bits == 64 ? number.wide : number.single;
    int fraction = fraction_bits(type);
    int top = (1 << (15 - fraction)) - 1;
    int exponent = (int)(bits >> fraction) & top;
    double mantissa = (double)(bits & ((1U << fraction) - 1));
    double size = ldexp(mantissa + (exponent ? 1 << fraction : 0),
                        (exponent ? exponent : 1) - (top / 2) - fraction);
    if (exponent == top)
        size = mantissa > 0 ? NAN : INFINITY;
    return bits & 0x8000 ? -size : size;
}

static uint64_t from_real(double real, PtxType type)
{
    union {
        uint64_t bits;
        double wide;
        float single;
    } number = {0};
    if (type.bits == 64)
        number.wide = real;
    else
        number.single = (float)real;
    if (type.bits > 16)
        return number.bits;
    int fraction = fraction_bits(type);
    int top = (1 << (15 - fraction)) - 1;
    if (isnan(real))
        return 0x7FFF;
    double exponent = fmin(fmax(logb(real) + (top >> 1), 1), top);
    double steps = nearbyint(ldexp(fabs(real), fraction + (top >> 1) - (int)exponent));
    return (signbit(real) ? 0x8000 : 0) |
           (uint64_t)fmin(ldexp(exponent - 1, fraction) + steps, top << fraction);
}

static Wide to_whole(uint64_t bits, PtxType type)
{
    return type.kind == SIGNED ? (Wide)(int64_t)extended(bits, type) : (Wide)extended(bits, type);
}

static double real_result(const Instruction *instruction, double a, double b, double c)
{
    switch (instruction->variant) {
    case ADD:
        return a + b;
    case SUB:
        return a - b;
    case MUL:
        return a * b;
    case DIV:
        return a / b;
    case MIN:
        return fmin(a, b);
    case MAX:
        return fmax(a, b);
    case NEG:
        return -a;
    case ABS:
        return fabs(a);
    case SQRT:
        return sqrt(a);
    case RCP:
        return 1 / a;
    case COPYSIGN:
        return copysign(b, a);
    default:
        return instruction->type.bits == 64 ? fma(a, b, c) : fmaf((float)a, (float)b, (float)c);
    }
}

static uint64_t permute_bytes(uint64_t both, uint64_t selectors)
{
    uint64_t result = 0;
    for (int i = 0; i < 4; i++, selectors >>= 4) {
        uint64_t byte = both >> (8 * (selectors & 7)) & 0xFF;
        result |= (selectors & 8 ? (byte >> 7) * 0xFF : byte) << (8 * i);
    }
    return result;
}

static uint64_t bit_result(const Instruction *instruction, const uint64_t *in)
{
    PtxType type = instruction->type;
    uint64_t both = (uint32_t)in[0] | in[1] << 32;
    uint32_t count = (uint32_t)in[1] < 64 ? (uint32_t)in[1] : 64;
    switch (instruction->variant) {
    case AND:
        return in[0] & in[1];
    case OR:
        return in[0] | in[1];
    case XOR:
        return in[0] ^ in[1];
    case NOT:
        return ~in[0];
    case SHL:
        return count < 64 ? in[0] << count : 0;
    case SHR:
        return (uint64_t)(to_whole(in[0], type) >> count);
    case SHF:
        count =
            has_modifier(instruction, "wrap") ? in[2] & 31 : (uint32_t)fmin((uint32_t)in[2], 32);
        return has_modifier(instruction, "l") ? both << count >> 32 : both >> count;
    case BFE:
        return extended((uint64_t)(to_whole(in[0], type) >> count),
                        (PtxType){type.kind, (int)(in[2] & 0xFF)});
    case BFI: {
        uint64_t field = extended(UINT64_MAX, (PtxType){BITS, (int)in[3]}) << in[2];
        return (in[1] & ~field) | (in[0] << in[2] & field);
    }
    case PRMT:
        return permute_bytes(both, in[2]);
    case CLZ:
        return extended(in[0], type) ? (uint64_t)__builtin_clzll(in[0] << (64 - type.bits))
                                     : (uint64_t)type.bits;
    default:
        return in[2] & 1 ? in[0] : in[1];
    }
}

static uint64_t whole_result(const Instruction *instruction, const uint64_t *in)
{
    Wide a = to_whole(in[0], instruction->type);
    Wide b = to_whole(in[1], instruction->type);
    Wide product = 0;
    switch (instruction->variant) {
    case ADD:
        return in[0] + in[1];
    case SUB:
        return in[0] - in[1];
    case DIV:
        return b ? (uint64_t)(a / b) : UINT64_MAX;
    case REM:
        return b ? (uint64_t)(a % b) : UINT64_MAX;
    case MIN:
        return a < b ? in[0] : in[1];
    case MAX:
        return a > b ? in[0] : in[1];
    case NEG:
        return -in[0];
    case ABS:
        return a < 0 ? -in[0] : in[0];
    default:
        (void)__builtin_mul_overflow(a, b, &product);
        return (uint64_t)(product >>
                          (has_modifier(instruction, "hi") ? instruction->type.bits : 0)) +
               in[2];
    }
}

static uint64_t comparison_result(const Instruction *instruction, const uint64_t *in)
{
    PtxType type = instruction->type;
    long double a = is_float(type) ? to_real(in[0], type) : (long double)to_whole(in[0], type);
    long double b = is_float(type) ? to_real(in[1], type) : (long double)to_whole(in[1], type);
    int outcome = (a < b ? LESS : 0) | (a == b ? EQUAL : 0) | (a > b ? MORE : 0);
    return ((instruction->variant - OPCODES) & (outcome ? outcome : UNORDERED)) != 0;
}

static uint64_t conversion_result(const Instruction *instruction, uint64_t bits)
{
    static const struct {
        const char *name;
        double (*round)(double);
    } roundings[] = {{"rni", nearbyint}, {"rzi", trunc}, {"rmi", floor}, {"rpi", ceil}};
    PtxType to = instruction->type;
    if (!is_float(instruction->source)) {
        Wide whole = to_whole(bits, instruction->source);
        return is_float(to) ? from_real(to.bits == 32 ? (float)whole : (double)whole, to)
                            : extended((uint64_t)whole, to);
    }
    double real = to_real(bits, instruction->source);
    for (int i = 0; i < COUNT(roundings); i++)
        real = has_modifier(instruction, roundings[i].name) ? roundings[i].round(real) : real;
    if (is_float(to))
        return from_real(real, to);
    Wide most = ((Wide)1 << (to.bits - (to.kind == SIGNED))) - 1;
    Wide least = to.kind == SIGNED ? -most - 1 : 0;
    /* PTX's own rule for NaN. */
    if (isnan(real))
        return instruction->source.bits == 64 || to.bits == 64 ? UINT64_C(1) << (to.bits - 1) : 0;
    return (uint64_t)(real >= (double)most ? most : (Wide)fmax(real, (double)least));
}

static uint64_t result_of(const Instruction *instruction, const uint64_t *in)
{
    PtxType type = instruction->type;
    if (instruction->variant > OPCODES)
        return comparison_result(instruction, in);
    if (instruction->variant == CVT)
        return conversion_result(instruction, in[0]);
    if (instruction->variant >= AND)
        return bit_result(instruction, in);
    if (!is_float(type))
        return whole_result(instruction, in);
    return from_real(
        real_result(instruction, to_real(in[0], type), to_real(in[1], type), to_real(in[2], type)),
        type);
}

static Error compute(Thread *thread, const Instruction *instruction)
{
    uint64_t in[MOST_OPERANDS] = {0};
    for (int at = 1; at < instruction->count; at++)
        in[at - 1] = operand_value(thread, instruction, at);
    thread->registers[instruction->operands[0].registers[0]] = result_of(instruction, in);
    return success();
}

/* add.cc, addc, sub.cc and subc, of which wider numbers are made. */
static Error compute_with_carry(Thread *thread, const Instruction *instruction)
{
    PtxType type = {UNSIGNED, instruction->type.bits};
    Wide left = to_whole(operand_value(thread, instruction, 1), type);
    Wide right = to_whole(operand_value(thread, instruction, 2), type);
    right += instruction->text[3] == 'c' && thread->carry;
    Wide result = instruction->text[0] == 'a' ? left + right : left - right;
    if (has_modifier(instruction, "cc"))
        thread->carry = result >> type.bits != 0;
    thread->registers[instruction->operands[0].registers[0]] = (uint64_t)result;
    return success();
}

Error decode_arithmetic(Instruction *instruction)
{
    instruction->operation = compute_with_carry;
    if (has_opcode(instruction, "add.cc") || has_opcode(instruction, "sub.cc") ||
        has_opcode(instruction, "addc") || has_opcode(instruction, "subc"))
        return success();
    static const char *const unknown[] = {"cc",  "sat", "ftz",   "rz",     "rm",    "rp",   "NaN",
                                          "and", "or",  "f16x2", "bf16x2", "s16x2", "u16x2"};
    int opcode = 0;
    while (opcode < OPCODES && !has_opcode(instruction, opcodes[opcode]))
        opcode++;
    for (int i = 0; i < COUNT(unknown); i++)
        opcode = has_modifier(instruction, unknown[i]) ? OPCODES : opcode;
    for (int i = 1; i < COUNT(comparisons) && opcode == SETP; i++)
        opcode = has_modifier(instruction, comparisons[i]) ? OPCODES + i : opcode;
    instruction->variant = opcode;
    instruction->operation = compute;
    return opcode == OPCODES || opcode == SETP ? failure("%s is not interpreted", instruction->text)
                                               : success();
}
