/* Asks cpuid and XCR0 for a target's instructions. */
#include "codegen/cpu_check.h"

#include <inttypes.h>

typedef enum { EAX, EBX, ECX } Register;

static void read_cpuid(Text *text, const char *label, int leaf, int subleaf, Register wanted)
{
    text_add(text,
             "  %%%s.all = call {i32, i32, i32, i32} asm sideeffect \"cpuid\",\n"
             "      \"={ax},={bx},={cx},={dx},{ax},{cx}\"(i32 %d, i32 %d)\n"
             "  %%%s = extractvalue {i32, i32, i32, i32} %%%s.all, %d\n",
             label, leaf, subleaf, label, label, (int)wanted);
}

static void require_bits(Text *text, const char *label, uint32_t bits)
{
    text_add(text, "  %%%s.has = and i32 %%%s, %" PRIu32 "\n", label, label, bits);
    text_add(text, "  %%%s.ok = icmp eq i32 %%%s.has, %" PRIu32 "\n", label, label, bits);
    write_requirement(text, label);
}

static void require_cpuid(Text *text, const char *label, int leaf, int subleaf, Register wanted,
                          uint32_t bits)
{
    if (bits == 0)
        return;
    read_cpuid(text, label, leaf, subleaf, wanted);
    require_bits(text, label, bits);
}

/* The first part of leaf 0 gives the highest leaf, and that of leaf 7 its highest subleaf. */
static void require_highest(Text *text, const char *label, int leaf, int least)
{
    read_cpuid(text, label, leaf, 0, EAX);
    text_add(text, "  %%%s.ok = icmp uge i32 %%%s, %d\n", label, label, least);
    write_requirement(text, label);
}

/* The order matters: xgetbv faults unless leaf 1 reports it, and a leaf or subleaf past the highest
 * may hold another's bits. Every x86-64 has leaf 1. */
void write_x86_requirements(Text *text, const Target *target)
{
    enum { HAS_XGETBV = 1 << 27 };
    CpuidBits bits = target_cpuid_bits(target);
    require_cpuid(text, "basic", 1, 0, ECX, bits.leaf1_ecx | (bits.xcr0 ? HAS_XGETBV : 0));
    if (bits.xcr0) {
        text_add(text,
                 "  %%saved = call i32 asm sideeffect \"xgetbv\", \"={ax},{cx},~{dx}\"(i32 0)\n");
        require_bits(text, "saved", bits.xcr0);
    }
    if (bits.leaf7_ebx || bits.leaf7_ecx || bits.leaf7_1_eax)
        require_highest(text, "leaves", 0, 7);
    if (bits.leaf7_1_eax)
        require_highest(text, "subleaves", 7, 1);
    require_cpuid(text, "extended", 7, 0, EBX, bits.leaf7_ebx);
    require_cpuid(text, "further", 7, 0, ECX, bits.leaf7_ecx);
    require_cpuid(text, "newest", 7, 1, EAX, bits.leaf7_1_eax);
}
