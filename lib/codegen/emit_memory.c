/* Loads and stores. A load may take in lanes that are masked off only where that is proven to stay
 * within its buffer; a store never touches them unless nothing will read them. */
#include "base/integer.h"
#include "codegen/memory.h"
#include "codegen/shuffles.h"

#include <llvm/Config/llvm-config.h>

enum { FEWEST_LOOPED_LANES = 16 };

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

bool is_readable(const Emitter *emitter, const Buffer *buffer, const Index *start, int64_t low,
                 int64_t high)
{
    Ir *ir = emitter->ir;
    if (buffer->storage == STORAGE_REGISTERS)
        return true;
    if (buffer->has_gaps || touches_memory(start->uses) || !range_is_overflow_safe(start->range))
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

void add_hint(Module *module, LLVMValueRef instruction, const char *hint, LLVMValueRef operand)
{
    LLVMMetadataRef operands[] = {operand ? LLVMValueAsMetadata(operand) : NULL};
    LLVMMetadataRef node = LLVMMDNodeInContext2(module->context, operands, operand ? 1 : 0);
    LLVMSetMetadata(instruction,
                    LLVMGetMDKindIDInContext(module->context, hint, (unsigned)strlen(hint)),
                    LLVMMetadataAsValue(module->context, node));
}

LLVMValueRef load_plain(Emitter *emitter, const LaneAccess *access, const Index *start, int lanes)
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
                                LLVMValueRef stored, LLVMValueRef address, LLVMValueRef mask)
{
    LLVMValueRef arguments[4];
    int count = 0;
    if (stored)
        arguments[count++] = stored;
    arguments[count++] = address;
    if (LLVM_VERSION_MAJOR < 22)
        arguments[count++] = emit_integer(emitter->module, TYPE_I32, 1, 1);
    arguments[count++] =
        mask ? mask
             : constant_splat(emitter->module, module_bit(emitter->module, true), emitter->width);
    if (!stored)
        arguments[count++] = LLVMConstNull(type);
    return module_intrinsic(emitter->module, name, (LLVMTypeRef[]){type, LLVMTypeOf(address)}, 2,
                            arguments, count);
}

/* A loop over the lanes, through the stack. Those that are off use a spare slot there. */
static LLVMValueRef move_by_lanes(Emitter *emitter, LLVMTypeRef type, LLVMValueRef stored,
                                  LLVMValueRef addresses)
{
    Module *module = emitter->module;
    LLVMBuilderRef builder = emitter->builder;
    LLVMTypeRef element = LLVMGetElementType(type);
    LLVMTypeRef pointer = module_pointer(module);
    if (!emitter->lane_room)
        emitter->lane_room =
            entry_alloca(emitter, LLVMArrayType2(pointer, 2 * (uint64_t)MAX_WIDTH));
    LLVMValueRef places = emitter->lane_room;
    LLVMValueRef lanes = slot_address(module, places, MAX_WIDTH);
    LLVMValueRef spare = slot_address(module, places, (2 * MAX_WIDTH) - 1);
    if (emitter->mask)
        addresses = LLVMBuildSelect(builder, emitter->mask, addresses, splat(emitter, spare), "");
    LLVMSetAlignment(LLVMBuildStore(builder, addresses, places), 1);
    LLVMSetAlignment(LLVMBuildStore(builder, LLVMConstNull(element), spare), 1);
    if (stored)
        LLVMSetAlignment(LLVMBuildStore(builder, stored, lanes), 1);

    LLVMBasicBlockRef from[] = {LLVMGetInsertBlock(builder), module_block(module)};
    LLVMBasicBlockRef after = module_block(module);
    LLVMBuildBr(builder, from[1]);
    LLVMPositionBuilderAtEnd(builder, from[1]);
    LLVMValueRef lane =
        LLVMBuildPhi(builder, module_type(module, TYPE_I64, 1), stored ? "scatter" : "gather");
    LLVMValueRef far =
        LLVMBuildLoad2(builder, pointer, LLVMBuildGEP2(builder, pointer, places, &lane, 1, ""), "");
    LLVMValueRef near = LLVMBuildGEP2(builder, element, lanes, &lane, 1, "");
    LLVMBuildStore(builder, LLVMBuildLoad2(builder, element, stored ? near : far, ""),
                   stored ? far : near);
    LLVMValueRef next = lanes_apply_integer(module, LLVMAdd, lane, 1);
    LLVMAddIncoming(lane, (LLVMValueRef[]){module_word(module, 0), next}, from, 2);
    LLVMBuildCondBr(builder, lanes_test_integer(module, LLVMIntNE, next, emitter->width), from[1],
                    after);
    LLVMPositionBuilderAtEnd(builder, after);
    LLVMValueRef loaded = LLVMBuildLoad2(builder, type, lanes, "");
    LLVMSetAlignment(loaded, 1);
    return loaded;
}

/* A gather, or a scatter of `stored`. No instruction does so with narrow lanes, and LLVM would
 * write out a branch for each, which takes it 50 ms a vector. */
static LLVMValueRef move_apart(Emitter *emitter, Type type, LLVMValueRef stored,
                               LLVMValueRef addresses)
{
    LLVMTypeRef vector = module_type(emitter->module, type, emitter->width);
    if (type_info[type].bytes <= 2 && emitter->width >= FEWEST_LOOPED_LANES)
        return move_by_lanes(emitter, vector, stored, addresses);
    return call_masked(emitter, stored ? "llvm.masked.scatter" : "llvm.masked.gather", vector,
                       stored, addresses, emitter->mask);
}

bool has_masked_moves(const Emitter *emitter, Type type)
{
    return target_has(&emitter->module->task->target,
                      type_info[type].bytes < 4 ? "avx512bw" : "avx");
}

/* LLVM takes a masked move that has no instruction lane by lane. A plain move will do if `mask` is
 * a constant with only its first lanes on, two or more. Gives their count, or else 0. */
static int plain_prefix(const Emitter *emitter, Type type, LLVMValueRef mask)
{
    if (!LLVMIsConstant(mask) || has_masked_moves(emitter, type))
        return 0;
    int count = 0;
    for (int i = 0; i < value_lanes(mask); i++) {
        LLVMValueRef lane = LLVMGetAggregateElement(mask, (unsigned)i);
        if (i == count && lane == module_bit(emitter->module, true))
            count++;
        else if (lane != module_bit(emitter->module, false))
            return 0;
    }
    return count > 1 ? count : 0;
}

LLVMValueRef load_masked(Emitter *emitter, const LaneAccess *access, const Index *start,
                         LLVMValueRef mask)
{
    int lanes = value_lanes(mask);
    int count = plain_prefix(emitter, access->type, mask);
    if (count == 0)
        return call_masked(emitter, "llvm.masked.load",
                           module_type(emitter->module, access->type, lanes), NULL,
                           element_address(emitter, access->buffer, start), mask);
    int picks[MOST_CHANNELS * MAX_WIDTH];
    for (int i = 0; i < lanes; i++)
        picks[i] = (int)smaller(i, count);
    LLVMValueRef prefix = load_plain(emitter, access, start, count);
    return lanes_shuffle(emitter->module, prefix, LLVMConstNull(LLVMTypeOf(prefix)), picks, lanes);
}

LLVMValueRef mask_of_channels(Emitter *emitter, LLVMValueRef pixels, int channels, int length)
{
    if (!pixels && length == channels * emitter->width)
        return NULL;
    if (!pixels)
        pixels = constant_splat(emitter->module, module_bit(emitter->module, true), emitter->width);
    int picks[MOST_CHANNELS * MAX_WIDTH];
    for (int i = 0; i < length; i++)
        picks[i] = i / channels;
    return lanes_shuffle(emitter->module, pixels, LLVMConstNull(LLVMTypeOf(pixels)), picks, length);
}

static LLVMValueRef load_uniform(Emitter *emitter, const LaneAccess *access)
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

/* The term of an offset that is a checked index, if nothing else in it moves with the lane. */
static const Term *checked_by_lane(const Index *offset)
{
    const Part *moving = NULL;
    for (const Part *part = offset->parts; part < offset->parts + offset->count; part++) {
        if ((part->term->uses.traits & USES_LANE) && moving)
            return NULL;
        moving = part->term->uses.traits & USES_LANE ? part : moving;
    }
    bool is_checked = moving && moving->coefficient == 1 && moving->term->kind == TERM_OPAQUE &&
                      moving->term->value->kind == VALUE_CHECK;
    return is_checked ? moving->term : NULL;
}

/* A read such as X[i - delay[k]] is of neighbours, and needs a gather and a check of each lane only
 * where they cross an end of X. Returns NULL for any other read. */
static LLVMValueRef load_shifted(Emitter *emitter, const LaneAccess *access)
{
    Ir *ir = emitter->ir;
    const Term *term = checked_by_lane(access->offset);
    const Index *wanted = term ? value_as_index(ir, term->value->operands[0]) : NULL;
    int64_t stride = 0;
    if (!wanted || !index_stride(wanted, emitter->lane, &stride) || stride != 1 ||
        (term->value->indices[0]->uses.traits & USES_LANE) ||
        (emitter->mask && !has_masked_moves(emitter, access->type)))
        return NULL;
    LLVMBuilderRef builder = emitter->builder;
    const Index *start = index_substitute(ir, wanted, emitter->lane, 0);
    const Index *starts =
        index_max(ir, index_affine(ir, term->value->indices[0], 1, 1 - emitter->width),
                  index_constant(ir, 0));
    LLVMValueRef inside = LLVMBuildICmp(builder, LLVMIntULT, emit_index(emitter, start),
                                        emit_index(emitter, starts), "");
    LLVMBasicBlockRef blocks[] = {module_block(emitter->module), module_block(emitter->module)};
    LLVMBasicBlockRef after = module_block(emitter->module);
    LLVMBuildCondBr(builder, inside, blocks[0], blocks[1]);
    const Index *first =
        index_add(ir, index_subtract(ir, access->offset, index_term(ir, term)), start);
    LLVMValueRef loaded[2];
    for (int side = 0; side < 2; side++) {
        LLVMPositionBuilderAtEnd(builder, blocks[side]);
        Scope scope = scope_begin(emitter);
        if (side == 1)
            loaded[side] = move_apart(emitter, access->type, NULL,
                                      element_address(emitter, access->buffer, access->offset));
        else
            loaded[side] = emitter->mask ? load_masked(emitter, access, first, emitter->mask)
                                         : load_plain(emitter, access, first, emitter->width);
        scope_end(emitter, scope);
        blocks[side] = LLVMGetInsertBlock(builder);
        LLVMBuildBr(builder, after);
    }
    LLVMPositionBuilderAtEnd(builder, after);
    return lanes_merge(emitter->module, loaded[0], loaded[1], blocks);
}

LLVMValueRef emit_load(Emitter *emitter, const Value *load, Type type)
{
    const LaneAccess access = {load->buffer, load->indices[0], type,
                               type_info[type].bytes / type_info[load->type].bytes};
    if (!(load->uses.traits & USES_LANE))
        return load_uniform(emitter, &access);
    const Index *first = index_substitute(emitter->ir, access.offset, emitter->lane, 0);
    int64_t stride = 0;
    bool linear = index_stride(access.offset, emitter->lane, &stride);
    if (linear && stride == access.unit) {
        prefetch_for(emitter, access.buffer, first);
        if (!emitter->mask ||
            is_readable(emitter, access.buffer, first, 0, (stride * emitter->width) - 1))
            return load_plain(emitter, &access, first, emitter->width);
        return load_masked(emitter, &access, first, emitter->mask);
    }
    LLVMValueRef lanes =
        access.unit == 1 ? load_shuffled(emitter, &access, first, linear ? stride : 0) : NULL;
    if (!lanes && access.unit == 1 && !emitter->gpu)
        lanes = load_shifted(emitter, &access);
    return lanes ? lanes
                 : move_apart(emitter, type, NULL,
                              element_address(emitter, access.buffer, access.offset));
}

static void store_plain(Emitter *emitter, const Buffer *buffer, LLVMValueRef address,
                        LLVMValueRef value)
{
    LLVMSetAlignment(LLVMBuildStore(emitter->builder, value, address), alignment(buffer));
}

/* Terms that cannot change the answer are left out, so that most loops ask only once. */
static LLVMValueRef is_aligned(Emitter *emitter, const Buffer *buffer, const Index *start,
                               int lanes)
{
    Sum rest;
    sum_start(&rest, floor_modulo(start->constant, lanes));
    for (int i = 0; i < start->count; i++) {
        if (start->parts[i].coefficient % lanes != 0)
            sum_add_term(emitter->ir, &rest, start->parts[i].term, start->parts[i].coefficient);
    }
    Module *module = emitter->module;
    LLVMValueRef address = element_address(emitter, buffer, sum_finish(emitter->ir, &rest));
    LLVMValueRef excess =
        lanes_apply_integer(module, LLVMAnd, lanes_convert(module, LLVMPtrToInt, address, TYPE_I64),
                            (lanes * type_info[buffer->type].bytes) - 1);
    return lanes_test_integer(module, LLVMIntEQ, excess, 0);
}

/* Past the caches, in pieces of `lanes`, if the place is aligned to one of those. */
static void store_streaming(Emitter *emitter, const Buffer *buffer, const Index *start,
                            LLVMValueRef value, int lanes)
{
    Module *module = emitter->module;
    LLVMValueRef address = element_address(emitter, buffer, start);
    LLVMValueRef aligned = is_aligned(emitter, buffer, start, lanes);
    LLVMBasicBlockRef blocks[] = {module_block(module), module_block(module)};
    LLVMBasicBlockRef after = module_block(module);
    LLVMBuildCondBr(emitter->builder, aligned, blocks[0], blocks[1]);
    LLVMPositionBuilderAtEnd(emitter->builder, blocks[0]);
    for (int first = 0; first < value_lanes(value); first += lanes) {
        LLVMValueRef steps = module_word(module, first);
        LLVMValueRef piece = lanes_slice(module, value, NULL, first, lanes);
        LLVMValueRef store =
            LLVMBuildStore(emitter->builder, piece,
                           LLVMBuildGEP2(emitter->builder, module_type(module, buffer->type, 1),
                                         address, &steps, 1, ""));
        LLVMSetAlignment(store, (unsigned)lanes * alignment(buffer));
        add_hint(module, store, "nontemporal", emit_integer(module, TYPE_I32, 1, 1));
    }
    LLVMBuildBr(emitter->builder, after);
    LLVMPositionBuilderAtEnd(emitter->builder, blocks[1]);
    store_plain(emitter, buffer, address, value);
    LLVMBuildBr(emitter->builder, after);
    LLVMPositionBuilderAtEnd(emitter->builder, after);
    emitter->streamed = true;
}

/* Arm's ordinary barriers order such stores too. */
void finish_streaming(Emitter *emitter)
{
    if (emitter->streamed && same_text(emitter->module->task->target.arch, "x86_64"))
        module_intrinsic(emitter->module, "llvm.x86.sse.sfence", NULL, 0, NULL, 0);
}

/* To neighbouring elements. `mask` is NULL for all lanes. */
static void store_lanes(Emitter *emitter, const Buffer *buffer, const Index *start,
                        LLVMValueRef value, LLVMValueRef mask)
{
    int bytes = type_info[buffer->type].bytes;
    int lanes = value_lanes(value);
    int piece = (int)smaller(lanes & -lanes, emitter->module->task->target.vector_bytes / bytes);
    if (buffer->streams && !mask && !emitter->gpu && buffer->storage != STORAGE_REGISTERS &&
        piece * bytes >= BLOCK_BYTES) {
        store_streaming(emitter, buffer, start, value, piece);
        return;
    }
    LLVMValueRef address = element_address(emitter, buffer, start);
    int count = mask ? plain_prefix(emitter, buffer->type, mask) : lanes;
    if (count == 0)
        call_masked(emitter, "llvm.masked.store", LLVMTypeOf(value), value, address, mask);
    else
        store_plain(emitter, buffer, address,
                    mask ? lanes_slice(emitter->module, value, NULL, 0, count) : value);
}

void emit_store(Emitter *emitter, const Stmt *store)
{
    const Buffer *buffer = store->target->buffer;
    const Index *offset = store->target->indices[0];
    LLVMValueRef value = emit_value(emitter, store->value);
    if (!emitter->lane) {
        emitter->module->recurs_in_scalars |= buffer->stage && buffer->stage->order.count > 0;
        store_plain(emitter, buffer, element_address(emitter, buffer, offset), value);
        return;
    }
    value = splat(emitter, value);
    int64_t stride = 0;
    bool linear = index_stride(offset, emitter->lane, &stride);
    if (linear && stride == -1 && !emitter->gpu) {
        int picks[MAX_WIDTH];
        for (int i = 0; i < emitter->width; i++)
            picks[i] = emitter->width - 1 - i;
        LLVMValueRef mask = emitter->mask;
        store_lanes(emitter, buffer,
                    index_substitute(emitter->ir, offset, emitter->lane, emitter->width - 1),
                    lanes_shuffle(emitter->module, value, NULL, picks, emitter->width),
                    mask ? lanes_shuffle(emitter->module, mask, NULL, picks, emitter->width)
                         : NULL);
        return;
    }
    if (!linear || stride != 1) {
        move_apart(emitter, buffer->type, value,
                   splat(emitter, element_address(emitter, buffer, offset)));
        return;
    }
    LLVMValueRef mask = store->loose ? NULL : emitter->mask;
    if (mask && buffer->storage == STORAGE_REGISTERS) {
        LLVMValueRef before = emit_load(emitter, store->target, buffer->type);
        value = LLVMBuildSelect(emitter->builder, mask, value, before, "");
        mask = NULL;
    }
    store_lanes(emitter, buffer, index_substitute(emitter->ir, offset, emitter->lane, 0), value,
                mask);
}

void emit_interleaved_stores(Emitter *emitter, const Stmt *block)
{
    int channels = block->child_count;
    LLVMValueRef values[MOST_CHANNELS];
    for (int i = 0; i < channels; i++) {
        values[i] = splat(emitter, emit_value(emitter, block->children[i]->value));
        if (emitter->mask) /* a lane that is off may be poison, which would spread to its dword */
            values[i] = LLVMBuildFreeze(emitter->builder, values[i], "");
    }
    const Value *first = block->children[0]->target;
    LLVMValueRef window = interleave_channels(emitter->module, first->type, values, channels);
    store_lanes(emitter, first->buffer,
                index_substitute(emitter->ir, first->indices[0], emitter->lane, 0), window,
                mask_of_channels(emitter, emitter->mask, channels, value_lanes(window)));
}
