#include "codegen/bitcode.h"

#include <llvm-c/BitReader.h>
#include <llvm-c/Linker.h>

#define FILES_FOR(X, arch)                                                                         \
    X(arch, device_plan)                                                                           \
    X(arch, fork_guard)                                                                            \
    X(arch, network)                                                                               \
    X(arch, plan)                                                                                  \
    X(arch, team)                                                                                  \
    X(arch, versions)
#define FILES(X) FILES_FOR(X, x86_64) FILES_FOR(X, aarch64)

/* mk/runtime.mk makes the files, and tells the assembler where they are. */
#define EMBED(arch, file)                                                                          \
    extern const char arch##_##file[] __attribute__((visibility("hidden")));                       \
    extern const char arch##_##file##_end[] __attribute__((visibility("hidden")));                 \
    __asm__(".pushsection .rodata\n.balign 4\n" #arch "_" #file ": .incbin \"" #arch "/" #file     \
            ".bc\"\n" #arch "_" #file "_end:\n.popsection\n");
FILES(EMBED)

#define ROW(arch, file) {#arch, #file, arch##_##file, arch##_##file##_end},
static const struct {
    const char *arch, *file, *start, *end;
} embedded[] = {FILES(ROW)};

LLVMValueRef runtime_function(Module *module, const char *name, LLVMTypeRef type)
{
    const char *symbol = module_symbol(module, name);
    LLVMValueRef function = LLVMGetNamedFunction(module->module, symbol);
    return function ? function : LLVMAddFunction(module->module, symbol, type);
}

LLVMValueRef call_runtime(Module *module, const char *name, LLVMTypeRef result,
                          LLVMValueRef *arguments, int count)
{
    LLVMTypeRef type = module_signature(module, result, arguments, count);
    return module_call(module, runtime_function(module, name, type), result, arguments, count);
}

/* LLVM's linker joins no internal symbols, and copies one of this linkage only if it is used. */
static const LLVMLinkage while_linking = LLVMLinkOnceODRLinkage;

LLVMValueRef define_for_runtime(Module *module, const char *name, LLVMValueRef value)
{
    LLVMValueRef global = module_constant(module, name, value);
    LLVMSetLinkage(global, while_linking);
    return global;
}

static void visit_symbols(Module *module, LLVMModuleRef within,
                          void (*visit)(Module *module, LLVMValueRef symbol))
{
    for (LLVMValueRef next = LLVMGetFirstFunction(within); next; next = LLVMGetNextFunction(next))
        visit(module, next);
    for (LLVMValueRef next = LLVMGetFirstGlobal(within); next; next = LLVMGetNextGlobal(next))
        visit(module, next);
}

/* Without clang's choice of CPU it is compiled for the architecture's baseline, so that `create`
 * runs anywhere. runtime/system.h says what `noinline` stands for. */
static void set_attributes(Module *module, LLVMValueRef function)
{
    static const char *const dropped[] = {"target-cpu", "tune-cpu", "target-features",
                                          "min-legal-vector-width"};
    for (int i = 0; i < COUNT(dropped); i++)
        LLVMRemoveStringAttributeAtIndex(function, LLVMAttributeFunctionIndex, dropped[i],
                                         (unsigned)strlen(dropped[i]));
    bool untimed = LLVMGetEnumAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                                               attribute_kind("noinline"));
    module_mark(module, function, untimed ? "optnone" : "alwaysinline", 0);
}

/* What the system defines keeps its name, and so do LLVM's own lists. */
static void adopt_symbol(Module *module, LLVMValueRef symbol)
{
    bool defined = !LLVMIsDeclaration(symbol);
    if (defined ? LLVMGetLinkage(symbol) == LLVMAppendingLinkage
                : LLVMGetVisibility(symbol) != LLVMHiddenVisibility)
        return;
    size_t length = 0;
    const char *name = module_symbol(module, LLVMGetValueName2(symbol, &length));
    LLVMSetValueName2(symbol, name, strlen(name));
    if (defined && LLVMGetLinkage(symbol) == LLVMExternalLinkage)
        LLVMSetLinkage(symbol, while_linking);
    if (defined && LLVMIsAFunction(symbol))
        set_attributes(module, symbol);
}

static void make_internal(Module *module, LLVMValueRef symbol)
{
    (void)module;
    if (LLVMGetLinkage(symbol) == while_linking)
        LLVMSetLinkage(symbol, LLVMInternalLinkage);
}

/* A function's body is read only if it is copied. */
static Error link_file(Module *module, const char *file)
{
    const char *arch = module->task->target.arch;
    for (int i = 0; i < COUNT(embedded); i++) {
        if (!same_text(embedded[i].arch, arch) || !same_text(embedded[i].file, file))
            continue;
        LLVMMemoryBufferRef bytes = LLVMCreateMemoryBufferWithMemoryRange(
            embedded[i].start, (uintptr_t)embedded[i].end - (uintptr_t)embedded[i].start, file,
            false);
        LLVMModuleRef source = NULL;
        if (LLVMGetBitcodeModuleInContext2(module->context, bytes, &source))
            break;
        visit_symbols(module, source, adopt_symbol);
        if (!LLVMLinkModules2(module->module, source))
            return success();
    }
    return failure("cannot link the runtime's %s for %s", file, arch);
}

Error link_runtime(Module *module, const char *const *files)
{
    for (; *files; files++)
        TRY(link_file(module, *files));
    visit_symbols(module, module->module, make_internal);
    return success();
}
