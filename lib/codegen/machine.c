#include "codegen/machine.h"

#include "base/text.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Support.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>

static const char triple[] = "x86_64-unknown-linux-gnu";

/* The emitter has already vectorised and unrolled. These put accumulators in registers, and merge
 * and hoist loads and addresses; -O3 would take longer than generating the code. */
static const char passes[] =
    "always-inline,function(sroa,early-cse<memssa>,simplifycfg,loop-mssa(licm)),globaldce";

/* Inner loops start on a cache line, so that their speed does not depend on the code before. */
static const char *const llvm_options[] = {
    "kiln",
    "-x86-experimental-pref-innermost-loop-alignment=6",
};

static Error take_message(const char *context, char *message)
{
    Error error = failure("%s: %s", context, message);
    LLVMDisposeMessage(message);
    return error;
}

/* One machine serves every target, since each function names its own instructions. */
static Error shared_machine(LLVMTargetMachineRef *result)
{
    static LLVMTargetMachineRef machine;
    if (!machine) {
        LLVMInitializeX86TargetInfo();
        LLVMInitializeX86Target();
        LLVMInitializeX86TargetMC();
        LLVMInitializeX86AsmPrinter();
        LLVMInitializeX86AsmParser();
        LLVMParseCommandLineOptions(COUNT(llvm_options), llvm_options, "");
        LLVMTargetRef target = NULL;
        char *message = NULL;
        if (LLVMGetTargetFromTriple(triple, &target, &message))
            return take_message(triple, message);
        machine = LLVMCreateTargetMachine(target, triple, "x86-64", "", LLVMCodeGenLevelDefault,
                                          LLVMRelocPIC, LLVMCodeModelSmall);
        LLVMSetTargetMachineAsmVerbosity(machine, true);
    }
    *result = machine;
    return success();
}

Error machine_adopt(Module *module)
{
    const char *arch = module->task->target.arch;
    if (!same_text(arch, "x86_64"))
        return failure("cannot generate code for %s", arch);
    LLVMTargetMachineRef machine = NULL;
    TRY(shared_machine(&machine));
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
    LLVMSetTarget(module->module, triple);
    LLVMSetModuleDataLayout(module->module, layout);
    LLVMDisposeTargetData(layout);
    return success();
}

static Error optimise(Module *module, LLVMTargetMachineRef machine)
{
    char *message = NULL;
    if (LLVMVerifyModule(module->module, LLVMReturnStatusAction, &message))
        return take_message("invalid LLVM IR", message);
    LLVMDisposeMessage(message);
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef outcome = LLVMRunPasses(module->module, passes, machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (!outcome)
        return success();
    message = LLVMGetErrorMessage(outcome);
    Error error = failure("LLVM's passes: %s", message);
    LLVMDisposeErrorMessage(message);
    return error;
}

static Code copy_code(Arena *arena, const char *bytes, size_t length)
{
    return (Code){memcpy(arena_alloc(arena, length + 1), bytes, length), length};
}

Error machine_generate(Module *module, CodeForm form, Code *code)
{
    LLVMTargetMachineRef machine = NULL;
    TRY(shared_machine(&machine));
    TRY(optimise(module, machine));
    if (form == CODE_LLVM) {
        char *text = LLVMPrintModuleToString(module->module);
        *code = copy_code(module->arena, text, strlen(text));
        LLVMDisposeMessage(text);
        return success();
    }
    LLVMCodeGenFileType type = form == CODE_OBJECT ? LLVMObjectFile : LLVMAssemblyFile;
    LLVMMemoryBufferRef buffer = NULL;
    char *message = NULL;
    if (LLVMTargetMachineEmitToMemoryBuffer(machine, module->module, type, &message, &buffer))
        return take_message("LLVM's code generator", message);
    *code = copy_code(module->arena, LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
    LLVMDisposeMemoryBuffer(buffer);
    return success();
}
