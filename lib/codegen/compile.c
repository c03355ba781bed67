#include "codegen/compile.h"

#include "codegen/emit.h"
#include "codegen/gpu/emulation.h"
#include "codegen/interface.h"
#include "codegen/machine.h"
#include "lower/lower.h"
#include "runtime/exported.h"
#include "target/cuda.h"

static Error define_functions(Module *module, const Program *program, CodeForm form)
{
    KernelParts parts = {0};
    if (form == CODE_EMULATION) {
        TRY(emit_emulation(module, program, &parts));
    } else if (schedule_is_for_gpu(program->schedule)) {
        if (form == CODE_BARE)
            return failure("a kernel for a GPU cannot run on a caller's threads");
        DeviceCode device;
        TRY(device_compile(module->arena, program, module->name, CODE_ASSEMBLY, &device));
        return define_device_interface(module, &device);
    } else {
        emit_program(module, program, &parts);
    }
    return define_interface(module, &parts, form);
}

static Error compile_in(Module *module, const Program *program, CodeForm form, Code *code)
{
    TRY(machine_adopt(module));
    TRY(define_functions(module, program, form));
    return machine_generate(module, form, code);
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

static Error forward_in(Module *module, const Strings *prefixes, Code *object)
{
    TRY(machine_adopt(module));
    TRY(define_forwarders(module, prefixes));
    return machine_generate(module, CODE_OBJECT, object);
}

Error compile_forwarders(Arena *arena, const Task *task, const char *name, const Strings *prefixes,
                         Code *object, Strings *symbols)
{
    *symbols = (Strings){0};
    for (int i = 0; i < EXPORTED_ON_CPU; i++)
        PUSH(arena, *symbols, arena_format(arena, "%s_%s", name, exported_suffix(i)));
    Module module = module_open(arena, task, name);
    Error error = forward_in(&module, prefixes, object);
    module_close(&module);
    return error;
}
