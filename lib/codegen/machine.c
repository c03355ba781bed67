/* LLVM's passes and code generator. */
#include "codegen/by_lane.h"
#include "codegen/short_sums.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Support.h>
#include <llvm-c/Transforms/PassBuilder.h>

/* The emitter has already vectorised and unrolled. These put accumulators in registers, and merge
 * and hoist loads and addresses; -O3 would take longer than generating the code. */
static const char cpu_passes[] =
    "always-inline,function(sroa,early-cse<memssa>,simplifycfg,loop-mssa(licm)),globaldce";

/* The driver optimises PTX again, but merges no loads that it cannot see are neighbours. */
static const char gpu_passes[] = "always-inline,function(sroa,early-cse<memssa>,instsimplify,"
                                 "simplifycfg,loop-mssa(licm),adce),globaldce";

/* Before those, while a routine of maths/maths.h is still one instruction to merge or hoist. */
static const char routine_passes[] = "function(sroa,early-cse<memssa>,loop-mssa(licm))";

/* After those: keeps the element before in a register. Through memory, each step takes two or three
 * times as long. */
static const char recurrence_passes[] = "function(loop-load-elim)";

/* Inner loops start on a cache line, so that their speed does not depend on the code before. */
static const char *const llvm_options[] = {
    "kiln", "-nvptx-short-ptr", /* shared and local memory have 32-bit addresses */
    "-x86-experimental-pref-innermost-loop-alignment=6",
    "-x86-machine-combiner=false", /* it regroups a tile's integer sums, which then spill */
};

/* LLVM's functions that register a back end. */
#define PARTS_OF(arch)                                                                             \
    LLVMInitialize##arch##TargetInfo, LLVMInitialize##arch##Target,                                \
        LLVMInitialize##arch##TargetMC, LLVMInitialize##arch##AsmPrinter

typedef struct Backend {
    const char *arch, *triple;
    /* The CPU whose instructions all others have. Each function names those that it adds, so one
     * machine serves every target. NULL where the whole module is for the target's own `cpu`. */
    const char *baseline;
    void (*parts[6])(void); /* ends with NULL; the parser is for the inline `cpuid` */
    const char *passes;
    /* Whether LLVM reorders instructions before it allots registers. On aarch64 it hoists loads
     * until a full tile spills. */
    bool schedules;
} Backend;

static const Backend backends[] = {
    {"x86_64",
     "x86_64-unknown-linux-gnu",
     "x86-64",
     {PARTS_OF(X86), LLVMInitializeX86AsmParser},
     cpu_passes,
     true},
    {"aarch64", "aarch64-unknown-linux-gnu", "generic", {PARTS_OF(AArch64)}, cpu_passes, false},
    {"cuda", "nvptx64-nvidia-cuda", NULL, {PARTS_OF(NVPTX)}, gpu_passes, true},
};

static Error take_message(const char *context, char *message)
{
    Error error = failure("%s: %s", context, message);
    LLVMDisposeMessage(message);
    return error;
}

/* Each back end's last machine is kept for the next module. */
static Error find_machine(Module *module)
{
    static LLVMTargetMachineRef machines[COUNT(backends)];
    static bool options_are_set;
    const Backend *backend = module->backend;
    LLVMTargetMachineRef *kept = &machines[backend - backends];
    if (*kept) {
        char *cpu = LLVMGetTargetMachineCPU(*kept);
        module->machine = same_text(cpu, module->baseline) ? *kept : NULL;
        LLVMDisposeMessage(cpu);
        if (module->machine)
            return success();
        LLVMDisposeTargetMachine(*kept);
        *kept = NULL;
    }
    for (int i = 0; backend->parts[i]; i++)
        backend->parts[i]();
    if (!options_are_set)
        LLVMParseCommandLineOptions(COUNT(llvm_options), llvm_options, "");
    options_are_set = true;
    LLVMTargetRef target = NULL;
    char *message = NULL;
    if (LLVMGetTargetFromTriple(backend->triple, &target, &message))
        return take_message(backend->triple, message);
    /* LLVM writes the oldest PTX that has the GPU, and before sm_70 that lacks `shfl.sync`. */
    const Target *own = &module->task->target;
    const char *features = target_is_gpu(own) && own->gpu.capability < 70 ? "+ptx60" : "";
    module->machine = *kept =
        LLVMCreateTargetMachine(target, backend->triple, module->baseline, features,
                                LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall);
    LLVMSetTargetMachineAsmVerbosity(*kept, true);
    return success();
}

Error module_open(Arena *arena, const Task *task, const char *name, Module *module)
{
    *module = (Module){.arena = arena, .task = task, .name = name};
    for (int i = 0; i < COUNT(backends); i++) {
        if (same_text(task->target.arch, backends[i].arch))
            module->backend = &backends[i];
    }
    if (!module->backend)
        return failure("cannot generate code for %s", task->target.arch);
    module->baseline = module->backend->baseline ? module->backend->baseline : task->target.cpu;
    TRY(find_machine(module));
    module->context = LLVMContextCreate();
    module->module = LLVMModuleCreateWithNameInContext(name, module->context);
    module->builder = LLVMCreateBuilderInContext(module->context);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(module->machine);
    LLVMSetTarget(module->module, module->backend->triple);
    LLVMSetModuleDataLayout(module->module, layout);
    LLVMDisposeTargetData(layout);
    return success();
}

static Error run_passes(Module *module, const char *passes)
{
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef outcome = LLVMRunPasses(module->module, passes, module->machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (!outcome)
        return success();
    char *message = LLVMGetErrorMessage(outcome);
    Error error = failure("LLVM's passes: %s", message);
    LLVMDisposeErrorMessage(message);
    return error;
}

/* Hundreds of copies of a routine would take seconds to compile, and not fit a CPU's code cache. */
static void limit_inlining(Module *module, LLVMValueRef routine)
{
    enum { MOST_COPIES = 96 };
    int calls = 0;
    for (LLVMUseRef use = LLVMGetFirstUse(routine); use; use = LLVMGetNextUse(use))
        calls++;
    if (calls > MOST_COPIES && !target_is_gpu(&module->task->target))
        LLVMRemoveEnumAttributeAtIndex(routine, LLVMAttributeFunctionIndex,
                                       attribute_kind("alwaysinline"));
}

static Error optimise(Module *module)
{
    char *message = NULL;
    if (LLVMVerifyModule(module->module, LLVMReturnStatusAction, &message))
        return take_message("invalid LLVM IR", message);
    LLVMDisposeMessage(message);
    if (module->routines.count > 0)
        TRY(run_passes(module, routine_passes));
    for (int i = 0; i < module->routines.count; i++)
        limit_inlining(module, module->routines.items[i]);
    TRY(run_passes(module, module->backend->passes));
    share_widenings(module);
    return module->recurs_in_scalars ? run_passes(module, recurrence_passes) : success();
}

static Code copy_code(Arena *arena, const char *bytes, size_t length)
{
    return (Code){memcpy(arena_alloc(arena, length + 1), bytes, length), length};
}

static Error generate(Module *module, CodeForm form, Code *code)
{
    TRY(optimise(module));
    if (target_has(&module->task->target, "neon"))
        join_broadcast_loads(module);
    if (form == CODE_LLVM) {
        char *text = LLVMPrintModuleToString(module->module);
        *code = copy_code(module->arena, text, strlen(text));
        LLVMDisposeMessage(text);
        return success();
    }
    const char *const scheduling[] = {"kiln", module->backend->schedules ? "-enable-misched=1"
                                                                         : "-enable-misched=0"};
    LLVMParseCommandLineOptions(COUNT(scheduling), scheduling, "");
    LLVMCodeGenFileType type = form == CODE_ASSEMBLY ? LLVMAssemblyFile : LLVMObjectFile;
    LLVMMemoryBufferRef buffer = NULL;
    char *message = NULL;
    if (LLVMTargetMachineEmitToMemoryBuffer(module->machine, module->module, type, &message,
                                            &buffer))
        return take_message("LLVM's code generator", message);
    *code = copy_code(module->arena, LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
    LLVMDisposeMemoryBuffer(buffer);
    return success();
}

Error module_finish(Module *module, Error filling, CodeForm form, Code *code)
{
    Error error = filling.failed ? filling : generate(module, form, code);
    LLVMDisposeBuilder(module->builder);
    LLVMDisposeModule(module->module);
    LLVMContextDispose(module->context);
    return error;
}
