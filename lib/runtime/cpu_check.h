/* Whether this CPU has a kernel's instructions. It runs on any CPU of the architecture. It is not a
 * file of bitcode by itself, since every candidate would spend time in reading that. */
#pragma once

#include "runtime/kernel.h"
#include "runtime/system.h"

static inline bool has_all(uint64_t bits, uint64_t needed)
{
    return (bits & needed) == needed;
}

#if defined(__x86_64__)

typedef struct {
    uint32_t eax, ebx, ecx, edx;
} Registers;

static inline Registers cpuid(uint32_t leaf, uint32_t subleaf)
{
    Registers answer;
    __asm__ volatile("cpuid"
                     : "=a"(answer.eax), "=b"(answer.ebx), "=c"(answer.ecx), "=d"(answer.edx)
                     : "a"(leaf), "c"(subleaf));
    return answer;
}

/* Which registers the operating system saves. */
static inline uint32_t read_xcr0(void)
{
    uint32_t low = 0;
    __asm__ volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
    return low;
}

/* A leaf or subleaf past the highest may hold another's bits, so it is not asked for, and stays
 * zero. The eax of leaf 0 is the highest leaf, and that of leaf 7 its highest subleaf. It is a loop
 * because LLVM is slow to compile each copy of the instruction. */
static inline bool cpu_meets(const CpuNeeds *needs)
{
    enum { LEAF_0, LEAF_1, LEAF_7, LEAF_7_1, LEAVES };
    enum { HAS_XGETBV = 1 << 27 };
    Registers leaves[LEAVES] = {0};
    for (int i = 0; i < LEAVES; i++) {
        if ((i == LEAF_7 && leaves[LEAF_0].eax < 7) || (i == LEAF_7_1 && leaves[LEAF_7].eax < 1))
            break;
        leaves[i] = cpuid(i < LEAF_7 ? (uint32_t)i : 7, i == LEAF_7_1);
    }
    /* xgetbv faults unless leaf 1 reports it. */
    uint32_t xcr0 = leaves[LEAF_1].ecx & HAS_XGETBV ? read_xcr0() : 0;
    return has_all(leaves[LEAF_1].ecx, needs->leaf1_ecx) && has_all(xcr0, needs->xcr0) &&
           has_all(leaves[LEAF_7].ebx, needs->leaf7_ebx) &&
           has_all(leaves[LEAF_7].ecx, needs->leaf7_ecx) &&
           has_all(leaves[LEAF_7_1].eax, needs->leaf7_1_eax);
}

#elif defined(__aarch64__)

/* It asks Linux, since a program may not read Arm's own registers. */
static inline bool cpu_meets(const CpuNeeds *needs)
{
    enum { AT_HWCAP = 16, AT_HWCAP2 = 26 };
    return has_all(getauxval(AT_HWCAP), needs->hwcap) &&
           has_all(getauxval(AT_HWCAP2), needs->hwcap2);
}

#else
#error "there is no check for this architecture's instructions"
#endif
