#include "measure/peak.h"

#include "measure/child.h"
#include "record/lock.h"
#include "target/host.h"

#include <math.h>

enum { CHAINS = 12, STEPS = 100000, ROUNDS = 100 };

#ifdef __x86_64__
/* Twelve independent chains, which no compiler flag can change. */
#define CHAIN(kind, number) "vfmadd231ps %%" kind "15, %%" kind "15, %%" kind #number "\n\t"
#define SPIN(kind)                                                                                 \
    __asm__ volatile("vzeroall\n1:\n\t" CHAIN(kind, 0) CHAIN(kind, 1) CHAIN(kind, 2)               \
                         CHAIN(kind, 3) CHAIN(kind, 4) CHAIN(kind, 5) CHAIN(kind, 6)               \
                             CHAIN(kind, 7) CHAIN(kind, 8) CHAIN(kind, 9) CHAIN(kind, 10)          \
                                 CHAIN(kind, 11) "dec %0\n\tjnz 1b\n\tvzeroupper"                  \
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
#define CHAIN(number) "fmla v" #number ".4s, v31.4s, v31.4s\n\t"
#define CLEAR(number) "movi v" #number ".4s, #0\n\t"
#define EACH(X)                                                                                    \
    X(0)                                                                                           \
    X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15) X(16) X(17)   \
        X(18) X(19) X(20) X(21) X(22) X(23)
#define NAME(number) , "v" #number

static int spin(int vector_bytes)
{
    int64_t steps = STEPS / 2;
    __asm__ volatile(EACH(CLEAR) CLEAR(31) "1:\n\t" EACH(CHAIN) "subs %0, %0, #1\n\tb.ne 1b"
                     : "+r"(steps)
                     :
                     : "cc", "v31" EACH(NAME));
    return vector_bytes / (int)sizeof(float);
}
#else
static int spin(int vector_bytes)
{
    (void)vector_bytes;
    return 0;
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
