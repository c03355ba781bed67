#include "codegen/compile.h"

#include "codegen/emit.h"
#include "codegen/gpu/emulation.h"
#include "codegen/gpu/host.h"
#include "codegen/machine.h"
#include "lower/lower.h"
#include "target/cuda.h"

static Error define_functions(Module *module, const Program *program, CodeForm form)
{
    if (form == CODE_EMULATION)
        return emulation_define(module, program);
    if (schedule_is_for_gpu(program->schedule)) {
        DeviceCode device;
        TRY(device_compile(module->arena, program, module->name, CODE_ASSEMBLY, &device));
        return host_define(module, &device);
    }
    KernelParts parts = {0};
    emit_program(module, program, &parts);
    return runtime_define(module, &parts);
}

static Error compile_in(Module *module, const Program *program, CodeForm form, Code *code)
{
    TRY(machine_adopt(module));
    TRY(define_functions(module, program, form));
    return machine_generate(module, form == CODE_EMULATION ? CODE_OBJECT : form, code);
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
    Module module = module_open(arena, &on_host, name);
    Error error = compile_in(&module, program, form, code);
    module_close(&module);
    return error;
}
