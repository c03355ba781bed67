/* Dot products: the x86 and NEON instructions behind the table of intrinsics. */
#include "base/integer.h"
#include "codegen/emitter.h"
#include "codegen/short_sums.h"
#include "schedule/intrinsics.h"
#include "schedule/narrow.h"

/* By the width of the vectors: 256 bits, then 512. */
static const char *const instructions[][2] = {
    [DOT_VNNI_U8I8] = {"llvm.x86.avx512.vpdpbusd.256", "llvm.x86.avx512.vpdpbusd.512"},
    [DOT_VNNI_I16] = {"llvm.x86.avx512.vpdpwssd.256", "llvm.x86.avx512.vpdpwssd.512"},
    [DOT_MADD_I16] = {"llvm.x86.avx2.pmadd.wd", "llvm.x86.avx512.pmaddw.d.512"},
    [DOT_MADD_U8I8] = {"llvm.x86.avx2.pmadd.wd", "llvm.x86.avx512.pmaddw.d.512"},
    [DOT_MADD_SMALL_U8I8] = {"llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx512.pmaddubs.w.512"},
    [DOT_BF16] = {"llvm.x86.avx512bf16.dpbf16ps.256", "llvm.x86.avx512bf16.dpbf16ps.512"},
};

/* The operands' element types differ between versions of LLVM, so they follow the declaration. */
static LLVMValueRef call(Emitter *emitter, const char *name, LLVMValueRef *operands, unsigned count)
{
    LLVMValueRef function = LLVMGetIntrinsicDeclaration(
        emitter->module->module, LLVMLookupIntrinsicID(name, strlen(name)), NULL, 0);
    for (unsigned i = 0; i < count; i++)
        operands[i] = LLVMBuildBitCast(emitter->builder, operands[i],
                                       LLVMTypeOf(LLVMGetParam(function, i)), "");
    return LLVMBuildCall2(emitter->builder, LLVMGlobalGetValueType(function), function, operands,
                          count, "");
}

static LLVMValueRef resize(Module *module, LLVMValueRef vector, int width)
{
    return value_lanes(vector) == width ? vector : lanes_slice(module, vector, NULL, 0, width);
}

/* The even or the odd bytes of `words`, widened to 16 bits. */
static LLVMValueRef widen_bytes(Emitter *emitter, LLVMValueRef words, bool odd, bool is_signed)
{
    int halves = 2 * (int)LLVMGetVectorSize(LLVMTypeOf(words));
    LLVMValueRef eight = emit_integer(emitter->module, TYPE_I16, halves, 8);
    LLVMValueRef value = LLVMBuildBitCast(emitter->builder, words, LLVMTypeOf(eight), "");
    if (!odd)
        value = LLVMBuildShl(emitter->builder, value, eight, "");
    return LLVMBuildBinOp(emitter->builder, is_signed ? LLVMAShr : LLVMLShr, value, eight, "");
}

static LLVMValueRef emit_x86_dot(Emitter *emitter, const Value *dot, LLVMValueRef operands[3])
{
    const char *name = instructions[dot->integer][value_lanes(operands[0]) > 8];
    LLVMValueRef sum = operands[0];
    if (dot->integer == DOT_MADD_U8I8) { /* vpmaddubsw would saturate */
        for (int odd = 0; odd < 2; odd++) {
            LLVMValueRef pair[] = {widen_bytes(emitter, operands[1], odd, false), NULL};
            pair[1] = widen_bytes(emitter, operands[2], odd, true);
            sum = LLVMBuildAdd(emitter->builder, sum, call(emitter, name, pair, 2), "");
        }
    } else if (dot->integer == DOT_MADD_SMALL_U8I8) {
        LLVMValueRef pairs[] = {call(emitter, name, operands + 1, 2), NULL};
        pairs[1] = integer_like(emitter->module, pairs[0], 1);
        LLVMValueRef wide =
            call(emitter, instructions[DOT_MADD_I16][value_lanes(sum) > 8], pairs, 2);
        mark_widening(emitter->module, wide, value_range(dot->operands[1]).high * 2 * -INT8_MIN);
        sum = LLVMBuildAdd(emitter->builder, sum, wide, "");
    } else if (dot->integer == DOT_MADD_I16) {
        sum = LLVMBuildAdd(emitter->builder, sum, call(emitter, name, operands + 1, 2), "");
    } else {
        sum = call(emitter, name, operands, 3);
    }
    return sum;
}

enum { WORDS = 4 }; /* in a NEON register */

static LLVMValueRef reinterpret(Module *module, LLVMValueRef value, LLVMTypeRef element, int lanes)
{
    return LLVMBuildBitCast(module->builder, value, LLVMVectorType(element, (unsigned)lanes), "");
}

static LLVMValueRef dot_bytes(Module *module, const char *instruction, LLVMValueRef sum,
                              LLVMValueRef left, LLVMValueRef right)
{
    LLVMTypeRef byte = module_type(module, TYPE_I8, 1);
    LLVMValueRef operands[] = {sum, reinterpret(module, left, byte, 4 * WORDS),
                               reinterpret(module, right, byte, 4 * WORDS)};
    LLVMTypeRef types[] = {LLVMTypeOf(sum), LLVMTypeOf(operands[1])};
    return module_intrinsic(module,
                            arena_format(module->arena, "llvm.aarch64.neon.%s", instruction), types,
                            COUNT(types), operands, COUNT(operands));
}

/* The low or the high half of each word. Of a broadcast it takes one lane only, which LLVM can
 * then leave where it was loaded. */
static LLVMValueRef halves_of(Module *module, LLVMValueRef words, int half, bool is_broadcast)
{
    if (is_broadcast)
        return lanes_shuffle(
            module, reinterpret(module, words, module_type(module, TYPE_I16, 1), 2 * WORDS), NULL,
            (const int[]){half, half, half, half}, WORDS);
    return lanes_convert(module, LLVMTrunc,
                         lanes_apply_integer(module, LLVMLShr, words, half ? 16 : 0), TYPE_I16);
}

static LLVMValueRef dot_shorts(Module *module, LLVMValueRef sum, LLVMValueRef vector,
                               LLVMValueRef lane, bool is_broadcast)
{
    LLVMTypeRef type = LLVMTypeOf(sum);
    for (int half = 0; half < 2; half++) {
        LLVMValueRef factors[] = {halves_of(module, vector, half, false),
                                  halves_of(module, lane, half, is_broadcast)};
        LLVMValueRef products =
            module_intrinsic(module, "llvm.aarch64.neon.smull", &type, 1, factors, COUNT(factors));
        sum = LLVMBuildAdd(module->builder, sum, products, "");
    }
    return sum;
}

/* bfdot would take one instruction, but it rounds to odd. */
static LLVMValueRef dot_bfloats(Module *module, LLVMValueRef sum, LLVMValueRef left,
                                LLVMValueRef right)
{
    static const char *const halves[] = {"llvm.aarch64.neon.bfmlalb", "llvm.aarch64.neon.bfmlalt"};
    LLVMTypeRef bfloat = LLVMBFloatTypeInContext(module->context);
    for (int i = 0; i < COUNT(halves); i++) {
        LLVMValueRef operands[] = {sum, reinterpret(module, left, bfloat, 2 * WORDS),
                                   reinterpret(module, right, bfloat, 2 * WORDS)};
        sum = module_intrinsic(module, halves[i], NULL, 0, operands, COUNT(operands));
    }
    return sum;
}

/* `operands` are the sum and the words of the two factors. */
static LLVMValueRef emit_neon_dot(Module *module, const Value *dot, LLVMValueRef operands[3])
{
    /* Only an instruction's last operand can be a lane of a register. */
    bool left_is_broadcast = !(dot->operands[1]->uses.traits & USES_LANE);
    bool has_broadcast = left_is_broadcast || !(dot->operands[2]->uses.traits & USES_LANE);
    LLVMValueRef vector = operands[left_is_broadcast ? 2 : 1];
    LLVMValueRef lane = operands[left_is_broadcast ? 1 : 2];
    switch (dot->integer) {
    case DOT_NEON_I8:
        return dot_bytes(module, "sdot", operands[0], vector, lane);
    case DOT_NEON_U8:
        return dot_bytes(module, "udot", operands[0], vector, lane);
    case DOT_NEON_U8I8: /* LLVM turns it round into sudot if need be */
        return dot_bytes(module, "usdot", operands[0], operands[1], operands[2]);
    case DOT_NEON_I16:
        return dot_shorts(module, operands[0], vector, lane, has_broadcast);
    default:
        return dot_bfloats(module, operands[0], vector, lane);
    }
}

/* A factor's `lanes` elements: a group for each lane of the sum. */
static LLVMValueRef emit_groups(Emitter *emitter, const Value *factor, int lanes)
{
    Module *module = emitter->module;
    LLVMValueRef words = NULL;
    if (factor->kind == VALUE_LOAD) {
        words = splat(emitter, emit_load(emitter, factor, TYPE_I32));
    } else if (!touches_memory(factor->uses)) {
        return lanes_shuffle(module, splat(emitter, emit_value(emitter, factor)), NULL,
                             (const int[MAX_WIDTH]){0}, lanes);
    } else {
        words = emit_groups(emitter, factor->operands[0], lanes);
        const Value *right = factor->operands[1];
        if (factor->kind == VALUE_APPLY) /* a cast changes only the sign */
            words = emit_operation(module, factor->op, factor->type, words,
                                   right ? emit_groups(emitter, right, lanes) : NULL);
    }
    return LLVMBuildBitCast(emitter->builder, words, module_type(module, factor->type, lanes), "");
}

LLVMValueRef emit_dot(Emitter *emitter, const Value *dot)
{
    Module *module = emitter->module;
    bool neon = target_has(&module->task->target, "neon");
    int width = (int)larger(emitter->width, neon ? 4 : 8);
    int group = type_info[TYPE_I32].bytes / type_info[dot->operands[1]->type].bytes;
    LLVMValueRef operands[3] = {splat(emitter, emit_value(emitter, dot->operands[0]))};
    for (int i = 1; i < 3; i++)
        operands[i] =
            reinterpret(module, emit_groups(emitter, dot->operands[i], group * emitter->width),
                        module_type(module, TYPE_I32, 1), emitter->width);
    for (int i = 0; i < 3; i++)
        operands[i] = resize(module, operands[i], width);
    LLVMValueRef sum =
        neon ? emit_neon_dot(module, dot, operands) : emit_x86_dot(emitter, dot, operands);
    return resize(module, sum, emitter->width);
}
