/* Dot products, and the x86 instructions behind them. */
#include "codegen/emit_dot.h"

#include "base/integer.h"
#include "schedule/intrinsics.h"

#include <string.h>

/* By the width of the vectors: 256 bits, then 512. */
static const char *const instructions[DOT_COUNT][2] = {
    [DOT_VNNI_U8I8] = {"llvm.x86.avx512.vpdpbusd.256", "llvm.x86.avx512.vpdpbusd.512"},
    [DOT_VNNI_I16] = {"llvm.x86.avx512.vpdpwssd.256", "llvm.x86.avx512.vpdpwssd.512"},
    [DOT_MADD_I16] = {"llvm.x86.avx2.pmadd.wd", "llvm.x86.avx512.pmaddw.d.512"},
    [DOT_MADD_U8I8] = {"llvm.x86.avx2.pmadd.wd", "llvm.x86.avx512.pmaddw.d.512"},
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

static LLVMValueRef resize(Emitter *emitter, LLVMValueRef vector, int width)
{
    int own = (int)LLVMGetVectorSize(LLVMTypeOf(vector));
    int picks[MAX_WIDTH];
    for (int i = 0; i < width; i++)
        picks[i] = i % own;
    return own == width ? vector : shuffle(emitter, vector, NULL, picks, width);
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
    } else if (dot->integer == DOT_MADD_I16) {
        sum = LLVMBuildAdd(emitter->builder, sum, call(emitter, name, operands + 1, 2), "");
    } else {
        sum = call(emitter, name, operands, 3);
    }
    return sum;
}

LLVMValueRef emit_dot(Emitter *emitter, const Value *dot)
{
    bool neon = target_has(&emitter->module->task->target, "neon");
    int width = (int)larger(emitter->width, neon ? 4 : 8);
    LLVMValueRef operands[3];
    for (int i = 0; i < 3; i++) {
        const Value *operand = dot->operands[i];
        bool is_group = i > 0 && operand->kind == VALUE_LOAD;
        LLVMValueRef words =
            is_group ? emit_load(emitter, operand, TYPE_I32) : emit_value(emitter, operand);
        operands[i] = resize(emitter, splat(emitter, words), width);
    }
    LLVMValueRef sum =
        neon ? emit_neon_dot(emitter, dot, operands) : emit_x86_dot(emitter, dot, operands);
    return resize(emitter, sum, emitter->width);
}
