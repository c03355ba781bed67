/* The statements and values that a GPU has in a form of its own. */
#include "codegen/gpu/kernel.h"

#include "base/integer.h"

enum { WIDEST_ALIGNMENT = 16 };

/* Kiln's own buffers start on a multiple of 16 bytes. Knowing more than the element's alignment
 * lets LLVM join neighbouring scalars. */
static int proven_alignment(const Value *place)
{
    const Index *offset = place->indices[0];
    int bytes = type_info[place->type].bytes;
    int64_t elements = common_divisor(offset->constant, WIDEST_ALIGNMENT / bytes);
    for (int i = 0; i < offset->count; i++)
        elements = common_divisor(offset->parts[i].coefficient, elements);
    return place->buffer->storage == STORAGE_ARGUMENT ? bytes : (int)elements * bytes;
}

/* Lowering has seen to it that several lanes are aligned, unless they are the thread's own. */
static DeviceAccess begin_access(Emitter *emitter, const Value *place, int lanes, bool writes)
{
    DeviceAccess access = {place, element_address(emitter, place->buffer, place->indices[0]),
                           lanes * type_info[place->type].bytes, proven_alignment(place), writes};
    if (place->buffer->storage != STORAGE_THREAD)
        access.alignment = (int)larger(access.alignment, access.bytes);
    if (emitter->gpu->check)
        emitter->gpu->check(emitter, &access);
    return access;
}

/* Narrow lanes travel as words. */
static LLVMTypeRef lanes_type(Module *module, Type type, int lanes)
{
    int bytes = lanes * type_info[type].bytes;
    if (lanes == 1 || type_info[type].bytes >= 4)
        return module_type(module, type, lanes);
    return bytes < 4 ? module_type(module, TYPE_I16, 1) : module_type(module, TYPE_I32, bytes / 4);
}

static bool is_read_only(const Emitter *emitter, const Buffer *buffer)
{
    return buffer != emitter->filled && buffer->storage != STORAGE_BLOCK &&
           buffer->storage != STORAGE_THREAD;
}

static LLVMValueRef load_lanes(Emitter *emitter, const Value *place, int lanes)
{
    LLVMContextRef context = emitter->module->context;
    DeviceAccess access = begin_access(emitter, place, lanes, false);
    LLVMValueRef load = LLVMBuildLoad2(
        emitter->builder, lanes_type(emitter->module, place->type, lanes), access.address, "");
    LLVMSetAlignment(load, (unsigned)access.alignment);
    if (is_read_only(emitter, place->buffer)) { /* which gives ld.global.nc */
        static const char kind[] = "invariant.load";
        LLVMSetMetadata(load, LLVMGetMDKindIDInContext(context, kind, sizeof kind - 1),
                        LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, NULL, 0)));
    }
    return load;
}

static void store_lanes(Emitter *emitter, const Value *place, int lanes, LLVMValueRef value)
{
    DeviceAccess access = begin_access(emitter, place, lanes, true);
    LLVMSetAlignment(LLVMBuildStore(emitter->builder, value, access.address),
                     (unsigned)access.alignment);
}

LLVMValueRef emit_gpu_load(Emitter *emitter, const Value *load)
{
    return load_lanes(emitter, load, 1);
}

static void emit_move(Emitter *emitter, const Stmt *loop)
{
    Ir *ir = emitter->ir;
    const Index *first = index_constant(ir, 0);
    int lanes = (int)loop->var->extent;
    LLVMValueRef value =
        load_lanes(emitter, value_substitute(ir, loop->body->value, loop->var, first), lanes);
    store_lanes(emitter, value_substitute(ir, loop->body->target, loop->var, first), lanes, value);
}

/* A tile may be computed from elements that were never written. LLVM would see that of registers,
 * and take a branch on one for undefined, so they are cleared; that also ends their earlier life.
 */
static void emit_own_buffer(Emitter *emitter, const Stmt *allocation)
{
    const Buffer *buffer = allocation->buffer;
    LLVMTypeRef type = LLVMArrayType2(module_type(emitter->module, buffer->type, 1),
                                      (uint64_t)buffer->elements->constant);
    LLVMValueRef slot = stack_buffer(emitter, buffer, type, WIDEST_ALIGNMENT);
    if (emitter->gpu->poisons || stays_in_registers(allocation))
        LLVMBuildMemSet(emitter->builder, slot,
                        emit_integer(emitter->module, TYPE_I8, 1, emitter->gpu->poisons ? -1 : 0),
                        module_word(emitter->module, buffer_size(buffer)), WIDEST_ALIGNMENT);
}

bool emit_gpu_stmt(Emitter *emitter, const Stmt *stmt)
{
    switch (stmt->kind) {
    case STMT_STORE:
        store_lanes(emitter, stmt->target, 1, emit_value(emitter, stmt->value));
        return true;
    case STMT_LOOP:
        if (stmt->loop == LOOP_VECTOR)
            emit_move(emitter, stmt);
        return stmt->loop == LOOP_VECTOR;
    case STMT_BARRIER:
        emitter->gpu->barrier(emitter);
        return true;
    case STMT_ALLOCATE:
        if (stmt->buffer->storage == STORAGE_THREAD)
            emit_own_buffer(emitter, stmt);
        return false;
    default:
        return false;
    }
}

/* A shuffle moves 32 bits. */
LLVMValueRef emit_gpu_shuffle(Emitter *emitter, const Value *shuffle)
{
    Module *module = emitter->module;
    LLVMBuilderRef builder = emitter->builder;
    LLVMValueRef value = emit_value(emitter, shuffle->operands[0]);
    int bits = 8 * type_info[shuffle->type].bytes;
    LLVMTypeRef integer = LLVMIntTypeInContext(module->context, (unsigned)bits);
    LLVMValueRef own = LLVMBuildBitCast(builder, value, integer, "");
    LLVMValueRef other = LLVMConstNull(integer);
    for (int shift = 0; shift < bits; shift += 32) {
        LLVMValueRef word =
            LLVMBuildIntCast2(builder, lanes_apply_integer(module, LLVMLShr, own, shift),
                              module_type(module, TYPE_I32, 1), false, "");
        word = LLVMBuildIntCast2(builder, emitter->gpu->shuffle(emitter, word, shuffle->integer),
                                 integer, false, "");
        other = LLVMBuildOr(builder, other, lanes_apply_integer(module, LLVMShl, word, shift), "");
    }
    return LLVMBuildBitCast(builder, other, LLVMTypeOf(value), "");
}
