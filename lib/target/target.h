/* The machine that a kernel is for. Nothing here needs LLVM. */
#pragma once

#include "base/arena.h"

#include <jansson.h>
#include <stdint.h>

enum { MAX_THREADS = 4096 };
enum { LINE_BYTES = 64, PAGE_BYTES = 4096 }; /* of a CPU's caches and memory */

/* What a GPU offers a kernel. The names are those of the record's `target.gpu`. */
typedef struct {
    int warp_size;
    int block_threads;      /* the most in one block */
    int block_shared_bytes; /* the most that one block may declare */
    int thread_local_bytes; /* the most that one thread may keep to itself */
    int virtual_threads;    /* the most virtual threads whose work one thread may do */
    int multiprocessors;
    /* What the blocks that are resident on one multiprocessor share. */
    int resident_threads, resident_blocks, resident_shared_bytes, resident_registers;
    int capability; /* 90 for sm_90; a record gives it by `target.cpu` */
} GpuLimits;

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

/* The words in which features are reported: by cpuid and XCR0 on x86, and by Linux on Arm. */
enum { LEAF1_ECX, LEAF7_EBX, LEAF7_ECX, LEAF7_1_EAX, XCR0, AUX_HWCAP, AUX_HWCAP2, CPU_WORDS };
typedef struct {
    uint64_t words[CPU_WORDS];
} CpuBits;

/* What a CPU must report to run code for `target`. */
CpuBits target_cpu_bits(const Target *target);
