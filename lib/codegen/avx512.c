#include "codegen/avx512.h"

#include "codegen/arithmetic.h"
#include "codegen/lanes.h"

bool has_avx512(const Module *module)
{
    const Target *target = &module->task->target;
    return target_has(target, "avx512dq") && target_has(target, "avx512vl");
}

/* These intrinsics follow their operands with a source for masked lanes and a mask, and most
 * 512-bit ones with a rounding mode. */
static LLVMValueRef call_unmasked(Module *module, const char *instruction, bool rounds,
                                  const LLVMValueRef *operands, int count)
{
    enum { CURRENT_ROUNDING = 4 };
    int lanes = value_lanes(operands[0]);
    LLVMValueRef arguments[6];
    for (int i = 0; i < count; i++)
        arguments[i] = operands[i];
    arguments[count++] = real_like(module, operands[0], 0);
    arguments[count++] = emit_integer(module, lanes == AVX512_LANES ? TYPE_I16 : TYPE_I8, 1, -1);
    if (rounds && lanes == AVX512_LANES)
        arguments[count++] = emit_integer(module, TYPE_I32, 1, CURRENT_ROUNDING);
    const char *name =
        arena_format(module->arena, "llvm.x86.avx512.%s.ps.%d", instruction, 32 * lanes);
    return module_intrinsic(module, name, NULL, 0, arguments, count);
}

LLVMValueRef avx512_scale(Module *module, LLVMValueRef value, LLVMValueRef power)
{
    return call_unmasked(module, "mask.scalef", true, (LLVMValueRef[]){value, power}, 2);
}

LLVMValueRef avx512_clamp(Module *module, LLVMValueRef value, double limit)
{
    enum { LEAST_MAGNITUDE_WITH_FIRST_SIGN = 2 };
    LLVMValueRef operands[] = {value, real_like(module, value, limit),
                               emit_integer(module, TYPE_I32, 1, LEAST_MAGNITUDE_WITH_FIRST_SIGN)};
    return call_unmasked(module, "mask.range", true, operands, COUNT(operands));
}

LLVMValueRef avx512_exponent(Module *module, LLVMValueRef value)
{
    return call_unmasked(module, "mask.getexp", true, &value, 1);
}

LLVMValueRef avx512_mantissa(Module *module, LLVMValueRef value)
{
    enum { ROUND_ONE = 3, POSITIVE_OR_NAN = 3 << 2 };
    LLVMValueRef operands[] = {value,
                               emit_integer(module, TYPE_I32, 1, ROUND_ONE | POSITIVE_OR_NAN)};
    return call_unmasked(module, "mask.getmant", true, operands, COUNT(operands));
}

LLVMValueRef avx512_estimate_rsqrt(Module *module, LLVMValueRef value)
{
    return call_unmasked(module, "rsqrt14", false, &value, 1);
}

LLVMValueRef avx512_look_up(Module *module, const float table[AVX512_LANES], LLVMValueRef index)
{
    LLVMValueRef entries[AVX512_LANES];
    for (int i = 0; i < AVX512_LANES; i++)
        entries[i] = emit_real(module, TYPE_F32, 1, table[i]);
    LLVMValueRef arguments[] = {LLVMConstVector(entries, AVX512_LANES), index};
    return module_intrinsic(module, "llvm.x86.avx512.permvar.sf.512", NULL, 0, arguments, 2);
}
