#include "codegen/gpu/device.h"
#include "codegen/interface.h"
#include "lower/lower.h"
#include "target/cuda.h"

static Error define_functions(Module *module, const Program *program, CodeForm form)
{
    if (!schedule_is_for_gpu(program->schedule))
        return define_interface(module, emit_program(module, program), form);
    if (form == CODE_BARE)
        return failure("a kernel for a GPU cannot run on a caller's threads");
    if (form == CODE_EMULATION) {
        TRY(check_launches(program));
        return define_interface(module, emit_emulation(module, program), form);
    }
    DeviceCode device;
    TRY(device_compile(module->arena, program, module->name, CODE_ASSEMBLY, &device));
    return define_device_interface(module, &device);
}

Error compile_program(Arena *arena, const Task *task, const struct Program *program,
                      const char *name, CodeForm form, Code *code)
{
    Task on_host = *task;
    if (target_is_gpu(&task->target) && (form == CODE_LLVM || form == CODE_ASSEMBLY)) {
        DeviceCode device;
        TRY(device_compile(arena, program, name, form, &device));
        *code = device.code;
        return success();
    }
    if (target_is_gpu(&task->target))
        TRY(cuda_host_target(arena, &on_host.target));
    Module module;
    TRY(module_open(arena, &on_host, name, &module));
    LLVMContextSetDiscardValueNames(module.context, form >= CODE_OBJECT);
    return module_finish(&module, define_functions(&module, program, form), form, code);
}
