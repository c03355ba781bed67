/* Facts about 64-bit Arm: its features, where Linux reports them, and its CPUs. */
#include "target/architecture.h"

#ifdef __aarch64__
#include "base/integer.h"
#include "target/host.h"

#include <sys/auxv.h>
#endif

enum {
    BF16 = 1 << 0,
    DOTPROD = 1 << 1,
    I8MM = 1 << 2,
    NEON = 1 << 3,
    DOT = NEON | DOTPROD,
    ALL_DOTS = DOT | I8MM | BF16,
};

/* In the order of the bits above. */
static const Feature features[] = {
    {"bf16", NEON, {[AUX_HWCAP2] = 1 << 14}},
    {"dotprod", NEON, {[AUX_HWCAP] = 1 << 20}},
    {"i8mm", NEON, {[AUX_HWCAP2] = 1 << 13}},
    {"neon", 0, {[AUX_HWCAP] = 1 << 0 | 1 << 1}}, /* with scalar floating point */
};

/* The caches are those of a typical part. */
static const Cpu cpus[] = {
    {"generic", NEON, {32, 512, 0}},
    {"cortex-a35", NEON, {32, 512, 0}},
    {"cortex-a53", NEON, {32, 512, 0}},
    {"cortex-a55", DOT, {32, 128, 2048}},
    {"cortex-a57", NEON, {32, 2048, 0}},
    {"cortex-a72", NEON, {32, 1024, 0}},
    {"cortex-a73", NEON, {64, 1024, 0}},
    {"cortex-a75", DOT, {64, 256, 2048}},
    {"cortex-a76", DOT, {64, 512, 2048}},
    {"cortex-a77", DOT, {64, 512, 4096}},
    {"cortex-a78", DOT, {64, 512, 4096}},
    {"cortex-a78ae", DOT, {64, 256, 2048}},
    {"cortex-a510", ALL_DOTS, {32, 256, 4096}},
    {"cortex-a520", ALL_DOTS, {32, 256, 4096}},
    {"cortex-a710", ALL_DOTS, {64, 512, 8192}},
    {"cortex-a715", ALL_DOTS, {64, 512, 8192}},
    {"cortex-a720", ALL_DOTS, {64, 512, 8192}},
    {"cortex-a725", ALL_DOTS, {64, 512, 8192}},
    {"cortex-x1", DOT, {64, 1024, 4096}},
    {"cortex-x2", ALL_DOTS, {64, 1024, 8192}},
    {"cortex-x3", ALL_DOTS, {64, 1024, 8192}},
    {"cortex-x4", ALL_DOTS, {64, 2048, 8192}},
    {"cortex-x925", ALL_DOTS, {64, 2048, 16384}},
    {"neoverse-n1", DOT, {64, 1024, 32768}},
    {"neoverse-n2", ALL_DOTS, {64, 1024, 32768}},
    {"neoverse-n3", ALL_DOTS, {64, 1024, 32768}},
    {"neoverse-v1", ALL_DOTS, {64, 1024, 32768}},
    {"neoverse-v2", ALL_DOTS, {64, 2048, 36864}},
    {"neoverse-v3", ALL_DOTS, {64, 2048, 32768}},
    {"ampere1", ALL_DOTS, {64, 2048, 65536}},
    {"ampere1a", ALL_DOTS, {64, 2048, 65536}},
    {"apple-m1", DOT, {128, 12288, 0}},
    {"apple-m2", ALL_DOTS, {128, 16384, 0}},
    {"apple-m3", ALL_DOTS, {128, 16384, 0}},
    {"apple-m4", ALL_DOTS, {128, 16384, 0}},
    {"a64fx", NEON, {64, 8192, 0}},
    {"carmel", NEON, {64, 2048, 4096}},
    {"oryon-1", ALL_DOTS, {96, 12288, 0}},
    {"thunderx2t99", NEON, {32, 256, 32768}},
    {"tsv110", DOT, {64, 512, 32768}},
};

#ifdef __aarch64__

enum { ARM = 0x41, CAVIUM = 0x43, FUJITSU = 0x46, HISILICON = 0x48, NVIDIA = 0x4E };
enum { QUALCOMM = 0x51, APPLE = 0x61, MICROSOFT = 0x6D, AMPERE = 0xC0 };

/* What the register MIDR_EL1 says of each CPU. Where a chip has several kinds of core, the last row
 * that fits any of them names it, so that its name does not depend on where this process runs. */
static const struct {
    unsigned implementer, first_part, last_part;
    const char *cpu;
} parts[] = {
    {ARM, 0xD04, 0xD04, "cortex-a35"},        {ARM, 0xD03, 0xD03, "cortex-a53"},
    {ARM, 0xD05, 0xD05, "cortex-a55"},        {ARM, 0xD46, 0xD46, "cortex-a510"},
    {ARM, 0xD80, 0xD80, "cortex-a520"},       {ARM, 0xD07, 0xD07, "cortex-a57"},
    {ARM, 0xD08, 0xD08, "cortex-a72"},        {ARM, 0xD09, 0xD09, "cortex-a73"},
    {ARM, 0xD0A, 0xD0A, "cortex-a75"},        {ARM, 0xD0B, 0xD0B, "cortex-a76"},
    {ARM, 0xD0D, 0xD0D, "cortex-a77"},        {ARM, 0xD41, 0xD41, "cortex-a78"},
    {ARM, 0xD42, 0xD42, "cortex-a78ae"},      {ARM, 0xD47, 0xD47, "cortex-a710"},
    {ARM, 0xD4D, 0xD4D, "cortex-a715"},       {ARM, 0xD81, 0xD81, "cortex-a720"},
    {ARM, 0xD87, 0xD87, "cortex-a725"},       {ARM, 0xD44, 0xD44, "cortex-x1"},
    {ARM, 0xD48, 0xD48, "cortex-x2"},         {ARM, 0xD4E, 0xD4E, "cortex-x3"},
    {ARM, 0xD82, 0xD82, "cortex-x4"},         {ARM, 0xD85, 0xD85, "cortex-x925"},
    {ARM, 0xD0C, 0xD0C, "neoverse-n1"},       {ARM, 0xD49, 0xD49, "neoverse-n2"},
    {ARM, 0xD8E, 0xD8E, "neoverse-n3"},       {ARM, 0xD40, 0xD40, "neoverse-v1"},
    {ARM, 0xD4F, 0xD4F, "neoverse-v2"},       {ARM, 0xD83, 0xD84, "neoverse-v3"},
    {AMPERE, 0xAC3, 0xAC3, "ampere1"},        {AMPERE, 0xAC4, 0xAC4, "ampere1a"},
    {APPLE, 0x020, 0x029, "apple-m1"},        {APPLE, 0x030, 0x039, "apple-m2"},
    {APPLE, 0x048, 0x049, "apple-m3"},        {CAVIUM, 0x0AF, 0x0AF, "thunderx2t99"},
    {FUJITSU, 0x001, 0x001, "a64fx"},         {HISILICON, 0xD01, 0xD01, "tsv110"},
    {MICROSOFT, 0xD49, 0xD49, "neoverse-n2"}, {NVIDIA, 0x004, 0x004, "carmel"},
    {QUALCOMM, 0x001, 0x001, "oryon-1"},
};

/* -1 for a core that is not in the table. */
static int part_row(uint64_t identity)
{
    unsigned implementer = identity >> 24 & 0xFF;
    unsigned part = identity >> 4 & 0xFFF;
    for (int i = 0; i < COUNT(parts); i++)
        if (parts[i].implementer == implementer && parts[i].first_part <= part &&
            part <= parts[i].last_part)
            return i;
    return -1;
}

static const char *host_name(FeatureSet set)
{
    (void)set;
    int row = -1;
    uint64_t identity = 0;
    if (getauxval(AT_HWCAP) & HWCAP_CPUID) { /* Linux answers for the register */
        __asm__ volatile("mrs %0, midr_el1" : "=r"(identity));
        row = part_row(identity);
    }
    for (int core = 0; host_core_identity(core, &identity); core++)
        row = (int)larger(row, part_row(identity));
    return row < 0 ? "generic" : parts[row].cpu;
}

static CpuBits host_bits(void)
{
    return (CpuBits){{[AUX_HWCAP] = getauxval(AT_HWCAP), [AUX_HWCAP2] = getauxval(AT_HWCAP2)}};
}

#endif

const Architecture aarch64_architecture = {
    .name = "aarch64",
    .features = features,
    .feature_count = COUNT(features),
    .baseline = NEON,
    .cpus = cpus,
    .cpu_count = COUNT(cpus),
    .vector_units = {{0, 16, 32}},
#ifdef __aarch64__
    .host_bits = host_bits,
    .host_name = host_name,
#endif
};
