/* Asks Linux for a target's instructions, since a program may not read Arm's own registers. */
#include "codegen/cpu_check.h"
#include "target/aarch64.h"

#include <elf.h>
#include <inttypes.h>

static void require_capabilities(Text *text, const char *label, int entry, uint64_t bits)
{
    if (bits == 0)
        return;
    text_add(text, "  %%%s = call i64 @getauxval(i64 %d)\n", label, entry);
    text_add(text, "  %%%s.has = and i64 %%%s, %" PRIu64 "\n", label, label, bits);
    text_add(text, "  %%%s.ok = icmp eq i64 %%%s.has, %" PRIu64 "\n", label, label, bits);
    write_requirement(text, label);
}

void write_aarch64_requirements(Text *text, const Target *target)
{
    HwcapBits bits = target_hwcap_bits(target);
    require_capabilities(text, "hwcap", AT_HWCAP, bits.hwcap);
    require_capabilities(text, "hwcap2", AT_HWCAP2, bits.hwcap2);
}
