#include "measure/peak.h"

#include "base/lock.h"
#include "measure/child.h"
#include "target/host.h"

#include <math.h>

enum { CHAINS = 12, STEPS = 100000, ROUNDS = 100 };

#ifdef __x86_64__
/* Twelve independent chains, which no compiler flag can change. */
#define SPIN(kind)                                                                                 \
    __asm__ volatile("vzeroall\n1:\n\t.irp n,0,1,2,3,4,5,6,7,8,9,10,11\n\t"                        \
                     "vfmadd231ps %%" kind "15, %%" kind "15, %%" kind "\\n\n\t.endr\n\t"          \
                     "dec %0\n\tjnz 1b\n\tvzeroupper"                                              \
                     : "+r"(steps)                                                                 \
                     :                                                                             \
                     : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7",       \
                       "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15")

static int spin(int vector_bytes)
{
    int64_t steps = STEPS;
    if (vector_bytes >= 64) {
        SPIN("zmm");
        return 16;
    }
    SPIN("ymm");
    return 8;
}
#elif defined(__aarch64__)
/* Twelve chains cannot fill four units of latency four, so this takes two steps at once. */
#define EACH_CHAIN ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23\n\t"

static int spin(int vector_bytes)
{
    int64_t steps = STEPS / 2;
    __asm__ volatile("movi v31.4s, #0\n\t" EACH_CHAIN "movi v\\n\\().4s, #0\n\t.endr\n"
                     "1:\n\t" EACH_CHAIN "fmla v\\n\\().4s, v31.4s, v31.4s\n\t.endr\n\t"
                     "subs %0, %0, #1\n\tb.ne 1b"
                     : "+r"(steps)
                     :
                     : "cc", "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10",
                       "v11", "v12", "v13", "v14", "v15", "v16", "v17", "v18", "v19", "v20", "v21",
                       "v22", "v23", "v31");
    return vector_bytes / (int)sizeof(float);
}
#endif

double measure_core_peak(const Target *target)
{
    if (!(target_has(target, "fma") || target_has(target, "neon")) || host_is_emulated() ||
        target_runs_here(target).failed || machine_lock(LOCK_TO_TIME).failed)
        return 0;
    double best = 0;
    for (int round = 0; round < ROUNDS; round++) {
        double start = seconds_now();
        int lanes = spin(target->vector_bytes);
        best = fmax(best, 2.0 * lanes * CHAINS * STEPS / (seconds_now() - start));
    }
    machine_unlock();
    return best;
}
