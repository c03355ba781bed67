/* Compiles the language's operations for a target and a vector length, runs them, and compares each
 * result with one worked out in wider arithmetic. Writes its library in the current folder.
 *
 *     arithmetic casts|operations|functions TARGET LANES [STRIDE]
 *
 * `functions` tries every STRIDE-th f32, so 1 tries them all, and draws other operands in
 * proportion. For a target of another
 * architecture, $EMULATED_CALLER is the shell command that runs fixtures/aarch64/call_cases.c.
 * The TARGET `cuda` is the host as it emulates a GPU, with a GPU's functions in the place of libm.
 * `functions` prints a digest of each one's results, which must not depend on LANES. */
#include "codegen/arithmetic.h"
#include "arithmetic_batch.h"
#include "artifact/link.h"
#include "base/file.h"
#include "base/random.h"
#include "base/text.h"
#include "target/cuda.h"

#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { EXIT_CANNOT_RUN = 77, MOST_ULPS = 4 };

/* Holds any value of any type exactly. */
typedef long double Number;
__extension__ typedef __int128 Wide;

typedef struct {
    Op op; /* OP_COUNT for a cast */
    Type from, to;
    Number constant; /* the right operand, if not 0 */
    const char *name;
} Case;

typedef LIST(Case) Cases;

typedef struct {
    void *library; /* or NULL, and a socket to the emulator */
    int socket;
    bool either_extreme; /* min and max may give either operand where neither is the greater */
} Caller;

static const struct {
    int digits, least_exponent, beyond_exponent;
} formats[] = {
    [TYPE_F64] = {53, -1022, 1024},
    [TYPE_F32] = {24, -126, 128},
    [TYPE_F16] = {11, -14, 16},
    [TYPE_BF16] = {8, -126, 128},
};

typedef struct {
    Number worst;    /* in ulps */
    uint64_t digest; /* of the results that are numbers */
} Tally;

static Batch batch;
static bool without_libm;

static uint64_t get_bits(Type type, const void *array, int index)
{
    uint64_t bits = 0;
    size_t bytes = (size_t)type_info[type].bytes;
    memcpy(&bits, (const char *)array + (bytes * (size_t)index), bytes);
    return bits;
}

static void set_bits(Type type, void *array, int index, uint64_t bits)
{
    size_t bytes = (size_t)type_info[type].bytes;
    memcpy((char *)array + (bytes * (size_t)index), &bits, bytes);
}

static Number get(Type type, const void *array, int index)
{
    uint64_t bits = get_bits(type, array, index);
    if (!type_info[type].is_float)
        return (Number)type_wrap(type, (int64_t)bits);
    int fraction_bits = formats[type].digits - 1;
    int sign_bit = (8 * type_info[type].bytes) - 1;
    Number sign = bits >> sign_bit ? -1 : 1;
    uint64_t one = UINT64_C(1) << fraction_bits;
    uint64_t fraction = bits & (one - 1);
    int field = (int)((bits & ~(UINT64_C(1) << sign_bit)) >> fraction_bits);
    if (field == (2 * formats[type].beyond_exponent) - 1)
        return fraction ? NAN : sign * INFINITY;
    int exponent = formats[type].least_exponent + (field ? field - 1 : 0) - fraction_bits;
    return sign * ldexpl((Number)(field ? one + fraction : fraction), exponent);
}

static Number unit_in_last_place(Type type, Number value)
{
    int exponent = ilogbl(value);
    int least = formats[type].least_exponent;
    return ldexpl(1, (exponent > least ? exponent : least) - formats[type].digits + 1);
}

static Number nearest(Type type, Number value)
{
    if (!isfinite(value))
        return value;
    Number unit = unit_in_last_place(type, value);
    value = rintl(value / unit) * unit;
    return fabsl(value) >= ldexpl(1, formats[type].beyond_exponent) ? value * INFINITY : value;
}

static Number expected_cast(Type from, Type to, Number value)
{
    if (type_info[to].is_float)
        return nearest(to, value);
    if (!type_info[from].is_float)
        return (Number)type_wrap(to, (int64_t)value);
    if (isnan(value))
        return 0;
    value = fminl(fmaxl(value, (Number)type_info[to].lowest), (Number)type_info[to].highest);
    return (Number)(int64_t)value;
}

static Wide floor_quotient(Wide a, Wide b)
{
    return b == 0 ? 0 : (a / b) - (a % b != 0 && (a < 0) != (b < 0));
}

static Wide exact_integer(Op op, Wide a, Wide b)
{
    switch (op) {
    case OP_ADD:
        return a + b;
    case OP_SUB:
        return a - b;
    case OP_MUL:
        return a * b;
    case OP_DIV:
        return floor_quotient(a, b);
    case OP_MOD:
        return b == 0 ? 0 : a - (floor_quotient(a, b) * b);
    case OP_AND:
        return a & b;
    case OP_OR:
        return a | b;
    case OP_XOR:
        return a ^ b;
    case OP_SHL:
        return a * ((Wide)1 << b);
    case OP_SHR:
        return floor_quotient(a, (Wide)1 << b);
    case OP_NEG:
        return -a;
    default:
        return a < 0 ? -a : a;
    }
}

static Number floored_modulo(Number a, Number b)
{
    Number rest = fmodl(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static Number precise_real(Op op, Number a, Number b)
{
    switch (op) {
    case OP_ADD:
        return a + b;
    case OP_SUB:
        return a - b;
    case OP_MUL:
        return a * b;
    case OP_DIV:
        return a / b;
    case OP_MOD:
        return floored_modulo(a, b);
    case OP_ATAN2:
        return atan2l(a, b);
    case OP_POW:
        return powl(a, b);
    case OP_NEG:
        return -a;
    case OP_ABS:
        return fabsl(a);
    case OP_EXP:
        return expl(a);
    case OP_LOG:
        return logl(a);
    case OP_SIN:
        return sinl(a);
    case OP_COS:
        return cosl(a);
    case OP_SQRT:
        return sqrtl(a);
    case OP_RSQRT:
        return 1 / sqrtl(a);
    case OP_TANH:
        return tanhl(a);
    case OP_ERF:
        return erfl(a);
    case OP_SIGMOID:
        return 1 / (1 + expl(-a));
    case OP_FLOOR:
        return floorl(a);
    default:
        return rintl(a);
    }
}

static Number expected(const Case *test, Number a, Number b)
{
    switch (test->op) {
    case OP_COUNT:
        return expected_cast(test->from, test->to, a);
    case OP_MIN:
        return a < b ? a : b;
    case OP_MAX:
        return a > b ? a : b;
    case OP_LT:
        return a < b;
    case OP_LE:
        return a <= b;
    case OP_GT:
        return a > b;
    case OP_GE:
        return a >= b;
    case OP_EQ:
        return a == b;
    case OP_NE:
        return a != b;
    default:
        if (type_info[test->from].is_float)
            return precise_real(test->op, a, b);
        return (Number)type_wrap(test->to,
                                 (int64_t)exact_integer(test->op, (int64_t)a, (int64_t)b));
    }
}

static bool is_approximate(Op op)
{
    return op == OP_POW || op == OP_ATAN2 || (op >= OP_EXP && op <= OP_SIGMOID && op != OP_SQRT);
}

/* Infinity, NaN, the sign of zero, and what a function tends to at infinity must be exact. */
static Number error_in_ulps(const Case *test, Number argument, Number want, Number got)
{
    bool is_float = type_info[test->to].is_float;
    Number rounded = is_float ? nearest(test->to, want) : want;
    if (!is_float || !isfinite(rounded) || !isfinite(got) || want == 0 || isinf(argument)) {
        bool same = got == rounded && !signbit(got) == !signbit(rounded);
        return same || (isnan(got) && isnan(rounded)) ? 0 : INFINITY;
    }
    return fabsl(got - want) / unit_in_last_place(test->to, want);
}

/* Programs count on these, as in sqrt(1 - sin(x) * sin(x)), though 4 ulp would allow otherwise. */
static bool breaks_a_rule(Op op, Number argument, Number got)
{
    bool bounded = op == OP_SIN || op == OP_COS || op == OP_TANH;
    return (bounded && fabsl(got) > 1) ||
           ((op == OP_COS || op == OP_EXP) && argument == 0 && got != 1);
}

static bool call(const Caller *caller)
{
    if (caller->library) {
        call_batch(caller->library, &batch);
        return true;
    }
    return send(caller->socket, &batch, sizeof batch, MSG_NOSIGNAL) == sizeof batch &&
           recv(caller->socket, batch.result, sizeof batch.result, MSG_WAITALL) ==
               sizeof batch.result;
}

static bool check_batch(const Case *test, const Caller *caller, Tally *tally)
{
    batch.from_bytes = (uint64_t)type_info[test->from].bytes;
    batch.to_bytes = (uint64_t)type_info[test->to].bytes;
    if (!call(caller))
        return false;
    for (int i = 0; i < BATCH; i++) {
        Number a = get(test->from, batch.left, i);
        Number b = test->constant != 0 ? test->constant : get(test->from, batch.right, i);
        Number want = expected(test, a, b);
        /* C leaves pow of a signalling NaN open, even where a quiet one gives 1. */
        if (test->op == OP_POW && want == 1 && (isnan(a) || isnan(b)))
            continue;
        Number got = get(test->to, batch.result, i);
        Number error = error_in_ulps(test, a, want, got);
        if (caller->either_extreme && (test->op == OP_MIN || test->op == OP_MAX) &&
            !islessgreater(a, b))
            error = fminl(error, error_in_ulps(test, a, a, got));
        tally->worst = fmaxl(tally->worst, error);
        if (!isnan(got))
            tally->digest = (tally->digest * 31) + get_bits(test->to, batch.result, i);
        if (error > (is_approximate(test->op) ? MOST_ULPS : 0.5L) ||
            breaks_a_rule(test->op, a, got)) {
            printf("%s of %.21Lg, %.21Lg gave %.21Lg, not %.21Lg\n", test->name, a, b, got, want);
            return false;
        }
    }
    return true;
}

static uint64_t real_bits(Type type, double value)
{
    union {
        uint64_t bits;
        double wide;
        float single;
    } number = {0};
    if (type == TYPE_F64)
        number.wide = value;
    else
        number.single = (float)value;
    return number.bits;
}

/* Mostly a value at or beside a limit of some type, or a tie of rounding to one. */
static uint64_t awkward_bits(Type type, Random *random)
{
    static const double reals[] = {0,       0.5,      1,        1.5,        2.5,      127,
                                   128,     255,      256,      32767,      32768,    65504,
                                   65520,   65535,    0x1p31,   0x1p32,     0x1p63,   0x1p-14,
                                   0x1p-25, 0x1p-126, 0x1p-134, 0x1.ffp127, INFINITY, NAN};
    uint64_t bits = random_bits(random);
    uint64_t nudge = (uint64_t)random_below(random, 3) - 1;
    int64_t style = random_below(random, 4);
    int sign = random_below(random, 2) ? 1 : -1;
    /* One bit more than bf16 or f16 holds. */
    uint64_t tie = random_below(random, 2) ? 0x101 | bits >> 56 : 0x801 | bits >> 53;
    if (style == 0 || type == TYPE_F16 || type == TYPE_BF16)
        return bits;
    if (type_info[type].is_float && style == 1)
        return real_bits(type, sign * reals[random_below(random, COUNT(reals))]) + nudge;
    if (type_info[type].is_float)
        return real_bits(type, sign * ldexp((double)tie, (int)random_below(random, 70) - 40)) +
               nudge;
    int width = 8 * type_info[type].bytes;
    if (style == 1)
        return (bits & 1) << (width - 1) ^ nudge;
    return ((uint64_t)sign * ((style == 2 ? tie : bits & 7) << random_below(random, width))) +
           nudge;
}

/* Where functions do their work: from 2^-10 to 2^10, and now and then far beyond, or subnormal. */
static double ordinary_number(Type type, Random *random)
{
    int64_t spread = random_below(random, 8) ? 10 : formats[type].beyond_exponent - 1;
    int lower = random_below(random, 16) ? 0 : formats[type].digits;
    int exponent = (int)(random_below(random, 2 * spread) - spread) - lower;
    return ldexp(random_below(random, 2) ? 1 + random_unit(random) : -1 - random_unit(random),
                 exponent);
}

/* At or near a multiple of pi / 2, where the most bits cancel or the result is nearly 1. */
static double hard_angle(Type type, Random *random)
{
    Number quarters = rintl(ldexpl(random_unit(random), (int)random_below(random, 48)));
    Number miss = ldexpl(random_unit(random) - 0.5, -formats[type].digits / 2);
    return (double)((quarters * acosl(0)) + (random_below(random, 2) ? miss : 0));
}

/* One that takes the power anywhere in the type's range, which magnifies the logarithm's error. */
static double hard_exponent(Type type, double base, Random *random)
{
    int reach = formats[type].beyond_exponent + formats[type].digits;
    double exponent = reach * ((2 * random_unit(random)) - 1) / log2(fabs(base));
    return base < 0 ? rint(exponent) : exponent;
}

static void draw_operands(const Case *test, Random *random, int index)
{
    Type type = test->from;
    double left = ordinary_number(type, random);
    double right = ordinary_number(type, random);
    bool hard = random_below(random, 2);
    if (hard && (test->op == OP_SIN || test->op == OP_COS))
        left = copysign(hard_angle(type, random), left);
    if (hard && (test->op == OP_LOG || test->op == OP_POW) && random_below(random, 2))
        left = 1 + ldexp(random_unit(random) - 0.5,
                         random_below(random, 2) ? 0 : -(int)random_below(random, 24));
    if (hard && test->op == OP_ATAN2)
        right = left * 4 * (random_unit(random) - 0.5);
    if (hard && test->op == OP_POW)
        right = hard_exponent(type, left, random);
    set_bits(type, batch.left, index, real_bits(type, left));
    set_bits(type, batch.right, index, real_bits(type, right));
}

static bool check_function(const Case *test, const Caller *caller, Random *random, uint64_t stride,
                           Tally *tally)
{
    enum { DRAWS_AT_STRIDE_1 = 1 << 28 };
    bool passed = true;
    for (uint64_t drawn = 0; passed && drawn < DRAWS_AT_STRIDE_1 / stride; drawn += BATCH) {
        for (int i = 0; i < BATCH; i++)
            draw_operands(test, random, i);
        passed = check_batch(test, caller, tally);
    }
    bool sweeps = test->from == TYPE_F32 && test->op > OP_POW;
    for (uint64_t bits = 0; passed && sweeps && bits <= UINT32_MAX;) {
        for (int i = 0; i < BATCH; i++, bits += stride)
            set_bits(TYPE_F32, batch.left, i, bits + (random_bits(random) % stride));
        passed = check_batch(test, caller, tally);
    }
    printf("%s: %.2Lf ulp, digest %016llx\n", test->name, tally->worst,
           (unsigned long long)tally->digest);
    return passed;
}

static bool check_case(const Case *test, const Caller *caller, uint64_t stride)
{
    Random random = random_stream(1, test->name);
    for (int i = 0; i < BATCH; i++) {
        bool is_count = test->op == OP_SHL || test->op == OP_SHR;
        set_bits(test->from, batch.left, i, awkward_bits(test->from, &random));
        set_bits(test->from, batch.right, i,
                 is_count ? random_bits(&random) % 64 : awkward_bits(test->from, &random));
    }
    Tally tally = {0};
    return check_batch(test, caller, &tally) &&
           (!is_approximate(test->op) || check_function(test, caller, &random, stride, &tally));
}

static void add_case(Arena *arena, Cases *cases, Case test)
{
    test.name =
        arena_format(arena, "%s(%s,%.19Lg)->%s", test.op == OP_COUNT ? "cast" : op_name(test.op),
                     type_info[test.from].name, test.constant, type_info[test.to].name);
    PUSH(arena, *cases, test);
}

static bool is_comparison(Op op)
{
    return op >= OP_LT && op <= OP_NE;
}

static bool applies(Op op, Type type)
{
    if (type == TYPE_F16 || type == TYPE_BF16 || (op >= OP_BOTH && op <= OP_NOT))
        return false;
    if (type_info[type].is_float)
        return op != OP_SHL && op != OP_SHR && (op < OP_AND || op > OP_XOR);
    return op != OP_POW && op != OP_ATAN2 && op < OP_EXP;
}

static void add_operation(Arena *arena, Cases *cases, Op op, Type type)
{
    Case test = {.op = op, .from = type, .to = is_comparison(op) ? TYPE_U8 : type};
    add_case(arena, cases, test);
    const Number exponents[] = {2, 3, 4, -5, 2.25};
    for (int i = 0; op == OP_POW && i < COUNT(exponents); i++) {
        test.constant = exponents[i];
        add_case(arena, cases, test);
    }
    if ((op != OP_DIV && op != OP_MOD) || type_info[type].is_float)
        return;
    const int64_t divisors[] = {1, 7, 16, -1, -6, type_info[type].highest};
    for (int i = 0; i < COUNT(divisors); i++) {
        test.constant = (Number)type_wrap(type, divisors[i]);
        add_case(arena, cases, test);
    }
}

static Cases list_cases(Arena *arena, const char *group)
{
    Cases cases = {0};
    for (Type type = TYPE_F64; type < TYPE_COUNT; type++) {
        for (Type to = TYPE_F64; to < TYPE_COUNT && same_text(group, "casts"); to++)
            add_case(arena, &cases, (Case){.op = OP_COUNT, .from = type, .to = to});
        for (Op op = OP_ADD; op < OP_COUNT; op++) {
            if (applies(op, type) &&
                same_text(group, is_approximate(op) ? "functions" : "operations"))
                add_operation(arena, &cases, op, type);
        }
    }
    return cases;
}

static void emit_case(Module *module, const Case *test, int number, int lanes)
{
    LLVMBuilderRef builder = module->builder;
    LLVMTypeRef pointer = LLVMPointerTypeInContext(module->context, 0);
    LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(module->context),
                                        (LLVMTypeRef[]){pointer, pointer, pointer}, 3, false);
    LLVMValueRef function =
        module_function(module, arena_format(module->arena, "%d", number), type);
    LLVMSetLinkage(function, LLVMExternalLinkage);
    LLVMPositionBuilderAtEnd(builder, LLVMAppendBasicBlockInContext(module->context, function, ""));
    LLVMValueRef operands[2];
    for (unsigned i = 0; i < 2; i++) {
        operands[i] = LLVMBuildLoad2(builder, module_type(module, test->from, lanes),
                                     LLVMGetParam(function, i), "");
        LLVMSetAlignment(operands[i], 1);
    }
    if (test->constant != 0)
        operands[1] = type_info[test->from].is_float
                          ? emit_real(module, test->from, lanes, (double)test->constant)
                          : emit_integer(module, test->from, lanes, (int64_t)test->constant);
    LLVMValueRef value = test->op == OP_COUNT
                             ? emit_cast(module, test->from, test->to, operands[0])
                             : emit_operation(module, test->op, test->from, operands[0],
                                              test->op >= OP_NEG ? NULL : operands[1]);
    if (is_comparison(test->op))
        value = LLVMBuildZExt(builder, value, module_type(module, test->to, lanes), "");
    LLVMSetAlignment(LLVMBuildStore(builder, value, LLVMGetParam(function, 2)), 1);
    LLVMBuildRetVoid(builder);
}

/* It is linked as an export is, so a call to anything but libc and libm fails. */
static Error build_library(Arena *arena, const Task *task, const Cases *cases, int lanes,
                           const char *path)
{
    Module module;
    TRY(module_open(arena, task, "case", &module));
    for (int i = 0; i < cases->count; i++)
        emit_case(&module, &cases->items[i], i, lanes);
    if (without_libm)
        replace_libm(&module);
    Code object;
    TRY(module_finish(&module, success(), CODE_OBJECT, &object));
    return link_shared(arena, object, "arithmetic.so", path);
}

static Error start_emulator(const char *command, Caller *caller)
{
    int ends[2];
    pid_t child = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    if (child < 0)
        return failure("cannot start the emulator");
    if (child == 0) {
        dup2(ends[1], STDIN_FILENO);
        dup2(ends[1], STDOUT_FILENO);
        execl("/bin/sh", "sh", "-c", command, NULL);
        _exit(1);
    }
    close(ends[1]);
    caller->socket = ends[0];
    return success();
}

static Error check_group(Arena *arena, const Task *task, const char *group, int lanes,
                         uint64_t stride)
{
    const char *path = "./arithmetic.so";
    Cases cases = list_cases(arena, group);
    if (cases.count == 0)
        return failure("there is no group named %s", group);
    TRY(build_library(arena, task, &cases, lanes, path));
    Caller caller = {.either_extreme = target_has(&task->target, "neon")};
    const char *emulator = getenv("EMULATED_CALLER");
    if (emulator)
        TRY(start_emulator(emulator, &caller));
    else
        caller.library = dlopen(path, RTLD_NOW);
    if (!emulator && !caller.library)
        return failure("%s", dlerror());
    int wrong = 0;
    batch.lanes = (uint64_t)lanes;
    for (int i = 0; i < cases.count; i++) {
        batch.number = (uint64_t)i;
        wrong += !check_case(&cases.items[i], &caller, stride);
    }
    if (caller.library)
        dlclose(caller.library);
    return wrong > 0 ? failure("%d of %d cases are wrong", wrong, cases.count) : success();
}

int main(int argc, char **argv)
{
    if (argc < 4) {
        fprintf(stderr, "usage: arithmetic casts|operations|functions TARGET LANES [STRIDE]\n");
        return 2;
    }
    Arena arena = {0};
    Task task = {0};
    without_libm = same_text(argv[2], "cuda");
    Error error = without_libm ? cuda_host_target(&arena, &task.target)
                               : target_from_name(&arena, argv[2], &task.target);
    bool foreign =
        !error.failed && !getenv("EMULATED_CALLER") && target_runs_here(&task.target).failed;
    if (!error.failed && !foreign)
        error = check_group(&arena, &task, argv[1], (int)strtol(argv[3], NULL, 10),
                            argc > 4 ? strtoull(argv[4], NULL, 10) : 8192);
    if (error.failed)
        fprintf(stderr, "%s\n", error.message);
    arena_free(&arena);
    return foreign ? EXIT_CANNOT_RUN : error.failed;
}
