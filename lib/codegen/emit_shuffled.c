/* Loads whose lanes are not neighbours, as plain loads and shuffles where those will do. */
#include "base/integer.h"
#include "codegen/memory.h"
#include "codegen/shuffles.h"

#include <stdlib.h>

/* How many vectors' worth of memory one load may span and still be taken whole and shuffled, and
 * how often its lanes may jump further. */
enum { WIDEST_WINDOW = 4, MOST_JUMPS = 1 };

/* In a tensor with strides, only the elements that the lanes pick may be read. NULL if that takes a
 * mask that the target has no load for. */
static LLVMValueRef load_between_gaps(Emitter *emitter, const LaneAccess *access,
                                      const Index *start, const int *picks, int count, int length)
{
    LLVMValueRef picked[MOST_CHANNELS * MAX_WIDTH];
    bool all = true;
    for (int i = 0; i < length; i++) {
        bool is_picked = false;
        for (int lane = 0; lane < count; lane++)
            is_picked |= picks[lane] == i;
        picked[i] = module_bit(emitter->module, is_picked);
        all &= is_picked;
    }
    if (all)
        return load_plain(emitter, access, start, length);
    return has_masked_moves(emitter, access->type)
               ? load_masked(emitter, access, start, LLVMConstVector(picked, (unsigned)length))
               : NULL;
}

/* Lanes at fixed, small distances from lane `from`: one wider load and a shuffle. Those after a
 * long jump, as where an index wraps, may take `spare` more loads. NULL if they would need more. */
static LLVMValueRef load_window(Emitter *emitter, const LaneAccess *access, int from, int spare)
{
    Ir *ir = emitter->ir;
    const Index *first = index_substitute(ir, access->offset, emitter->lane, from);
    int64_t reach = (int64_t)WIDEST_WINDOW * emitter->width;
    int picks[MAX_WIDTH] = {0};
    int low = 0;
    int high = 0;
    int end = from + 1;
    for (; end < emitter->lane->extent; end++) {
        const Index *gap =
            index_subtract(ir, index_substitute(ir, access->offset, emitter->lane, end), first);
        if (!index_is_constant(gap) || gap->constant <= -reach || gap->constant >= reach)
            break;
        picks[end] = (int)gap->constant;
        low = (int)smaller(low, picks[end]);
        high = (int)larger(high, picks[end]);
    }
    bool jumps = end < emitter->lane->extent;
    LLVMValueRef rest = jumps && spare > 0 ? load_window(emitter, access, end, spare - 1) : NULL;
    if (jumps && !rest)
        return NULL;
    int length = power_of_two_from((int)larger(high - low + 1, 2));
    if (is_readable(emitter, access->buffer, first, high + 1 - length, high) &&
        !is_readable(emitter, access->buffer, first, low, low + length - 1))
        low = high + 1 - length;
    if (!is_readable(emitter, access->buffer, first, low, low + length - 1)) {
        length = high - low + 1;
        if (length < 2 ||
            (emitter->mask && !is_readable(emitter, access->buffer, first, low, high)))
            return NULL;
    }
    for (int i = 0; i < emitter->width; i++)
        picks[i] -= low;
    const Index *start = index_affine(ir, first, 1, low);
    LLVMValueRef window =
        access->buffer->has_gaps
            ? load_between_gaps(emitter, access, start, picks + from, end - from, length)
            : load_plain(emitter, access, start, length);
    if (!window)
        return NULL;
    window = lanes_shuffle(emitter->module, window, NULL, picks, emitter->width);
    for (int i = 0; i < emitter->width; i++)
        picks[i] = i < end ? i : emitter->width + i;
    return rest ? lanes_shuffle(emitter->module, window, rest, picks, emitter->width) : window;
}

/* It sees into the products that sizes give to strides. */
static bool is_multiple(const Index *index, int64_t factor)
{
    bool multiple = range_is_overflow_safe(index->range) && index->constant % factor == 0;
    for (int i = 0; i < index->count && multiple; i++) {
        const Value *product = index->parts[i].term->value;
        multiple = index->parts[i].coefficient % factor == 0;
        for (int side = 0; side < 2 && product && value_applies(product, OP_MUL); side++)
            multiple = multiple || (product->operands[side]->kind == VALUE_INDEX &&
                                    is_multiple(product->operands[side]->indices[0], factor));
    }
    return multiple;
}

/* One of a few interleaved channels, from a window of whole pixels that the others share. NULL if
 * that may not be read. */
static LLVMValueRef load_channel(Emitter *emitter, const LaneAccess *access, const Index *first,
                                 int channels)
{
    int channel = (int)floor_modulo(first->constant, channels);
    const Index *pixel = index_affine(emitter->ir, first, 1, -channel);
    int length = channels * emitter->width;
    LLVMValueRef mask = NULL;
    if (!is_readable(emitter, access->buffer, pixel, 0, length - 1)) {
        /* In a buffer of whole pixels, one channel of a pixel vouches for the rest. */
        if (access->buffer->has_gaps || !is_multiple(pixel, channels) ||
            !is_multiple(access->buffer->elements, channels))
            return NULL;
        mask = emitter->mask;
        if (mask && !LLVMIsConstant(mask) && !has_masked_moves(emitter, access->type))
            return NULL;
    }
    /* LLVM cuts a plain load of part of a register in pieces, and the shuffles of it too. */
    if (type_info[access->type].bytes < 4 && has_masked_moves(emitter, access->type))
        length = power_of_two_from(length);
    mask = mask_of_channels(emitter, mask, channels, length);
    LLVMValueRef window = mask ? load_masked(emitter, access, pixel, mask)
                               : load_plain(emitter, access, pixel, length);
    return take_channel(emitter->module, access->type, window, emitter->width, channels, channel);
}

/* `count` runs of `length` elements, each `stride` after the last. */
static LLVMValueRef load_runs(Emitter *emitter, const LaneAccess *access, const Index *start,
                              int64_t stride, int length, int count)
{
    if (count == 1) {
        LLVMValueRef run = load_plain(emitter, access, start, length);
        /* LLVM merges only a few hundred loads across stores, unless it knows them to be so. */
        const Stage *stage = access->buffer->stage;
        if (stage && !stage->body && !stage->earlier && !stage->buffer->may_alias)
            add_hint(emitter->module, run, "invariant.load", NULL);
        return run;
    }
    const Index *middle = index_affine(emitter->ir, start, 1, stride * (count / 2));
    LLVMValueRef low = load_runs(emitter, access, start, stride, length, count / 2);
    LLVMValueRef high = load_runs(emitter, access, middle, stride, length, count / 2);
    return lanes_slice(emitter->module, low, high, 0, length * count);
}

/* A column, by transposing squares of it and its neighbours, which are a block wide if there are
 * enough of them. NULL if the neighbours may not be read. */
static LLVMValueRef load_column(Emitter *emitter, const LaneAccess *access, const Index *first,
                                int64_t stride)
{
    int side = BLOCK_BYTES / type_info[access->type].bytes;
    while (side > 1 && (side > emitter->width || side > llabs(stride)))
        side /= 2;
    if (side == 1 || llabs(stride) > INT32_MAX)
        return NULL;
    int64_t last = stride * (emitter->width - 1);
    /* At the end of a row, the squares may have to end with the column. */
    const int columns[] = {(int)floor_modulo(first->constant, side), side - 1};
    for (int i = 0; i < COUNT(columns); i++) {
        const Index *corner = index_affine(emitter->ir, first, 1, -columns[i]);
        if (!is_readable(emitter, access->buffer, corner, smaller(last, 0),
                         larger(last, 0) + side - 1))
            continue;
        LLVMValueRef rows[BLOCK_BYTES];
        for (int row = 0; row < side; row++)
            rows[row] =
                load_runs(emitter, access, index_affine(emitter->ir, corner, 1, row * stride),
                          side * stride, side, emitter->width / side);
        return unpack_rows(emitter->module, rows, side, side, columns[i]);
    }
    return NULL;
}

/* Bytes from a table that a byte can index, by shuffling its blocks. NULL if the load is not such,
 * or there are more blocks than lanes to pay for them. */
static LLVMValueRef load_from_table(Emitter *emitter, const LaneAccess *access)
{
    Ir *ir = emitter->ir;
    Sum sum;
    sum_start(&sum, 0);
    for (int i = 0; i < access->offset->count; i++) {
        Part part = access->offset->parts[i];
        if (part.term->uses.traits & USES_LANE)
            sum_add_term(ir, &sum, part.term, part.coefficient);
    }
    const Index *place = sum_finish(ir, &sum);
    if (type_info[access->type].bytes != 1 || !range_is_overflow_safe(place->range) ||
        place->range.high - place->range.low > UINT8_MAX ||
        !can_look_up_bytes(emitter->module, emitter->width))
        return NULL;
    place = index_affine(ir, place, 1, -place->range.low);
    const Index *table = index_subtract(ir, access->offset, place);
    int count = power_of_two_from((int)(place->range.high / BLOCK_BYTES) + 1);
    if (count > emitter->width ||
        !is_readable(emitter, access->buffer, table, 0, (count * BLOCK_BYTES) - 1))
        return NULL;
    LLVMValueRef blocks[(UINT8_MAX + 1) / BLOCK_BYTES];
    for (int i = 0; i < count; i++)
        blocks[i] = load_plain(emitter, access,
                               index_affine(ir, table, 1, (int64_t)i * BLOCK_BYTES), BLOCK_BYTES);
    LLVMValueRef places =
        lanes_convert(emitter->module, LLVMTrunc, emit_narrow_index(emitter, place), TYPE_U8);
    return look_up_bytes(emitter->module, blocks, count, places);
}

LLVMValueRef load_shuffled(Emitter *emitter, const LaneAccess *access, const Index *first,
                           int64_t stride)
{
    /* Wide elements that lie far apart take fewer shuffles as columns. */
    int most = type_info[access->type].bytes < 4 ? MOST_CHANNELS : WIDEST_WINDOW;
    LLVMValueRef lanes = NULL;
    if (!touches_memory(access->offset->uses)) {
        if (stride >= 2 && stride <= most)
            lanes = load_channel(emitter, access, first, (int)stride);
        lanes = lanes ? lanes : load_window(emitter, access, 0, stride == 0 ? MOST_JUMPS : 0);
    }
    lanes = lanes ? lanes : load_column(emitter, access, first, stride);
    return lanes ? lanes : load_from_table(emitter, access);
}
