#include "codegen/machine.h"

#include "base/text.h"
#include "codegen/by_lane.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Support.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>

/* The emitter has already vectorised and unrolled. These put accumulators in registers, and merge
 * and hoist loads and addresses; -O3 would take longer than generating the code. */
static const char cpu_passes[] =
    "always-inline,function(sroa,early-cse<memssa>,simplifycfg,loop-mssa(licm)),globaldce";

/* The driver optimises PTX again, but merges no loads that it cannot see are neighbours. */
static const char gpu_passes[] = "always-inline,function(sroa,early-cse<memssa>,instsimplify,"
                                 "simplifycfg,loop-mssa(licm),adce),globaldce";

/* Inner loops start on a cache line, so that their speed does not depend on the code before. */
static const char *const llvm_options[] = {
    "kiln",
    "-nvptx-short-ptr", /* shared and local memory have 32-bit addresses */
    "-x86-experimental-pref-innermost-loop-alignment=6",
};

static void start_x86(void)
{
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeX86AsmParser();
}

static void start_aarch64(void)
{
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    LLVMInitializeAArch64AsmParser();
}

static void start_nvptx(void)
{
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
}

typedef struct {
    const char *arch, *triple;
    /* The CPU whose instructions all others have. Each function names those that it adds, so one
     * machine serves every target. NULL where the whole module is for the target's own `cpu`. */
    const char *baseline;
    void (*start)(void);
    const char *passes;
    /* Whether LLVM reorders instructions before it allots registers. On aarch64 it hoists loads
     * until a full tile spills. */
    bool schedules;
} Backend;

static const Backend backends[] = {
    {"x86_64", "x86_64-unknown-linux-gnu", "x86-64", start_x86, cpu_passes, true},
    {"aarch64", "aarch64-unknown-linux-gnu", "generic", start_aarch64, cpu_passes, false},
    {"cuda", "nvptx64-nvidia-cuda", NULL, start_nvptx, gpu_passes, true},
};

/* NULL if there is none, which machine_adopt reports. */
static const Backend *backend_of(const Module *module)
{
    for (int i = 0; i < COUNT(backends); i++)
        if (same_text(module->task->target.arch, backends[i].arch))
            return &backends[i];
    return NULL;
}

static Error take_message(const char *context, char *message)
{
    Error error = failure("%s: %s", context, message);
    LLVMDisposeMessage(message);
    return error;
}

/* LLVM writes the oldest PTX that has the GPU, and before sm_70 that lacks `shfl.sync`. */
static const char *module_features(const Target *target)
{
    return target_is_gpu(target) && target->gpu.capability < 70 ? "+ptx60" : "";
}

static Error create_machine(const Backend *backend, const char *cpu, const char *features,
                            LLVMTargetMachineRef *machine)
{
    static bool options_are_set;
    backend->start();
    if (!options_are_set)
        LLVMParseCommandLineOptions(COUNT(llvm_options), llvm_options, "");
    options_are_set = true;
    LLVMTargetRef target = NULL;
    char *message = NULL;
    if (LLVMGetTargetFromTriple(backend->triple, &target, &message))
        return take_message(backend->triple, message);
    *machine = LLVMCreateTargetMachine(target, backend->triple, cpu, features,
                                       LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall);
    LLVMSetTargetMachineAsmVerbosity(*machine, true);
    return success();
}

/* Each back end's last machine is kept for the next module. */
static Error shared_machine(const Module *module, LLVMTargetMachineRef *result)
{
    static LLVMTargetMachineRef machines[COUNT(backends)];
    const Backend *backend = backend_of(module);
    if (!backend)
        return failure("cannot generate code for %s", module->task->target.arch);
    const char *cpu = machine_baseline(module);
    LLVMTargetMachineRef *machine = &machines[backend - backends];
    if (*machine) {
        char *last = LLVMGetTargetMachineCPU(*machine);
        if (!same_text(last, cpu)) {
            LLVMDisposeTargetMachine(*machine);
            *machine = NULL;
        }
        LLVMDisposeMessage(last);
    }
    if (!*machine)
        TRY(create_machine(backend, cpu, module_features(&module->task->target), machine));
    *result = *machine;
    return success();
}

Error machine_adopt(Module *module)
{
    LLVMTargetMachineRef machine = NULL;
    TRY(shared_machine(module, &machine));
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
    LLVMSetTarget(module->module, backend_of(module)->triple);
    LLVMSetModuleDataLayout(module->module, layout);
    LLVMDisposeTargetData(layout);
    return success();
}

const char *machine_baseline(const Module *module)
{
    const Backend *backend = backend_of(module);
    return backend && backend->baseline ? backend->baseline : module->task->target.cpu;
}

static Error optimise(Module *module, LLVMTargetMachineRef machine)
{
    char *message = NULL;
    if (LLVMVerifyModule(module->module, LLVMReturnStatusAction, &message))
        return take_message("invalid LLVM IR", message);
    LLVMDisposeMessage(message);
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef outcome =
        LLVMRunPasses(module->module, backend_of(module)->passes, machine, options);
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
    TRY(shared_machine(module, &machine));
    TRY(optimise(module, machine));
    if (target_has(&module->task->target, "neon"))
        join_broadcast_loads(module);
    if (form == CODE_LLVM) {
        char *text = LLVMPrintModuleToString(module->module);
        *code = copy_code(module->arena, text, strlen(text));
        LLVMDisposeMessage(text);
        return success();
    }
    const char *const scheduling[] = {"kiln", backend_of(module)->schedules ? "-enable-misched=1"
                                                                            : "-enable-misched=0"};
    LLVMParseCommandLineOptions(COUNT(scheduling), scheduling, "");
    LLVMCodeGenFileType type = form == CODE_ASSEMBLY ? LLVMAssemblyFile : LLVMObjectFile;
    LLVMMemoryBufferRef buffer = NULL;
    char *message = NULL;
    if (LLVMTargetMachineEmitToMemoryBuffer(machine, module->module, type, &message, &buffer))
        return take_message("LLVM's code generator", message);
    *code = copy_code(module->arena, LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
    LLVMDisposeMemoryBuffer(buffer);
    return success();
}
