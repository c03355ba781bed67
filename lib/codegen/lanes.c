#include "codegen/lanes.h"

LLVMValueRef constant_splat(Module *module, LLVMValueRef element, int lanes)
{
    if (lanes == 1)
        return element;
    LLVMValueRef *elements = NEW_ARRAY(module->arena, LLVMValueRef, lanes);
    for (int lane = 0; lane < lanes; lane++)
        elements[lane] = element;
    return LLVMConstVector(elements, (unsigned)lanes);
}

static LLVMTypeRef element_type(LLVMValueRef value)
{
    LLVMTypeRef type = LLVMTypeOf(value);
    return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? LLVMGetElementType(type) : type;
}

LLVMValueRef integer_like(Module *module, LLVMValueRef model, int64_t value)
{
    LLVMTypeRef type = element_type(model);
    uint64_t bits = (uint64_t)value & (UINT64_MAX >> (64 - LLVMGetIntTypeWidth(type)));
    return constant_splat(module, LLVMConstInt(type, bits, false), value_lanes(model));
}

LLVMValueRef real_like(Module *module, LLVMValueRef model, double value)
{
    return constant_splat(module, LLVMConstReal(element_type(model), value), value_lanes(model));
}

LLVMValueRef lanes_apply(Module *module, LLVMOpcode opcode, LLVMValueRef left, LLVMValueRef right)
{
    return LLVMBuildBinOp(module->builder, opcode, left, right, "");
}

LLVMValueRef lanes_apply_integer(Module *module, LLVMOpcode opcode, LLVMValueRef left,
                                 int64_t right)
{
    return lanes_apply(module, opcode, left, integer_like(module, left, right));
}

LLVMValueRef lanes_apply_real(Module *module, LLVMOpcode opcode, LLVMValueRef left, double right)
{
    return lanes_apply(module, opcode, left, real_like(module, left, right));
}

LLVMValueRef lanes_test_integer(Module *module, LLVMIntPredicate test, LLVMValueRef left,
                                int64_t right)
{
    return LLVMBuildICmp(module->builder, test, left, integer_like(module, left, right), "");
}

LLVMValueRef lanes_test_real(Module *module, LLVMRealPredicate test, LLVMValueRef left,
                             double right)
{
    return LLVMBuildFCmp(module->builder, test, left, real_like(module, left, right), "");
}

LLVMValueRef lanes_select(Module *module, LLVMValueRef condition, LLVMValueRef chosen,
                          LLVMValueRef otherwise)
{
    return LLVMBuildSelect(module->builder, condition, chosen, otherwise, "");
}

LLVMValueRef lanes_convert(Module *module, LLVMOpcode opcode, LLVMValueRef value, Type type)
{
    return LLVMBuildCast(module->builder, opcode, value, module_type_like(module, type, value), "");
}

LLVMValueRef lanes_negate(Module *module, LLVMValueRef value)
{
    return LLVMBuildFNeg(module->builder, value, "");
}

bool lanes_are_f64(LLVMValueRef value)
{
    return LLVMGetTypeKind(element_type(value)) == LLVMDoubleTypeKind;
}

LLVMValueRef lanes_bits(Module *module, LLVMValueRef value)
{
    return lanes_convert(module, LLVMBitCast, value, lanes_are_f64(value) ? TYPE_I64 : TYPE_I32);
}

LLVMValueRef lanes_call(Module *module, const char *name, LLVMValueRef *operands)
{
    int count = 0;
    while (operands[count])
        count++;
    return module_intrinsic(module, name, (LLVMTypeRef[]){LLVMTypeOf(operands[0])}, 1, operands,
                            count);
}

LLVMValueRef lanes_merge(Module *module, LLVMValueRef first, LLVMValueRef second,
                         LLVMBasicBlockRef from[2])
{
    LLVMValueRef phi = LLVMBuildPhi(module->builder, LLVMTypeOf(first), "");
    LLVMAddIncoming(phi, (LLVMValueRef[]){first, second}, from, 2);
    return phi;
}

LLVMValueRef lanes_at_most(Module *module, LLVMValueRef value, double limit)
{
    return lanes_select(module, lanes_test_real(module, LLVMRealOGT, value, limit),
                        real_like(module, value, limit), value);
}

LLVMValueRef lanes_at_least(Module *module, LLVMValueRef value, double limit)
{
    return lanes_select(module, lanes_test_real(module, LLVMRealOLT, value, limit),
                        real_like(module, value, limit), value);
}

LLVMValueRef lanes_shuffle(Module *module, LLVMValueRef left, LLVMValueRef right, const int *picks,
                           int count)
{
    LLVMValueRef *lanes = NEW_ARRAY(module->arena, LLVMValueRef, count);
    for (int i = 0; i < count; i++)
        lanes[i] = LLVMConstInt(module_type(module, TYPE_I32, 1), (unsigned)picks[i], false);
    return LLVMBuildShuffleVector(module->builder, left,
                                  right ? right : LLVMGetPoison(LLVMTypeOf(left)),
                                  LLVMConstVector(lanes, (unsigned)count), "");
}

LLVMValueRef lanes_slice(Module *module, LLVMValueRef left, LLVMValueRef right, int first,
                         int count)
{
    int *picks = NEW_ARRAY(module->arena, int, count);
    for (int i = 0; i < count; i++)
        picks[i] = (first + i) % (value_lanes(left) * (right ? 2 : 1));
    return lanes_shuffle(module, left, right, picks, count);
}

static LLVMValueRef libm_function(Module *module, const char *name, Type type, unsigned arity)
{
    const char *symbol = arena_format(module->arena, "%s%s", name, type == TYPE_F32 ? "f" : "");
    LLVMValueRef function = LLVMGetNamedFunction(module->module, symbol);
    if (function)
        return function;
    LLVMTypeRef real = module_type(module, type, 1);
    LLVMTypeRef signature = LLVMFunctionType(real, (LLVMTypeRef[]){real, real}, arity, false);
    function = LLVMAddFunction(module->module, symbol, signature);
    module_mark_pure(module, function); /* no kernel reads errno */
    /* LLVM's own result for a constant argument may differ from libm's in the last bit. */
    module_mark(module, function, "nobuiltin", 0);
    return function;
}

LLVMValueRef lanes_call_libm(Module *module, const char *name, Type type, LLVMValueRef left,
                             LLVMValueRef right)
{
    return lanes_call_each(module, libm_function(module, name, type, right ? 2 : 1), left, right);
}

LLVMValueRef lanes_call_each(Module *module, LLVMValueRef function, LLVMValueRef left,
                             LLVMValueRef right)
{
    LLVMBuilderRef builder = module->builder;
    int arity = right ? 2 : 1;
    LLVMTypeRef real = element_type(left);
    if (value_lanes(left) == 1)
        return module_call(module, function, real, (LLVMValueRef[]){left, right}, arity);
    LLVMValueRef results = LLVMGetPoison(LLVMTypeOf(left));
    for (int lane = 0; lane < value_lanes(left); lane++) {
        LLVMValueRef index = LLVMConstInt(module_type(module, TYPE_I32, 1), (unsigned)lane, false);
        LLVMValueRef arguments[2] = {LLVMBuildExtractElement(builder, left, index, "")};
        if (right)
            arguments[1] = LLVMBuildExtractElement(builder, right, index, "");
        LLVMValueRef result = module_call(module, function, real, arguments, arity);
        results = LLVMBuildInsertElement(builder, results, result, index, "");
    }
    return results;
}
