#include "codegen/compile.h"

#include "codegen/emit.h"
#include "codegen/machine.h"

static Error compile_in(Module *module, const struct Program *program, CodeForm form, Code *code)
{
    TRY(machine_adopt(module));
    KernelParts parts = {0};
    emit_program(module, program, &parts);
    TRY(runtime_define(module, &parts));
    return machine_generate(module, form, code);
}

Error compile_program(Arena *arena, const Task *task, const struct Program *program,
                      const char *name, CodeForm form, Code *code)
{
    Module module = module_open(arena, task, name);
    Error error = compile_in(&module, program, form, code);
    module_close(&module);
    return error;
}
