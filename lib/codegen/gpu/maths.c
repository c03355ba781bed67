/* What a CPU's kernel asks of libm. NVIDIA's libdevice comes only with CUDA, so kiln has its own,
 * which the emulation uses too. An f32 function is the f64 one, rounded. */
#include "codegen/gpu/device.h"
#include "codegen/gpu/doubles.h"

static const struct {
    const char *name;
    RealFunction *write; /* NULL for pow, which takes two operands */
} functions[] = {
    {"exp", real_exp}, {"log", real_log}, {"pow", NULL},     {"tanh", real_tanh},
    {"erf", real_erf}, {"sin", real_sin}, {"cos", real_cos},
};

static void define(Module *module, const char *name, RealFunction *write, Type type)
{
    LLVMValueRef function = LLVMGetNamedFunction(module->module, name);
    if (!function)
        return;
    const char *own_name = module_symbol(module, name);
    LLVMSetValueName2(function, own_name, strlen(own_name));
    LLVMSetLinkage(function, LLVMInternalLinkage);
    if (target_is_gpu(&module->task->target))
        module_mark(module, function, "alwaysinline", 0);
    module_begin(module, function);
    Double operands[2] = {0};
    for (unsigned i = 0; i < LLVMCountParams(function); i++)
        operands[i] = LLVMBuildFPCast(module->builder, LLVMGetParam(function, i),
                                      module_type(module, TYPE_F64, 1), "");
    Double result = write ? write(module, operands[0]) : real_pow(module, operands[0], operands[1]);
    LLVMBuildRet(module->builder,
                 LLVMBuildFPCast(module->builder, result, module_type(module, type, 1), ""));
}

void define_maths(Module *module)
{
    for (int i = 0; i < COUNT(functions); i++) {
        define(module, functions[i].name, functions[i].write, TYPE_F64);
        define(module, arena_format(module->arena, "%sf", functions[i].name), functions[i].write,
               TYPE_F32);
    }
}
