#include "runtime/cpu_check.h"

static bool has_all(uint64_t bits, uint64_t needed)
{
    return (bits & needed) == needed;
}

#if defined(__x86_64__)

typedef struct {
    uint32_t eax, ebx, ecx, edx;
} Registers;

static Registers cpuid(uint32_t leaf, uint32_t subleaf)
{
    Registers answer;
    __asm__ volatile("cpuid"
                     : "=a"(answer.eax), "=b"(answer.ebx), "=c"(answer.ecx), "=d"(answer.edx)
                     : "a"(leaf), "c"(subleaf));
    return answer;
}

/* Which registers the operating system saves. */
static uint32_t read_xcr0(void)
{
    uint32_t low = 0;
    __asm__ volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
    return low;
}

/* The order matters: xgetbv faults unless leaf 1 reports it, and a leaf or subleaf past the highest
 * may hold another's bits. Every x86-64 has leaf 1. The eax of leaf 0 is the highest leaf, and that
 * of leaf 7 is its highest subleaf. */
bool cpu_meets(const CpuNeeds *needs)
{
    enum { HAS_XGETBV = 1 << 27 };
    uint64_t basic = needs->leaf1_ecx | (needs->xcr0 ? HAS_XGETBV : 0);
    if (basic && !has_all(cpuid(1, 0).ecx, basic))
        return false;
    if (needs->xcr0 && !has_all(read_xcr0(), needs->xcr0))
        return false;
    if (!needs->leaf7_ebx && !needs->leaf7_ecx && !needs->leaf7_1_eax)
        return true;
    if (cpuid(0, 0).eax < 7)
        return false;
    Registers extended = cpuid(7, 0);
    if (!has_all(extended.ebx, needs->leaf7_ebx) || !has_all(extended.ecx, needs->leaf7_ecx))
        return false;
    return !needs->leaf7_1_eax ||
           (extended.eax >= 1 && has_all(cpuid(7, 1).eax, needs->leaf7_1_eax));
}

#elif defined(__aarch64__)

/* It asks Linux, since a program may not read Arm's own registers. */
bool cpu_meets(const CpuNeeds *needs)
{
    enum { AT_HWCAP = 16, AT_HWCAP2 = 26 };
    return has_all(getauxval(AT_HWCAP), needs->hwcap) &&
           has_all(getauxval(AT_HWCAP2), needs->hwcap2);
}

#else
#error "there is no check for this architecture's instructions"
#endif
