#include "codegen/emitter.h"

Emitter emitter_begin(Module *module, const Program *program, LLVMValueRef function)
{
    module_begin(module, function);
    return (Emitter){
        module,
        module->builder,
        program->ir,
        program,
        function,
        .variables = NEW_ARRAY(program->ir->arena, LLVMValueRef, program->ir->variables)};
}

Scope scope_begin(const Emitter *emitter)
{
    return (Scope){emitter->indices.count, emitter->facts, emitter->mask};
}

void scope_end(Emitter *emitter, Scope scope)
{
    emitter->indices.count = scope.indices;
    emitter->facts = scope.facts;
    emitter->mask = scope.mask;
}

void scope_assume(Emitter *emitter, const Value *condition, bool holds)
{
    if (!(condition->uses.traits & (USES_MEMORY | USES_CHECK | USES_LANE)))
        emitter->facts =
            (holds ? facts_assume : facts_deny)(emitter->ir, emitter->facts, condition);
}

void scope_mask(Emitter *emitter, LLVMValueRef lanes)
{
    /* A select, since the lanes that are off already may hold anything. */
    emitter->mask = emitter->mask ? LLVMBuildSelect(emitter->builder, emitter->mask, lanes,
                                                    LLVMConstNull(LLVMTypeOf(lanes)), "")
                                  : lanes;
}

LLVMValueRef entry_alloca(Emitter *emitter, LLVMTypeRef type)
{
    LLVMBasicBlockRef current = LLVMGetInsertBlock(emitter->builder);
    LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(emitter->function);
    LLVMPositionBuilder(emitter->builder, entry, LLVMGetFirstInstruction(entry));
    LLVMValueRef slot = LLVMBuildAlloca(emitter->builder, type, "");
    LLVMPositionBuilderAtEnd(emitter->builder, current);
    return slot;
}

LLVMValueRef buffer_address(const Emitter *emitter, const Buffer *buffer)
{
    for (int i = 0; i < emitter->buffers.count; i++) {
        if (emitter->buffers.items[i].key == buffer)
            return emitter->buffers.items[i].value;
    }
    return NULL;
}

LLVMValueRef stack_buffer(Emitter *emitter, const Buffer *buffer, LLVMTypeRef type,
                          unsigned alignment)
{
    LLVMValueRef slot = buffer_address(emitter, buffer);
    if (!slot) {
        slot = entry_alloca(emitter, type);
        LLVMSetAlignment(slot, alignment);
        PUSH(emitter->ir->arena, emitter->buffers, (Known){buffer, slot});
    }
    return slot;
}

LLVMValueRef splat(Emitter *emitter, LLVMValueRef value)
{
    if (LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMVectorTypeKind)
        return value;
    unsigned width = (unsigned)emitter->width;
    LLVMValueRef none = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(value), width));
    LLVMValueRef one =
        LLVMBuildInsertElement(emitter->builder, none, value, module_word(emitter->module, 0), "");
    LLVMTypeRef picks = LLVMVectorType(LLVMInt32TypeInContext(emitter->module->context), width);
    return LLVMBuildShuffleVector(emitter->builder, one, none, LLVMConstNull(picks), "");
}

LLVMValueRef load_word(Module *module, LLVMValueRef array, int slot)
{
    return LLVMBuildLoad2(module->builder, module_type(module, TYPE_I64, 1),
                          slot_address(module, array, slot), "");
}

LLVMValueRef load_pointer(Module *module, LLVMValueRef array, int slot, unsigned space)
{
    return LLVMBuildLoad2(module->builder, LLVMPointerTypeInContext(module->context, space),
                          slot_address(module, array, slot), "");
}

void load_sizes(Emitter *emitter, LLVMValueRef frame)
{
    for (int i = 0; i < emitter->module->task->workload->sizes.count; i++)
        emitter->variables[emitter->program->schedule->sizes[i]->id] =
            load_word(emitter->module, frame, FRAME_SIZES + i);
    Module *module = emitter->module;
    const Stages *stages = &emitter->program->schedule->stages;
    for (int i = 0; i < stages->count; i++) {
        const Stage *output = stages->items[i];
        if (!output->over)
            continue;
        LLVMValueRef same = LLVMBuildICmp(
            emitter->builder, LLVMIntEQ,
            load_word(module, frame, tensor_slot(module->task->workload, output->buffer->tensor)),
            load_word(module, frame,
                      tensor_slot(module->task->workload, output->over->buffer->tensor)),
            "");
        emitter->variables[output->shares->id] = lanes_convert(module, LLVMZExt, same, TYPE_I64);
    }
}

void watch_for_stray_index(Emitter *emitter)
{
    LLVMValueRef no = module_bit(emitter->module, false);
    emitter->stray = entry_alloca(emitter, LLVMTypeOf(no));
    LLVMBuildStore(emitter->builder, no, emitter->stray);
}

void report_status(Emitter *emitter, LLVMValueRef status, int code)
{
    LLVMValueRef store =
        LLVMBuildStore(emitter->builder, emit_integer(emitter->module, TYPE_I32, 1, code), status);
    LLVMSetOrdering(store, LLVMAtomicOrderingMonotonic);
}

void report_stray_index(Emitter *emitter, LLVMValueRef status)
{
    LLVMBuilderRef builder = emitter->builder;
    LLVMBasicBlockRef report = module_block(emitter->module);
    LLVMBasicBlockRef done = module_block(emitter->module);
    LLVMBuildCondBr(builder,
                    LLVMBuildLoad2(builder, LLVMInt1TypeInContext(emitter->module->context),
                                   emitter->stray, ""),
                    report, done);
    LLVMPositionBuilderAtEnd(builder, report);
    report_status(emitter, status, STATUS_BAD_INDEX);
    LLVMBuildBr(builder, done);
    LLVMPositionBuilderAtEnd(builder, done);
}
