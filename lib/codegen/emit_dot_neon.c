/* The NEON instructions behind the table of intrinsics. */
#include "codegen/emit_dot.h"

#include "codegen/lanes.h"
#include "schedule/intrinsics.h"

enum { WORDS = 4 }; /* in a register */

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

static LLVMValueRef flip_top_bits(Module *module, LLVMValueRef words)
{
    return LLVMBuildXor(module->builder, words, emit_integer(module, TYPE_I32, WORDS, 0x80808080),
                        "");
}

/* The low or the high half of each word. Of a broadcast it takes one lane only, which LLVM can
 * then leave where it was loaded. */
static LLVMValueRef halves_of(Emitter *emitter, LLVMValueRef words, int half, bool is_broadcast)
{
    Module *module = emitter->module;
    if (is_broadcast)
        return shuffle(emitter,
                       reinterpret(module, words, module_type(module, TYPE_I16, 1), 2 * WORDS),
                       NULL, (const int[]){half, half, half, half}, WORDS);
    return lanes_convert(module, LLVMTrunc,
                         lanes_apply_integer(module, LLVMLShr, words, half ? 16 : 0), TYPE_I16);
}

static LLVMValueRef dot_shorts(Emitter *emitter, LLVMValueRef sum, LLVMValueRef vector,
                               LLVMValueRef lane, bool is_broadcast)
{
    LLVMTypeRef type = LLVMTypeOf(sum);
    for (int half = 0; half < 2; half++) {
        LLVMValueRef factors[] = {halves_of(emitter, vector, half, false),
                                  halves_of(emitter, lane, half, is_broadcast)};
        LLVMValueRef products = module_intrinsic(emitter->module, "llvm.aarch64.neon.smull", &type,
                                                 1, factors, COUNT(factors));
        sum = LLVMBuildAdd(emitter->builder, sum, products, "");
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

LLVMValueRef emit_neon_dot(Emitter *emitter, const Value *dot, LLVMValueRef operands[3])
{
    Module *module = emitter->module;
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
    case DOT_NEON_FLIP_LEFT:
        return dot_bytes(module, "sdot", operands[0], flip_top_bits(module, operands[1]),
                         operands[2]);
    case DOT_NEON_FLIP_RIGHT:
        return dot_bytes(module, "udot", operands[0], flip_top_bits(module, operands[2]),
                         operands[1]);
    case DOT_NEON_I16:
        return dot_shorts(emitter, operands[0], vector, lane, has_broadcast);
    default:
        return dot_bfloats(module, operands[0], vector, lane);
    }
}
