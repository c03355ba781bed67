#include "codegen/emitter.h"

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

LLVMBasicBlockRef new_block(Emitter *emitter)
{
    return LLVMAppendBasicBlockInContext(emitter->module->context, emitter->function, "");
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

LLVMValueRef constant_i64(const Emitter *emitter, int64_t value)
{
    return LLVMConstInt(LLVMInt64TypeInContext(emitter->module->context), (uint64_t)value, false);
}

LLVMValueRef shuffle(Emitter *emitter, LLVMValueRef left, LLVMValueRef right, const int *picks,
                     int count)
{
    LLVMValueRef lanes[MAX_WIDTH];
    for (int i = 0; i < count; i++)
        lanes[i] = LLVMConstInt(LLVMInt32TypeInContext(emitter->module->context),
                                (unsigned)picks[i], false);
    return LLVMBuildShuffleVector(emitter->builder, left,
                                  right ? right : LLVMGetPoison(LLVMTypeOf(left)),
                                  LLVMConstVector(lanes, (unsigned)count), "");
}

LLVMValueRef splat(Emitter *emitter, LLVMValueRef value)
{
    if (LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMVectorTypeKind)
        return value;
    unsigned width = (unsigned)emitter->width;
    LLVMValueRef none = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(value), width));
    LLVMValueRef one =
        LLVMBuildInsertElement(emitter->builder, none, value, constant_i64(emitter, 0), "");
    LLVMTypeRef picks = LLVMVectorType(LLVMInt32TypeInContext(emitter->module->context), width);
    return LLVMBuildShuffleVector(emitter->builder, one, none, LLVMConstNull(picks), "");
}

LLVMValueRef any_lane(Emitter *emitter, LLVMValueRef mask)
{
    return lanes_intrinsic(emitter->module, "llvm.vector.reduce.or", mask);
}

LLVMValueRef slot_address(Emitter *emitter, LLVMValueRef array, int slot)
{
    LLVMValueRef number = constant_i64(emitter, slot);
    return LLVMBuildGEP2(emitter->builder, LLVMTypeOf(number), array, &number, 1, "");
}

void watch_for_stray_index(Emitter *emitter)
{
    LLVMTypeRef bit = LLVMInt1TypeInContext(emitter->module->context);
    emitter->stray = entry_alloca(emitter, bit);
    LLVMBuildStore(emitter->builder, LLVMConstNull(bit), emitter->stray);
}

void report_stray_index(Emitter *emitter, LLVMValueRef status)
{
    LLVMBuilderRef builder = emitter->builder;
    LLVMBasicBlockRef report = new_block(emitter);
    LLVMBasicBlockRef done = new_block(emitter);
    LLVMBuildCondBr(builder,
                    LLVMBuildLoad2(builder, LLVMInt1TypeInContext(emitter->module->context),
                                   emitter->stray, ""),
                    report, done);
    LLVMPositionBuilderAtEnd(builder, report);
    LLVMValueRef store = LLVMBuildStore(
        builder, emit_integer(emitter->module, TYPE_I32, 1, STATUS_BAD_INDEX), status);
    LLVMSetOrdering(store, LLVMAtomicOrderingMonotonic);
    LLVMBuildBr(builder, done);
    LLVMPositionBuilderAtEnd(builder, done);
}
