#include "codegen/ir_text.h"

#include "base/text.h"

#include <llvm-c/IRReader.h>
#include <llvm-c/Linker.h>

Error module_add_text(Module *module, const char *source)
{
    Text text = {.arena = module->arena};
    for (const char *mark; (mark = strchr(source, '$'));) {
        bool inner = mark[1] == '.';
        text_add(&text, "%.*s%s", (int)(mark - source), source,
                 inner ? module_symbol(module, "") : module->name);
        source = mark + 1 + inner;
    }
    text_add(&text, "%s", source);
    LLVMMemoryBufferRef buffer =
        LLVMCreateMemoryBufferWithMemoryRange(text.data, text.length, "runtime", true);
    LLVMModuleRef parsed = NULL;
    char *message = NULL;
    if (LLVMParseIRInContext(module->context, buffer, &parsed, &message)) {
        Error error = failure("cannot build the runtime of %s: %s", module->name, message);
        LLVMDisposeMessage(message);
        return error;
    }
    LLVMSetTarget(parsed, LLVMGetTarget(module->module));
    LLVMSetDataLayout(parsed, LLVMGetDataLayoutStr(module->module));
    if (LLVMLinkModules2(module->module, parsed))
        return failure("cannot link the runtime of %s", module->name);
    return success();
}
