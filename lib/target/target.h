/* The machine that a kernel is for. Nothing here needs LLVM. */
#pragma once

#include "base/arena.h"
#include "target/gpu_limits.h"

#include <jansson.h>
#include <stdint.h>

enum { MAX_THREADS = 4096 };

typedef struct {
    const char *arch; /* "x86_64", "aarch64" or "cuda" */
    const char *cpu;  /* a name that LLVM 19 knows; it guides tuning, never the instruction set */
    /* Sorted, in LLVM's spelling. Code may use these, what they imply, and nothing else:
     * sse4.2 avx avx2 fma f16c bmi2 avx512f avx512bw avx512dq avx512vl avx512vnni avxvnni
     * avx512bf16; on aarch64, neon dotprod i8mm bf16 */
    Strings features;
    Strings keys; /* what a template may ask for: "cpu" */
    int threads;
    int vector_bytes;
    int registers;     /* vector registers */
    int64_t caches[3]; /* data bytes at each level; 0 where there is none */
    GpuLimits gpu;     /* all 0 for a CPU; see cuda.h */
} Target;

static inline bool target_is_gpu(const Target *target)
{
    return target->gpu.warp_size > 0;
}

/* `name` is "host", CPU, ARCH or ARCH:CPU. Threads are those that this process may use. */
Error target_from_name(Arena *arena, const char *name, Target *target);
Error target_from_json(Arena *arena, const json_t *json, Target *target);
json_t *target_to_json(const Target *target);

/* Adds a key unless it is there. A key is a word of letters, digits, `_`, `-` and `.`. */
Error target_add_key(Arena *arena, Target *target, const char *key);

bool target_has(const Target *target, const char *feature);

/* Fails, naming what is missing, unless this CPU can execute code for `target`. */
Error target_runs_here(const Target *target);

/* What a CPU must report to run code for `target`: bits of cpuid, and of XCR0. */
typedef struct {
    uint32_t leaf1_ecx, leaf7_ebx, leaf7_ecx, leaf7_1_eax, xcr0;
} CpuidBits;
CpuidBits target_cpuid_bits(const Target *target);
