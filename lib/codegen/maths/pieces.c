/* What the functions are built from. */
#include "codegen/maths/maths.h"

const RealFormat *format_of(LLVMValueRef value)
{
    static const RealFormat formats[] = {
        {TYPE_F32, 23, 127, 0x1.8p23, 0x1.62e4p-1, M_LN2 - 0x1.62e4p-1},
        {TYPE_F64, 52, 1023, 0x1.8p52, 0x1.62e42fefa38p-1, 0x1.ef35793c7673p-45},
    };
    return &formats[lanes_are_f64(value)];
}

LLVMValueRef multiply_add(Module *module, LLVMValueRef left, LLVMValueRef right,
                          LLVMValueRef addend)
{
    return emit_multiply_add(module, format_of(left)->type, left, right, addend);
}

LLVMValueRef add_multiple(Module *module, LLVMValueRef addend, double factor, LLVMValueRef value)
{
    return multiply_add(module, value, real_like(module, value, factor), addend);
}

/* Horner's rule over every `step`-th term. */
static LLVMValueRef chain(Module *module, const LLVMValueRef *terms, int count, int step,
                          LLVMValueRef value)
{
    if (count <= step)
        return terms[0];
    return multiply_add(module, chain(module, terms + step, count - step, step, value), value,
                        terms[0]);
}

/* A long series is two chains, of its even and odd terms, which a CPU runs side by side. The lowest
 * terms decide the rounding error, and are added one at a time. */
LLVMValueRef sum_of_powers(Module *module, const LLVMValueRef *terms, int count, LLVMValueRef value)
{
    enum { LONGEST_CHAIN = 8, LOWEST = 2 };
    if (count <= LONGEST_CHAIN)
        return chain(module, terms, count, 1, value);
    LLVMValueRef square = lanes_multiply(module, value, value);
    LLVMValueRef even = chain(module, terms + LOWEST, count - LOWEST, 2, square);
    LLVMValueRef odd = chain(module, terms + LOWEST + 1, count - LOWEST - 1, 2, square);
    LLVMValueRef last[] = {terms[0], terms[1], even, odd};
    return chain(module, last, COUNT(last), 1, value);
}

LLVMValueRef real_polynomial(Module *module, const double *terms, int count, LLVMValueRef value)
{
    LLVMValueRef *constants = NEW_ARRAY(module->arena, LLVMValueRef, count);
    for (int i = 0; i < count; i++)
        constants[i] = real_like(module, value, terms[i]);
    return sum_of_powers(module, constants, count, value);
}

LLVMValueRef real_where(Module *module, LLVMValueRef value, LLVMRealPredicate test, double limit,
                        double chosen, LLVMValueRef otherwise)
{
    return lanes_select(module, lanes_test_real(module, test, value, limit),
                        real_like(module, otherwise, chosen), otherwise);
}

bool has_avx512(const Module *module)
{
    const Target *target = &module->task->target;
    return target_has(target, "avx512dq") && target_has(target, "avx512vl");
}

/* The intrinsic follows the operands with a source for masked lanes and a mask, and a 512-bit one
 * whose name starts with "mask." with a rounding mode. */
LLVMValueRef avx512(Module *module, const char *instruction, LLVMValueRef first,
                    LLVMValueRef second, int mode)
{
    enum { CURRENT_ROUNDING = 4 };
    int lanes = value_lanes(first);
    int bits = lanes * BY_TYPE(first, 32, 64);
    LLVMValueRef arguments[6] = {first, second};
    int count = second ? 2 : 1;
    if (mode != 0)
        arguments[count++] = emit_integer(module, TYPE_I32, 1, mode);
    arguments[count++] = real_like(module, first, 0);
    arguments[count++] = emit_integer(module, lanes > 8 ? TYPE_I16 : TYPE_I8, 1, -1);
    if (bits == 512 && strstr(instruction, "mask."))
        arguments[count++] = emit_integer(module, TYPE_I32, 1, CURRENT_ROUNDING);
    const char *name = arena_format(module->arena, "llvm.x86.avx512.%s.%s.%d", instruction,
                                    BY_TYPE(first, "ps", "pd"), bits);
    return module_intrinsic(module, name, NULL, 0, arguments, count);
}

LLVMValueRef avx512_look_up(Module *module, const double table[TABLE_ENTRIES], LLVMValueRef chooser)
{
    unsigned lanes = (unsigned)value_lanes(chooser);
    LLVMValueRef entries[TABLE_ENTRIES];
    for (int i = 0; i < TABLE_ENTRIES; i++)
        entries[i] = emit_real(module, format_of(chooser)->type, 1, table[i]);
    LLVMValueRef arguments[3] = {LLVMConstVector(entries, lanes), lanes_bits(module, chooser)};
    if (lanes == TABLE_ENTRIES)
        return module_intrinsic(module, "llvm.x86.avx512.permvar.sf.512", NULL, 0, arguments, 2);
    arguments[2] = LLVMConstVector(entries + lanes, lanes);
    return module_intrinsic(module, "llvm.x86.avx512.vpermi2var.pd.512", NULL, 0, arguments, 3);
}

LLVMValueRef routine_function(Module *module, const Routine *routine, Op op, LLVMTypeRef type)
{
    LLVMValueRef model = LLVMGetPoison(type);
    const char *suffix = arena_format(module->arena, "%s.%s.%sx%d", op_name(op), routine->name,
                                      type_info[format_of(model)->type].name, value_lanes(model));
    LLVMValueRef function = LLVMGetNamedFunction(module->module, module_symbol(module, suffix));
    if (function)
        return function;
    unsigned arity = op <= OP_POW ? 2 : 1;
    function = module_function(module, suffix,
                               LLVMFunctionType(type, (LLVMTypeRef[]){type, type}, arity, false));
    module_mark_pure(module, function);
    bool stays = routine->stays_a_call && !target_is_gpu(&module->task->target);
    module_mark(module, function, stays ? "noinline" : "alwaysinline", 0);
    PUSH(module->arena, module->routines, function);

    LLVMBuilderRef caller = module->builder;
    module->builder = LLVMCreateBuilderInContext(module->context);
    module_begin(module, function);
    LLVMBuildRet(module->builder, routine->write(module, op, LLVMGetParam(function, 0),
                                                 arity == 2 ? LLVMGetParam(function, 1) : NULL));
    LLVMDisposeBuilder(module->builder);
    module->builder = caller;
    return function;
}
