/* Statements: those within a phase, and those of `drive` round the phases. */
#include "codegen/gpu/kernel.h"

void emit_counted(Emitter *emitter, const Stmt *loop, LLVMValueRef start, LLVMValueRef end)
{
    LLVMBuilderRef builder = emitter->builder;
    LLVMBasicBlockRef before = LLVMGetInsertBlock(builder);
    LLVMBasicBlockRef top = module_block(emitter->module);
    LLVMBasicBlockRef after = module_block(emitter->module);
    LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntSLT, start, end, ""), top, after);
    LLVMPositionBuilderAtEnd(builder, top);
    LLVMValueRef counter = LLVMBuildPhi(builder, LLVMTypeOf(start), loop->var->name);
    emitter->variables[loop->var->id] = counter;

    Scope scope = scope_begin(emitter);
    if (!touches_memory(loop->start->uses) && !touches_memory(loop->end->uses))
        emitter->facts = facts_in_loop(emitter->ir, emitter->facts, loop);
    PUSH(emitter->ir->arena, emitter->counters, loop->var);
    emit_stmt(emitter, loop->body);
    emitter->counters.count--;
    scope_end(emitter, scope);

    LLVMValueRef next =
        LLVMBuildNSWAdd(builder, counter, LLVMConstInt(LLVMTypeOf(start), 1, false), "");
    LLVMAddIncoming(counter, (LLVMValueRef[]){start, next},
                    (LLVMBasicBlockRef[]){before, LLVMGetInsertBlock(builder)}, 2);
    LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntNE, next, end, ""), top, after);
    LLVMMoveBasicBlockAfter(after, LLVMGetInsertBlock(builder));
    LLVMPositionBuilderAtEnd(builder, after);
}

/* An IF whose condition is the same in every lane. */
static void emit_branches(Emitter *emitter, const Stmt *branch)
{
    LLVMValueRef test = emit_value(emitter, branch->condition);
    LLVMBasicBlockRef blocks[] = {module_block(emitter->module), module_block(emitter->module)};
    LLVMBasicBlockRef after = module_block(emitter->module);
    LLVMBuildCondBr(emitter->builder, test, blocks[0], blocks[1]);
    for (int side = 0; side < 2; side++) {
        LLVMPositionBuilderAtEnd(emitter->builder, blocks[side]);
        Scope scope = scope_begin(emitter);
        scope_assume(emitter, branch->condition, side == 0);
        emit_stmt(emitter, side == 0 ? branch->body : branch->otherwise);
        scope_end(emitter, scope);
        LLVMBuildBr(emitter->builder, after);
    }
    LLVMMoveBasicBlockAfter(after, LLVMGetInsertBlock(emitter->builder));
    LLVMPositionBuilderAtEnd(emitter->builder, after);
}

/* On a GPU, the counter has 32 bits if both ends do. */
static void emit_loop(Emitter *emitter, const Stmt *loop)
{
    LLVMValueRef start = emit_narrow_index(emitter, loop->start);
    LLVMValueRef end = emit_narrow_index(emitter, loop->end);
    if (LLVMTypeOf(start) != LLVMTypeOf(end)) {
        start = emit_index(emitter, loop->start);
        end = emit_index(emitter, loop->end);
    }
    emit_counted(emitter, loop, start, end);
}

static void emit_masked(Emitter *emitter, const Stmt *stmt, LLVMValueRef lanes)
{
    LLVMValueRef mask = emitter->mask;
    scope_mask(emitter, lanes);
    emit_stmt(emitter, stmt);
    emitter->mask = mask;
}

static void emit_if(Emitter *emitter, const Stmt *stmt)
{
    if (!(stmt->condition->uses.traits & USES_LANE)) {
        emit_branches(emitter, stmt);
        return;
    }
    LLVMValueRef lanes = emit_value(emitter, stmt->condition);
    emit_masked(emitter, stmt->body, lanes);
    if (stmt->otherwise)
        emit_masked(emitter, stmt->otherwise, LLVMBuildNot(emitter->builder, lanes, ""));
}

static void emit_vector_loop(Emitter *emitter, const Stmt *loop)
{
    emitter->lane = loop->var;
    emitter->width = vector_width(loop->var);
    emitter->interleaves = loop->interleaves;
    if (loop->var->extent < emitter->width) {
        LLVMValueRef lanes[MAX_WIDTH];
        for (int i = 0; i < emitter->width; i++)
            lanes[i] = module_bit(emitter->module, i < loop->var->extent);
        emitter->mask = LLVMConstVector(lanes, (unsigned)emitter->width);
    }
    emit_stmt(emitter, loop->body);
    emitter->lane = NULL;
    emitter->interleaves = false;
    emitter->mask = NULL;
}

/* Clearing the buffer ends the life of what it held, which would otherwise keep registers. */
static void emit_registers(Emitter *emitter, const Buffer *buffer)
{
    enum { WIDEST_VECTOR_BYTES = 64 };
    LLVMValueRef zero = emit_integer(emitter->module, TYPE_I8, 1, 0);
    int64_t bytes = buffer_size(buffer);
    LLVMTypeRef type = LLVMArrayType2(LLVMTypeOf(zero), (uint64_t)bytes + BUFFER_SLACK);
    LLVMBuildMemSet(emitter->builder, stack_buffer(emitter, buffer, type, WIDEST_VECTOR_BYTES),
                    zero, module_word(emitter->module, bytes), WIDEST_VECTOR_BYTES);
}

void emit_stmt(Emitter *emitter, const Stmt *stmt)
{
    if (!stmt || (emitter->gpu && emit_gpu_stmt(emitter, stmt)))
        return;
    if (stmt->kind == STMT_STORE) {
        emit_store(emitter, stmt);
    } else if (stmt->kind == STMT_IF) {
        emit_if(emitter, stmt);
    } else if (stmt->kind == STMT_LOOP) {
        (stmt->loop == LOOP_VECTOR ? emit_vector_loop : emit_loop)(emitter, stmt);
    } else if (stmt->kind == STMT_BLOCK && emitter->interleaves) {
        emit_interleaved_stores(emitter, stmt);
    } else if (stmt->kind == STMT_PHASE && emitter->driver) {
        emit_phase(emitter, stmt);
    } else {
        if (stmt->kind == STMT_ALLOCATE && stmt->buffer->storage == STORAGE_REGISTERS)
            emit_registers(emitter, stmt->buffer);
        for (int i = 0; i < stmt->child_count; i++)
            emit_stmt(emitter, stmt->children[i]);
        emit_stmt(emitter, stmt->body);
    }
}
