#!/usr/bin/env bats
# What each step does to the loops, and which steps are refused.
load helpers
load scheduling

PRODUCT='input A: f32[12, 20]
const B: f32[32, 20]
let C: f32[i < 12, j < 32] = sum over k < 20: A[i, k] * B[j, k]
output D: f32[i < 12, j < 32] = max(C[i, j], 0)'
SOURCE='input X: f32[64, 64]
let T: f32[i < 64, j < 64] = X[i, j] + 1'
COPY="$SOURCE
output Y: f32[i < 64, j < 64] = T[i, j]"
SPARSE='input lengths: i32[8] in [0, 9]
input X: f32[9]
let N: i32[i < 8] = lengths[i]
output Y: f32[i < 8] = sum over r < N[i], s < 2: X[r]'

has_feature() {
    kiln run --describe | jq -e '.features | any(IN($ARGS.positional[]))' --args "$@" >/dev/null
}

@test "a step that would change the result is refused, with the step and the reason" {
    refused "reduction loop, so threads would race" "$PRODUCT" "parallel C k"
    refused "reduction loop, so threads would race" "$PRODUCT" "split C k 4 -> a b" "parallel C a"
    refused "only the threads of one block" "$PRODUCT" "bind C k blockIdx.x"
    refused "D is an output" "$PRODUCT" "compute_inline D"
    refused "D is an output" "$PRODUCT" "layout D j i"
    refused "D is an output" "$PRODUCT" "storage_align D i 16 1"
    refused "C is a reduction" "$PRODUCT" "compute_inline C"
    refused "cyclic" "$PRODUCT" "compute_at D C i"
    refused "cyclic" "$PRODUCT" "compute_at C C i"
    refused "cannot be fused with a spatial one" "$PRODUCT" "fuse C j k"
    refused "does not lie directly inside" "$PRODUCT" "fuse C j i"
    refused "not a reduction loop" "$PRODUCT" "rfactor C i"
    refused "f16 cannot hold every f32" "$PRODUCT" "cache_read A C as f16"
    refused "reads A, which \`create\` does not have" "$PRODUCT" "compute_create C"
    refused "A is not a constant" "$PRODUCT" "rewrite_layout A create"
    refused "inside the vectorised loop" "$PRODUCT" "vectorize D j" "compute_at C D j"
    refused "Z also reads T" "$COPY output Z: f32[] = T[0, 0]" "compute_at T Y i"
    refused "slides no window" "$PRODUCT" "winograd C 2"
}

@test "a step that makes no sense is refused, with what would" {
    refused "unknown loop q; C has: i j k" "$PRODUCT" "unroll C q"
    refused "unknown loop i; C has: a b j k" "$PRODUCT" "split C i 2 -> a b" "unroll C i"
    refused "unknown stage E; there are: A B C D" "$PRODUCT" "unroll E i"
    refused "unknown step tile" "$PRODUCT" "tile C i"
    refused "expected \`compute_at STAGE HOST LOOP\`" "$PRODUCT" "compute_at C D"
    refused "A is given" "$PRODUCT" "split A d0 2"
    refused "from 1 to 2^46, found 0" "$PRODUCT" "split C i 0"
    refused "gives 2 loops, but 3 are named" "$PRODUCT" "split C i 2 -> a b c"
    refused "already has a loop j" "$PRODUCT" "split C i 2 -> a j"
    refused "named twice" "$PRODUCT" "reorder C i i"
    refused "already marked by step 1" "$PRODUCT" "unroll C i" "split C i 2"
    refused "only one such loop" "$PRODUCT" "vectorize C i" "vectorize C j"
    refused "D does not read A" "$PRODUCT" "cache_read A D"
    refused "no split of j" "$PRODUCT" "follow_split D j C j"
    refused "unknown thread" "$PRODUCT" "bind C i warp"
    refused "unknown pragma" "$PRODUCT" "pragma C fast 1"
    refused "T is inlined" "$COPY" "compute_inline T" "unroll T i"
}

@test "a loop whose extent comes from data stays inside the loops that decide it" {
    refused "comes from data" "$SPARSE" "fuse Y r s"
    refused "comes from data" "$SPARSE" "rfactor Y s"
    refused "N decides an extent of Y" "$SPARSE" "compute_at N Y i"
    candidate "$SPARSE" "reorder Y r i" | kiln build | grep -F "loop i of Y must stay outside r"
    candidate "${SPARSE/s < 2/s < r}" "reorder Y s r" | kiln build |
        grep -F "loop r of Y must stay outside s"
}

@test "split takes factors from either end, or makes even tiles, and they need not divide" {
    schedule "$COPY" "compute_inline T" "split Y i 3 5 -> a b c" "split Y j outer 2 3 -> d e f"
    outline "for a in 0..5" "for b in 0..3" "for c in 0..5" \
        "for d in 0..2" "for e in 0..3" "for f in 0..11"
    schedule "$COPY" "compute_inline T" "split Y i even 30 -> a b" "split Y j 100 -> c d"
    outline "for a in 0..3" "for b in 0..22" "for d in 0..64"
}

@test "follow_split and follow_fused_split take their factors from another stage's splits" {
    schedule "$COPY" "split T i 4 2 -> a b c" "split T j 3 -> d e" \
        "follow_split Y i T i -> p q" "follow_fused_split Y j 0 T i j -> r s"
    shows "for q in 0..8:"
    shows "for s in 0..12:"
}

@test "fuse, reorder and the marks shape the loops" {
    schedule "$COPY" "compute_inline T" "split Y i 2 -> a b" "split Y j 4 -> c d" \
        "reorder Y c b" "fuse Y a c -> f" "parallel Y f" "unroll Y b" "vectorize Y d"
    outline "parallel f in 0..512" "unrolled b in 0..2" "vector d in 0..4"
}

@test "a pragma unrolls inner loops up to its limit, and a bound loop is plain on a CPU" {
    schedule "$COPY" "compute_inline T" "split Y j 2 4 -> a b c" "bind Y i blockIdx.x" \
        "pragma Y auto_unroll_max_step 8"
    outline "for i in 0..64" "for a in 0..8" "unrolled b in 0..2" "unrolled c in 0..4"
}

@test "a stage is stored whole, inlined, or attached, as the last step says" {
    schedule "$COPY" "compute_inline T"
    outline "for i in 0..64" "for j in 0..64"
    schedule "$COPY" "compute_at T Y i"
    outline "for i in 0..64" "allocate T: f32[1, 64]" "for j in 0..64" "for j in 0..64"
    schedule "$COPY" "compute_at T Y i" "compute_root T"
    outline "allocate T: f32[64, 64]" "for i in 0..64" "for j in 0..64" \
        "for i in 0..64" "for j in 0..64"
}

@test "layout and storage_align decide where elements lie" {
    schedule "$COPY" "split T j 16 -> a b" "layout T a i b"
    shows "allocate T: f32[4, 64, 16]"
    candidate "$COPY" | kiln show --llvm >plain
    run -1 grep -E ' 77\b' plain
    schedule "$COPY" "storage_align T i 64 13"
    kiln show --llvm record | grep -E ' 77\b'
}

@test "cache_read copies for its readers, and cache_write computes into a stage of its own" {
    schedule "$PRODUCT" "cache_read A C as f64 -> near" "compute_at near C i"
    shows "allocate near: f64[1, "
    shows "f32(near[0, k]) * B[j, k]"
    schedule "$PRODUCT" "cache_write D -> own" "compute_at own D i"
    shows "allocate own: f32[1, 32]"
    shows "D[i, j] = own[0, j]"
}

@test "rfactor gives a reduction a loop that threads can share" {
    schedule "$PRODUCT" "split C k 3 -> a b" "rfactor C a 0 -> P" "parallel P a"
    shows "allocate P: f32[7, 12, 32]"
    shows "parallel a in 0..7:"
    shows "+ P[a, i, j]"
}

@test "decompose_reduction clears the elements in loops of their own" {
    schedule "$PRODUCT" "reorder C k i j"
    run -1 shows "C[i, j] = 0"
    schedule "$PRODUCT" "reorder C k i j" "decompose_reduction C"
    shows "C[i, j] = 0"
}

@test "pack and rewrite_layout store a tensor in the order in which it is read" {
    local tile=("split C j 16 -> jo ji" "reorder C jo i k ji" "vectorize C ji")
    schedule "$PRODUCT" "${tile[@]}" "pack B C -> P" "compute_at P C jo"
    shows "allocate P: f32[1, 20, 16]"
    schedule "$PRODUCT" "${tile[@]}" "rewrite_layout B none"
    run -1 shows "B.packed"
    for mode in run create; do
        schedule "$PRODUCT" "${tile[@]}" "rewrite_layout B $mode"
        [ "$(head -n 2 shown | xargs)" = "$mode: allocate B.packed: f32[2, 20, 16]" ]
    done
}

@test "winograd does a convolution with fewer products" {
    schedule 'input X: f32[18, 16] const W: f32[3, 16, 16]
        output Y: f32[i < 16, j < 16] = sum over r < 3, c < 16: X[i + r, c] * W[r, c, j]' \
        "winograd Y 4"
    shows "allocate Y.product: f32[6, 4, 16]"
}

@test "an attached stage is as small as its readers allow, under fused loops" {
    schedule "$COPY" "fuse Y i j -> f" "split Y f 16 -> a b" "compute_at T Y a"
    shows "allocate T: f32[1, 16]"
    schedule "$COPY" "fuse Y i j -> f" "split Y f 128 -> a b" "compute_at T Y a"
    shows "allocate T: f32[2, 64]"
    schedule "$COPY" "split Y i 6 -> a b" "split Y j 48 -> c d" "reorder Y c b" "fuse Y a c -> f" \
        "compute_at T Y f"
    shows "allocate T: f32[6, 48]"
}

@test "an attached stage is as small as its readers allow, under strides, windows and clamps" {
    local rows=("split Y i 4 -> a b" "compute_at T Y a")
    schedule "$SOURCE output Y: f32[i < 16, j < 16] = T[4 * i, 3 * j + 1]" "${rows[@]}"
    shows "allocate T: f32[4, 16]"
    schedule "$SOURCE output Y: f32[i < 31, j < 64] = sum over r < 3: T[2 * i + r, j]" "${rows[@]}"
    shows "allocate T: f32[9, 64]"
    schedule "$SOURCE output Y: f32[i < 63, j < 64] = T[63 - i, j / 4]" "${rows[@]}"
    shows "allocate T: f32[4, 16]"
    schedule "$COPY + T[max(i - 1, 0), j] + T[min(i + 1, 63), j]" "${rows[@]}"
    shows "allocate T: f32[6, 64]"
}

@test "a stage with several readers, attached to their reader, holds what they all need" {
    schedule "$SOURCE
        let U: f32[i < 62, j < 64] = T[i, j] * 2
        let V: f32[i < 62, j < 64] = T[i + 2, j] * 3
        output Y: f32[i < 62, j < 64] = U[i, j] + V[i, j]" \
        "split Y i 4 -> a b" "compute_at U Y a" "compute_at V Y b" "compute_at T Y a"
    shows "allocate T: f32[6, 64]"
    shows "allocate U: f32[4, 64]"
    shows "allocate V: f32[1, 64]"
}

@test "a stray index fails the call even if the stage that it reads is inlined and ignores it" {
    candidate 'kernel pick input id: i32[] in [0, 3] input X: f32[]
        let T: f32[i < 4] = X[] output Y: f32[] = T[id[]]' "compute_inline T" | kiln export -o .
    cc -I. -x c - -x none libpick.a -lgomp -lm -o pick <<'END'
#include "pick.h"
int main(void)
{
    pick_plan *plan = pick_create();
    float x = 1, y;
    return pick_run(plan, &(int32_t){3}, &x, &y) != pick_OK ||
           pick_run(plan, &(int32_t){4}, &x, &y) != pick_BAD_INDEX;
}
END
    ./pick
}

# dot INSTRUCTION SUM LEFT RIGHT GROUP [RANGE RANGE]: no extent is a whole number of tiles.
dot() {
    schedule "input X: $3[7, 67] ${6-} const W: $4[37, 67] ${7-}
        output Y: $2[i < 7, j < 37] = sum over k < 67: $2(X[i, k]) * $2(W[j, k])" \
        "split Y j 16 -> jo ji" "split Y i 2 -> io ii" "split Y k $5 -> ko ki" \
        "reorder Y jo io ko ii ji ki" "unroll Y ii" "vectorize Y ji" "tensorize Y ki" \
        "rewrite_layout W create"
    kiln show --asm record | grep -cw "$1"
}

# Over the whole range, and at the ends where a sum of two products overflows 16 bits.
byte_dots() {
    dot "$1" i32 u8 i8 4
    dot "$1" i32 u8 i8 4 "in [255, 255]" "in [-128, -128]"
    dot "$1" i32 u8 i8 4 "in [255, 255]" "in [127, 127]"
}

@test "u8 x i8 dot products are exact with AVX2" {
    has_feature avx2 || skip "this CPU lacks AVX2"
    TARGET=x86-64-v3 byte_dots vpmaddwd
    TARGET=x86-64-v3 dot vpmaddwd i32 i16 i16 2 "in [-32768, -32768]" "in [-32768, -32768]"
}

@test "u8 x i8 dot products are exact with VNNI" {
    has_feature avx512vnni avxvnni || skip "this CPU lacks VNNI"
    byte_dots vpdpbusd
}

@test "bf16 products use the dot instruction" {
    has_feature avx512bf16 || skip "this CPU lacks AVX-512 BF16"
    dot vdpbf16ps f32 bf16 bf16 2
    dot vdpbf16ps f32 bf16 bf16 2 "in [-1e15, 1e15]" "in [-1e-15, 1e-15]"
}

@test "tensorize is refused where no instruction fits" {
    local bytes='input X: u8[8, 64] input W: i8[64, 16]
        output Y: i32[i < 8, j < 16] = sum over k < 64: i32(X[i, k]) * i32(W[k, j])'
    local steps=("split Y k 4 -> ko ki" "vectorize Y j")
    TARGET=x86-64-v3 refused "W is not contiguous along ki" "$bytes" "${steps[@]}" "tensorize Y ki"
    TARGET=x86-64-v3 refused "target lacks" "$bytes" "${steps[@]}" "tensorize Y ki vnni_u8i8"
    TARGET=x86-64-v2 refused "no intrinsic" "$bytes" "${steps[@]}" "tensorize Y ki"
    refused "needs a vectorised loop" "$bytes" "${steps[0]}" "tensorize Y ki"
    refused "no intrinsic" "$PRODUCT" "split C k 4 -> ko ki" "vectorize C j" "tensorize C ki"
}
