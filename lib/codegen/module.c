#include "codegen/module.h"

int tensor_slot(const Workload *workload, int tensor)
{
    return FRAME_SIZES + workload->sizes.count + tensor;
}

LLVMValueRef slot_address(Module *module, LLVMValueRef array, int slot)
{
    LLVMValueRef number = module_word(module, slot);
    return LLVMBuildGEP2(module->builder, LLVMTypeOf(number), array, &number, 1, "");
}

void module_begin(Module *module, LLVMValueRef function)
{
    LLVMPositionBuilderAtEnd(module->builder,
                             LLVMAppendBasicBlockInContext(module->context, function, ""));
}

LLVMBasicBlockRef module_block(Module *module)
{
    LLVMValueRef function = LLVMGetBasicBlockParent(LLVMGetInsertBlock(module->builder));
    return LLVMAppendBasicBlockInContext(module->context, function, "");
}

const char *module_symbol(const Module *module, const char *suffix)
{
    /* LLVM keeps names that start with "llvm." for its intrinsics. */
    const char *prefix = same_text(module->name, "llvm") ? "llvm_" : module->name;
    return arena_format(module->arena, "%s.%s", prefix, suffix);
}

unsigned attribute_kind(const char *name)
{
    return LLVMGetEnumAttributeKindForName(name, strlen(name));
}

void module_mark(Module *module, LLVMValueRef function, const char *attribute, uint64_t value)
{
    LLVMAddAttributeAtIndex(
        function, LLVMAttributeFunctionIndex,
        LLVMCreateEnumAttribute(module->context, attribute_kind(attribute), value));
}

void module_mark_pure(Module *module, LLVMValueRef function)
{
    module_mark(module, function, "memory", 0);
    module_mark(module, function, "nounwind", 0);
    module_mark(module, function, "willreturn", 0);
    module_mark(module, function, "speculatable", 0);
}

void module_allow_stack_walks(Module *module, LLVMValueRef function)
{
    enum { ASYNCHRONOUS_TABLES = 2 };
    module_mark(module, function, "nounwind", 0);
    module_mark(module, function, "uwtable", ASYNCHRONOUS_TABLES);
}

void module_skip_optimising(Module *module, LLVMValueRef function)
{
    module_mark(module, function, "noinline", 0);
    module_mark(module, function, "optnone", 0);
}

static const char *feature_list(Module *module)
{
    const Target *target = &module->task->target;
    Text text = {.arena = module->arena};
    for (int i = 0; i < target->features.count; i++)
        text_add(&text, "%s+%s", i > 0 ? "," : "", target->features.items[i]);
    if (target_has(target, "avx512f"))
        text_add(&text, ",+evex512");
    return text_string(&text);
}

LLVMValueRef module_function(Module *module, const char *suffix, LLVMTypeRef type)
{
    const char *name = module_symbol(module, suffix);
    LLVMValueRef function = LLVMAddFunction(module->module, name, type);
    LLVMSetLinkage(function, LLVMInternalLinkage);
    module_allow_stack_walks(module, function);
    /* As "target-cpu", the name would bring in instructions that `create` does not check for. */
    LLVMAddTargetDependentFunctionAttr(function, "target-cpu", module->baseline);
    LLVMAddTargetDependentFunctionAttr(function, "tune-cpu", module->task->target.cpu);
    LLVMAddTargetDependentFunctionAttr(function, "target-features", feature_list(module));
    /* Otherwise tuning for Intel may split 512-bit vectors in two. */
    LLVMAddTargetDependentFunctionAttr(function, "min-legal-vector-width", "512");
    LLVMAddTargetDependentFunctionAttr(function, "prefer-vector-width", "512");
    /* A large frame must hit a small stack's guard page, not step over it. */
    LLVMAddTargetDependentFunctionAttr(function, "probe-stack", "inline-asm");
    return function;
}

LLVMValueRef module_intrinsic(Module *module, const char *name, LLVMTypeRef *types, int type_count,
                              LLVMValueRef *arguments, int argument_count)
{
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    LLVMValueRef function =
        LLVMGetIntrinsicDeclaration(module->module, id, types, (size_t)type_count);
    return LLVMBuildCall2(module->builder, LLVMGlobalGetValueType(function), function, arguments,
                          (unsigned)argument_count, "");
}

LLVMTypeRef module_signature(Module *module, LLVMTypeRef result, LLVMValueRef *arguments, int count)
{
    LLVMTypeRef *types = NEW_ARRAY(module->arena, LLVMTypeRef, count);
    for (int i = 0; i < count; i++)
        types[i] = LLVMTypeOf(arguments[i]);
    return LLVMFunctionType(result, types, (unsigned)count, false);
}

LLVMValueRef module_call(Module *module, LLVMValueRef callee, LLVMTypeRef result,
                         LLVMValueRef *arguments, int count)
{
    return LLVMBuildCall2(module->builder, module_signature(module, result, arguments, count),
                          callee, arguments, (unsigned)count, "");
}

LLVMValueRef module_word(Module *module, int64_t value)
{
    return LLVMConstInt(LLVMInt64TypeInContext(module->context), (uint64_t)value, false);
}

LLVMValueRef module_bit(Module *module, bool value)
{
    return LLVMConstInt(LLVMInt1TypeInContext(module->context), value, false);
}

LLVMValueRef module_struct(Module *module, const void *fields, size_t bytes,
                           const LLVMValueRef *pointers, int pointer_count)
{
    int count = (int)(bytes / sizeof(int64_t));
    LLVMValueRef *values = NEW_ARRAY(module->arena, LLVMValueRef, count);
    for (int i = 0; i < count; i++) {
        int64_t word = 0;
        memcpy(&word, (const char *)fields + (i * sizeof word), sizeof word);
        values[i] = i < pointer_count ? pointers[i] : module_word(module, word);
    }
    return LLVMConstStructInContext(module->context, values, (unsigned)count, false);
}

LLVMValueRef module_constant(Module *module, const char *suffix, LLVMValueRef value)
{
    LLVMValueRef global =
        LLVMAddGlobal(module->module, LLVMTypeOf(value), module_symbol(module, suffix));
    LLVMSetInitializer(global, value);
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, LLVMPrivateLinkage);
    return global;
}

LLVMValueRef module_string(Module *module, const char *suffix, const char *text)
{
    LLVMValueRef known = LLVMGetNamedGlobal(module->module, module_symbol(module, suffix));
    if (known)
        return known;
    return module_constant(module, suffix,
                           LLVMConstStringInContext2(module->context, text, strlen(text), false));
}

LLVMTypeRef module_pointer(const Module *module)
{
    return LLVMPointerTypeInContext(module->context, 0);
}

LLVMTypeRef module_void(const Module *module)
{
    return LLVMVoidTypeInContext(module->context);
}

LLVMTypeRef module_type(Module *module, Type type, int lanes)
{
    LLVMTypeRef element;
    if (type == TYPE_F64)
        element = LLVMDoubleTypeInContext(module->context);
    else if (type == TYPE_F32)
        element = LLVMFloatTypeInContext(module->context);
    else
        element = LLVMIntTypeInContext(module->context, 8U * (unsigned)type_info[type].bytes);
    return lanes == 1 ? element : LLVMVectorType(element, (unsigned)lanes);
}

LLVMTypeRef module_type_like(Module *module, Type type, LLVMValueRef value)
{
    return module_type(module, type, value_lanes(value));
}

int value_lanes(LLVMValueRef value)
{
    LLVMTypeRef type = LLVMTypeOf(value);
    return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? (int)LLVMGetVectorSize(type) : 1;
}
