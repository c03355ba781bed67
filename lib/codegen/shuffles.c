#include "codegen/shuffles.h"

#include "base/integer.h"
#include "ir/value.h"

enum { DWORD_BYTES = 4, BLOCK_DWORDS = BLOCK_BYTES / DWORD_BYTES, MOST_BYTES = 64 };

/* How narrow channels pass between a window and vectors. A vector's lanes are widened to fill a
 * register, which LLVM cancels against the casts round them. Each of its blocks then draws on one
 * stretch of the window, which is cut into pieces of a block. */
typedef struct {
    Type wide;
    int element, lane; /* bytes in the window, and in a vector */
    int bytes;         /* of a vector */
    int stretch;       /* bytes */
    int pieces;        /* in a stretch; 0 if LLVM does as well with one shuffle */
    bool transposes;   /* each piece has an equal part of every channel, and there are as many */
} Route;

static Type integer_of(int bytes)
{
    static const Type types[] = {[1] = TYPE_U8, [2] = TYPE_I16, [4] = TYPE_I32, [8] = TYPE_I64};
    return types[bytes];
}

static Route plan_route(const Module *module, Type type, int lanes, int channels)
{
    const Target *target = &module->task->target;
    int element = type_info[type].bytes;
    int lane = (int)larger(smaller(target->vector_bytes / lanes, DWORD_BYTES), element);
    Route route = {integer_of(lane), element, lane, lanes * lane,
                   .stretch = BLOCK_BYTES / lane * channels * element};
    if (route.bytes < BLOCK_BYTES || route.bytes > MOST_BYTES)
        return route;
    /* NEON loads and stores channels by itself, and AVX-512 takes dwords from two vectors at once.
     */
    bool is_x86 = target_has(target, "sse4.2");
    bool narrow =
        element < DWORD_BYTES && (is_x86 || (target_has(target, "neon") && lane > element));
    route.transposes = is_x86 && lane == element && BLOCK_BYTES % (channels * element) == 0 &&
                       (narrow || (channels > 2 && !target_has(target, "avx512f")));
    if (narrow || route.transposes)
        route.pieces = (int)ceil_divide(route.stretch, BLOCK_BYTES);
    return route;
}

static LLVMValueRef recut(Module *module, LLVMValueRef vector, Type type, int bytes)
{
    return LLVMBuildBitCast(module->builder, vector,
                            module_type(module, type, bytes / type_info[type].bytes), "");
}

/* Each round takes pairs of rows in runs twice as long, and keeps the half with the part. */
LLVMValueRef unpack_rows(Module *module, LLVMValueRef *rows, int count, int side, int part)
{
    int lanes = value_lanes(rows[0]);
    for (int run = 1; run < count; run *= 2) {
        int pairs = count / run / 2;
        int half = part & pairs ? side / 2 : 0;
        int picks[MOST_BYTES];
        for (int i = 0; i < lanes; i++) {
            int turn = i % side / run;
            picks[i] = (turn % 2 * lanes) + (i / side * side) + half + (turn / 2 * run) + (i % run);
        }
        for (ptrdiff_t i = 0; i < pairs; i++)
            rows[i] = lanes_shuffle(module, rows[2 * i], rows[(2 * i) + 1], picks, lanes);
    }
    return rows[0];
}

/* `merged`, which may be NULL, with the bytes of `source` that `picks` names. A pick of `bytes`
 * names none. */
static LLVMValueRef merge_bytes(Module *module, LLVMValueRef merged, LLVMValueRef source,
                                const int *picks, int bytes)
{
    source = recut(module, source, TYPE_U8, bytes);
    LLVMValueRef own =
        lanes_shuffle(module, source, LLVMConstNull(LLVMTypeOf(source)), picks, bytes);
    return merged ? lanes_apply(module, LLVMOr, merged, own) : own;
}

/* A vector with that piece of each stretch. */
static LLVMValueRef take_piece(Module *module, const Route *route, LLVMValueRef window, int piece)
{
    int bytes = value_lanes(window) * route->element;
    int picks[MOST_BYTES / DWORD_BYTES];
    for (int i = 0; i < route->bytes / DWORD_BYTES; i++) {
        int start = (i / BLOCK_DWORDS * route->stretch) + (piece * BLOCK_BYTES);
        picks[i] = (int)smaller((start / DWORD_BYTES) + (i % BLOCK_DWORDS), bytes / DWORD_BYTES);
    }
    return lanes_shuffle(module, recut(module, window, TYPE_I32, bytes), NULL, picks,
                         route->bytes / DWORD_BYTES);
}

/* Sorts each piece by channel, which leaves the channels as the columns of the pieces. */
static LLVMValueRef take_transposed(Module *module, const Route *route, LLVMValueRef window,
                                    int channel)
{
    int channels = route->pieces;
    int part = BLOCK_BYTES / channels;
    int picks[MOST_BYTES];
    for (int i = 0; i < route->bytes; i++) {
        int element = (i % part / route->element * channels) + (i % BLOCK_BYTES / part);
        picks[i] = i - (i % BLOCK_BYTES) + (element * route->element) + (i % route->element);
    }
    LLVMValueRef rows[MOST_CHANNELS];
    for (int i = 0; i < channels; i++) {
        LLVMValueRef piece = take_piece(module, route, window, i);
        rows[i] = recut(module, merge_bytes(module, NULL, piece, picks, route->bytes),
                        integer_of(part), route->bytes);
    }
    return unpack_rows(module, rows, channels, channels, channel);
}

LLVMValueRef take_channel(Module *module, Type type, LLVMValueRef window, int lanes, int channels,
                          int channel)
{
    Route route = plan_route(module, type, lanes, channels);
    int picks[MOST_BYTES];
    if (route.pieces == 0) {
        for (int i = 0; i < lanes; i++)
            picks[i] = (i * channels) + channel;
        return lanes_shuffle(module, window, NULL, picks, lanes);
    }
    if (route.transposes)
        return recut(module, take_transposed(module, &route, window, channel), type, route.bytes);
    LLVMValueRef merged = NULL;
    for (int piece = 0; piece < route.pieces; piece++) {
        for (int i = 0; i < route.bytes; i++) {
            int pixel = i % BLOCK_BYTES / route.lane;
            int from = (((pixel * channels) + channel) * route.element) + (i % route.lane);
            bool here = i % route.lane < route.element && from / BLOCK_BYTES == piece;
            picks[i] = here ? i - (i % BLOCK_BYTES) + (from % BLOCK_BYTES) : route.bytes;
        }
        merged = merge_bytes(module, merged, take_piece(module, &route, window, piece), picks,
                             route.bytes);
    }
    return lanes_convert(module, LLVMTrunc, recut(module, merged, route.wide, route.bytes), type);
}

/* One after another, and then lanes that hold nothing, up to `room` vectors. */
static LLVMValueRef concatenate(Module *module, const LLVMValueRef *vectors, int count, int room)
{
    if (room == 1)
        return vectors[0];
    int half = room / 2;
    LLVMValueRef low = concatenate(module, vectors, (int)smaller(count, half), half);
    LLVMValueRef high = count > half ? concatenate(module, vectors + half, count - half, half)
                                     : LLVMGetPoison(LLVMTypeOf(low));
    return lanes_slice(module, low, high, 0, 2 * value_lanes(low));
}

/* Takes `run` lanes from each of the vectors in turn. Of each round, keeps the first `kept`. */
static LLVMValueRef take_in_turn(Module *module, const LLVMValueRef *vectors, int count, int run,
                                 int kept)
{
    int lanes = value_lanes(vectors[0]);
    int total = lanes / run * kept;
    int *picks = NEW_ARRAY(module->arena, int, total);
    for (int i = 0; i < total; i++)
        picks[i] = (i % kept / run * lanes) + (i / kept * run) + (i % kept % run);
    int half = power_of_two_from((count + 1) / 2);
    LLVMValueRef low = concatenate(module, vectors, (int)smaller(count, half), half);
    LLVMValueRef high =
        count > half ? concatenate(module, vectors + half, count - half, half) : NULL;
    return lanes_shuffle(module, low, high, picks, total);
}

/* The inverse of take_piece, from the channels. */
static LLVMValueRef make_piece(Module *module, const Route *route, const LLVMValueRef *vectors,
                               int channels, int piece)
{
    if (route->transposes) {
        LLVMValueRef rows[MOST_CHANNELS];
        for (int i = 0; i < channels; i++)
            rows[i] = vectors[i];
        return unpack_rows(module, rows, channels, BLOCK_BYTES / route->element, piece);
    }
    LLVMValueRef merged = NULL;
    for (int channel = 0; channel < channels; channel++) {
        int picks[MOST_BYTES];
        for (int i = 0; i < route->bytes; i++) {
            int to = (piece * BLOCK_BYTES) + (i % BLOCK_BYTES);
            int element = to / route->element;
            int from = (element / channels * route->lane) + (to % route->element);
            bool here = to < route->stretch && element % channels == channel;
            picks[i] = here ? i - (i % BLOCK_BYTES) + from : route->bytes;
        }
        LLVMValueRef wide = lanes_convert(module, LLVMZExt, vectors[channel], route->wide);
        merged = merge_bytes(module, merged, wide, picks, route->bytes);
    }
    return merged;
}

LLVMValueRef interleave_channels(Module *module, Type type, const LLVMValueRef *vectors,
                                 int channels)
{
    int lanes = value_lanes(vectors[0]);
    Route route = plan_route(module, type, lanes, channels);
    if (route.pieces == 0)
        return take_in_turn(module, vectors, channels, 1, channels);
    LLVMValueRef pieces[MOST_CHANNELS];
    for (int i = 0; i < route.pieces; i++)
        pieces[i] =
            recut(module, make_piece(module, &route, vectors, channels, i), TYPE_I32, route.bytes);
    LLVMValueRef window =
        take_in_turn(module, pieces, route.pieces, BLOCK_DWORDS, route.stretch / DWORD_BYTES);
    return recut(module, window, type, lanes * channels * route.element);
}

/* The instruction that shuffles each block of so many bytes, or NULL if the target has none. */
static const char *byte_shuffle(const Module *module, int lanes)
{
    const Target *target = &module->task->target;
    if (lanes <= BLOCK_BYTES)
        return target_has(target, "sse4.2") ? "llvm.x86.ssse3.pshuf.b.128" : NULL;
    if (lanes < MOST_BYTES)
        return target_has(target, "avx2") ? "llvm.x86.avx2.pshuf.b" : NULL;
    return target_has(target, "avx512bw") ? "llvm.x86.avx512.pshuf.b.512" : NULL;
}

bool can_look_up_bytes(const Module *module, int lanes)
{
    return byte_shuffle(module, lanes);
}

/* The low four bits of a place choose within a block, and each higher bit between two halves. */
LLVMValueRef look_up_bytes(Module *module, const LLVMValueRef *blocks, int count,
                           LLVMValueRef places)
{
    int lanes = value_lanes(places);
    if (count > 1) {
        int half = count / 2;
        LLVMValueRef low = look_up_bytes(module, blocks, half, places);
        LLVMValueRef high = look_up_bytes(module, blocks + half, half, places);
        LLVMValueRef on_top =
            lanes_apply_integer(module, LLVMShl, places, 3 - __builtin_ctz((unsigned)half));
        return lanes_select(module, lanes_test_integer(module, LLVMIntSLT, on_top, 0), high, low);
    }
    int width = (int)larger(lanes, BLOCK_BYTES);
    int picks[MOST_BYTES];
    for (int i = 0; i < width; i++)
        picks[i] = i % BLOCK_BYTES;
    LLVMValueRef within = lanes_apply_integer(module, LLVMAnd, places, BLOCK_BYTES - 1);
    LLVMValueRef operands[] = {lanes_shuffle(module, blocks[0], NULL, picks, width),
                               lanes_slice(module, within, NULL, 0, width)};
    LLVMValueRef found =
        module_intrinsic(module, byte_shuffle(module, lanes), NULL, 0, operands, COUNT(operands));
    return lanes_slice(module, found, NULL, 0, lanes);
}
