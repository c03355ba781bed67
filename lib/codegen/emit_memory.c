/* Loads and stores. A load may take in lanes that are masked off only where that is proven to stay
 * within its buffer; a store never touches them unless nothing will read them. */
#include "base/integer.h"
#include "codegen/emitter.h"

#include <llvm/Config/llvm-config.h>

/* How many vectors' worth of memory one load may span and still be taken whole and shuffled. */
enum { WIDEST_WINDOW = 4 };

enum { CACHE_LINE_BYTES = 64 };

typedef struct {
    const Buffer *buffer;
    const Index *offset;
    Type type;    /* of a lane */
    int64_t unit; /* the buffer's elements in a lane */
} Access;

/* The constant is added last, where an instruction takes it for nothing. */
LLVMValueRef element_address(Emitter *emitter, const Buffer *buffer, const Index *offset)
{
    LLVMTypeRef type = module_type(emitter->module, buffer->type, 1);
    LLVMValueRef address = buffer_address(emitter, buffer);
    int64_t constant = offset->constant;
    if (!index_is_constant(offset)) {
        const Index *terms =
            index_subtract(emitter->ir, offset, index_constant(emitter->ir, constant));
        LLVMValueRef steps =
            emit_narrow_index(emitter, offset->uses.traits & USES_LANE ? offset : terms);
        address = LLVMBuildGEP2(emitter->builder, type, address, &steps, 1, "");
        constant = offset->uses.traits & USES_LANE ? 0 : constant;
    }
    LLVMValueRef steps = module_word(emitter->module, constant);
    return constant ? LLVMBuildGEP2(emitter->builder, type, address, &steps, 1, "") : address;
}

/* Whether the elements from start + low to start + high may be read, wanted or not. */
static bool is_readable(const Emitter *emitter, const Buffer *buffer, const Index *start,
                        int64_t low, int64_t high)
{
    Ir *ir = emitter->ir;
    if (buffer->storage == STORAGE_REGISTERS)
        return true;
    if (touches_memory(start->uses) || !range_is_overflow_safe(start->range))
        return false;
    int64_t slack =
        buffer->storage == STORAGE_ARGUMENT ? 0 : BUFFER_SLACK / type_info[buffer->type].bytes;
    const Index *room =
        index_affine(ir, index_subtract(ir, buffer->elements, start), 1, slack - 1 - high);
    return facts_prove(ir, emitter->facts, index_affine(ir, start, 1, low)) &&
           facts_prove(ir, emitter->facts, room);
}

static unsigned alignment(const Buffer *buffer)
{
    return (unsigned)type_info[buffer->type].bytes;
}

static LLVMValueRef load_plain(Emitter *emitter, const Access *access, const Index *start,
                               int lanes)
{
    LLVMValueRef load =
        LLVMBuildLoad2(emitter->builder, module_type(emitter->module, access->type, lanes),
                       element_address(emitter, access->buffer, start), "");
    LLVMSetAlignment(load, alignment(access->buffer));
    return load;
}

/* A masked load, gather, store or scatter; `stored` is NULL for the first two. LLVM 22 moved the
 * alignment from an argument to an attribute, without which it is 1. */
static LLVMValueRef call_masked(Emitter *emitter, const char *name, LLVMTypeRef type,
                                LLVMValueRef stored, LLVMValueRef address)
{
    LLVMValueRef arguments[4];
    int count = 0;
    if (stored)
        arguments[count++] = stored;
    arguments[count++] = address;
    if (LLVM_VERSION_MAJOR < 22)
        arguments[count++] = emit_integer(emitter->module, TYPE_I32, 1, 1);
    arguments[count++] =
        emitter->mask
            ? emitter->mask
            : constant_splat(emitter->module, module_bit(emitter->module, true), emitter->width);
    if (!stored)
        arguments[count++] = LLVMConstNull(type);
    return module_intrinsic(emitter->module, name, (LLVMTypeRef[]){type, LLVMTypeOf(address)}, 2,
                            arguments, count);
}

static LLVMValueRef load_uniform(Emitter *emitter, const Access *access)
{
    LLVMValueRef mask = emitter->mask;
    if (!mask || (LLVMIsConstant(mask) && !LLVMIsNull(mask)) ||
        is_readable(emitter, access->buffer, access->offset, 0, access->unit - 1))
        return load_plain(emitter, access, access->offset, 1);
    LLVMBasicBlockRef blocks[] = {LLVMGetInsertBlock(emitter->builder),
                                  module_block(emitter->module)};
    LLVMBasicBlockRef after = module_block(emitter->module);
    LLVMBuildCondBr(emitter->builder, lanes_any(emitter->module, mask), blocks[1], after);
    LLVMPositionBuilderAtEnd(emitter->builder, blocks[1]);
    Scope scope = scope_begin(emitter);
    emitter->mask = NULL;
    LLVMValueRef loaded = load_plain(emitter, access, access->offset, 1);
    scope_end(emitter, scope);
    blocks[1] = LLVMGetInsertBlock(emitter->builder);
    LLVMBuildBr(emitter->builder, after);
    LLVMPositionBuilderAtEnd(emitter->builder, after);
    return lanes_merge(emitter->module, LLVMConstNull(LLVMTypeOf(loaded)), loaded, blocks);
}

/* Lanes at fixed, small distances from the first: one wider load and a shuffle. Else NULL. */
static LLVMValueRef load_window(Emitter *emitter, const Access *access, const Index *first)
{
    int64_t reach = (int64_t)WIDEST_WINDOW * emitter->width;
    int picks[MAX_WIDTH] = {0};
    int low = 0;
    int high = 0;
    for (int i = 1; i < emitter->lane->extent; i++) {
        const Index *gap = index_subtract(
            emitter->ir, index_substitute(emitter->ir, access->offset, emitter->lane, i), first);
        if (!index_is_constant(gap) || gap->constant <= -reach || gap->constant >= reach)
            return NULL;
        picks[i] = (int)gap->constant;
        low = (int)smaller(low, picks[i]);
        high = (int)larger(high, picks[i]);
    }
    int length = 2;
    while (length <= high - low)
        length *= 2;
    if (!is_readable(emitter, access->buffer, first, low, low + length - 1)) {
        length = high - low + 1;
        if (length < 2 ||
            (emitter->mask && !is_readable(emitter, access->buffer, first, low, high)))
            return NULL;
    }
    for (int i = 0; i < emitter->width; i++)
        picks[i] -= low;
    LLVMValueRef window =
        load_plain(emitter, access, index_affine(emitter->ir, first, 1, low), length);
    return lanes_shuffle(emitter->module, window, NULL, picks, emitter->width);
}

static LLVMValueRef join_quads(Emitter *emitter, const Access *access, const Index *start,
                               int64_t stride, int quads)
{
    if (quads == 1)
        return load_plain(emitter, access, start, 4);
    LLVMValueRef low = join_quads(emitter, access, start, stride, quads / 2);
    const Index *middle = index_affine(emitter->ir, start, 1, stride * (quads / 2));
    return lanes_slice(emitter->module, low, join_quads(emitter, access, middle, stride, quads / 2),
                       0, 4 * quads);
}

/* Takes, from each quad of `left` and `right`, the four lanes that `pattern` names. */
static LLVMValueRef shuffle_quads(Emitter *emitter, LLVMValueRef left, LLVMValueRef right,
                                  const int pattern[4])
{
    int picks[MAX_WIDTH];
    for (int i = 0; i < emitter->width; i++)
        picks[i] = (i / 4 * 4) + (pattern[i % 4] % 4) + (pattern[i % 4] / 4 * emitter->width);
    return lanes_shuffle(emitter->module, left, right, picks, emitter->width);
}

/* A column, as a 4 x 4 transpose of each row's four neighbours. Loads of the other three columns
 * then share nearly all of the work. NULL if the neighbours may not be read. */
static LLVMValueRef load_column(Emitter *emitter, const Access *access, const Index *first,
                                int64_t stride)
{
    int column = (int)floor_modulo(first->constant, 4);
    const Index *corner = index_affine(emitter->ir, first, 1, -column);
    if (type_info[access->type].bytes != 4 || emitter->width < 4 || stride < 4 ||
        stride > INT32_MAX ||
        !is_readable(emitter, access->buffer, corner, 0, (stride * (emitter->width - 1)) + 3))
        return NULL;
    LLVMValueRef rows[4];
    for (int i = 0; i < 4; i++)
        rows[i] = join_quads(emitter, access, index_affine(emitter->ir, corner, 1, i * stride),
                             4 * stride, emitter->width / 4);
    int half = column / 2 * 2;
    int pair = column % 2 * 2;
    const int interleave[] = {half, half + 4, half + 1, half + 5};
    LLVMValueRef top = shuffle_quads(emitter, rows[0], rows[1], interleave);
    LLVMValueRef bottom = shuffle_quads(emitter, rows[2], rows[3], interleave);
    return shuffle_quads(emitter, top, bottom, (const int[]){pair, pair + 1, pair + 4, pair + 5});
}

/* Once for each cache line that the code in scope loads. A prefetch cannot fault. */
static void prefetch_ahead(Emitter *emitter, const Buffer *buffer, const Index *first)
{
    int64_t bytes = type_info[buffer->type].bytes;
    if (buffer->prefetch == 0 || buffer->storage == STORAGE_REGISTERS ||
        first->constant % (CACHE_LINE_BYTES / bytes) != 0 || touches_memory(first->uses))
        return;
    const Index *ahead = index_affine(emitter->ir, first, 1, buffer->prefetch / bytes);
    const Value *key = value_load(emitter->ir, (Buffer *)buffer, &ahead, 1);
    for (int i = 0; i < emitter->indices.count; i++) {
        if (emitter->indices.items[i].key == key)
            return;
    }
    enum { FOR_READING = 0, INTO_EVERY_LEVEL = 3, DATA = 1 };
    Module *module = emitter->module;
    LLVMValueRef call =
        lanes_intrinsic(module, "llvm.prefetch", element_address(emitter, buffer, ahead),
                        emit_integer(module, TYPE_I32, 1, FOR_READING),
                        emit_integer(module, TYPE_I32, 1, INTO_EVERY_LEVEL),
                        emit_integer(module, TYPE_I32, 1, DATA));
    PUSH(emitter->ir->arena, emitter->indices, (Known){key, call});
}

LLVMValueRef emit_load(Emitter *emitter, const Value *load, Type type)
{
    const Access access = {load->buffer, load->indices[0], type,
                           type_info[type].bytes / type_info[load->type].bytes};
    if (!(load->uses.traits & USES_LANE))
        return load_uniform(emitter, &access);
    LLVMTypeRef vector = module_type(emitter->module, type, emitter->width);
    const Index *first = index_substitute(emitter->ir, access.offset, emitter->lane, 0);
    int64_t stride = 0;
    bool linear = index_stride(access.offset, emitter->lane, &stride);
    if (linear && stride == access.unit) {
        prefetch_ahead(emitter, access.buffer, first);
        if (!emitter->mask ||
            is_readable(emitter, access.buffer, first, 0, (stride * emitter->width) - 1))
            return load_plain(emitter, &access, first, emitter->width);
        return call_masked(emitter, "llvm.masked.load", vector, NULL,
                           element_address(emitter, access.buffer, first));
    }
    LLVMValueRef lanes = NULL;
    if (access.unit == 1 && !touches_memory(access.offset->uses))
        lanes = load_window(emitter, &access, first);
    if (!lanes && linear && access.unit == 1)
        lanes = load_column(emitter, &access, first, stride);
    return lanes ? lanes
                 : call_masked(emitter, "llvm.masked.gather", vector, NULL,
                               element_address(emitter, access.buffer, access.offset));
}

void emit_store(Emitter *emitter, const Stmt *store)
{
    const Buffer *buffer = store->target->buffer;
    const Index *offset = store->target->indices[0];
    LLVMValueRef value = emit_value(emitter, store->value);
    if (emitter->lane) {
        value = splat(emitter, value);
        int64_t stride = 0;
        bool contiguous = index_stride(offset, emitter->lane, &stride) && stride == 1;
        offset = contiguous ? index_substitute(emitter->ir, offset, emitter->lane, 0) : offset;
        bool masked = emitter->mask && !store->loose;
        if (contiguous && masked && buffer->storage == STORAGE_REGISTERS) {
            LLVMValueRef before = emit_load(emitter, store->target, buffer->type);
            value = LLVMBuildSelect(emitter->builder, emitter->mask, value, before, "");
        } else if (masked || !contiguous) {
            LLVMValueRef address = element_address(emitter, buffer, offset);
            call_masked(emitter, contiguous ? "llvm.masked.store" : "llvm.masked.scatter",
                        LLVMTypeOf(value), value, contiguous ? address : splat(emitter, address));
            return;
        }
    }
    LLVMSetAlignment(
        LLVMBuildStore(emitter->builder, value, element_address(emitter, buffer, offset)),
        alignment(buffer));
}
