/* Facts about x86-64: its features, where cpuid reports them, and its CPUs. */
#include "target/architecture.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <string.h>
#endif

enum {
    AVX = 1 << 0,
    AVX2 = 1 << 1,
    AVX512BF16 = 1 << 2,
    AVX512BW = 1 << 3,
    AVX512DQ = 1 << 4,
    AVX512F = 1 << 5,
    AVX512VL = 1 << 6,
    AVX512VNNI = 1 << 7,
    AVXVNNI = 1 << 8,
    BMI2 = 1 << 9,
    F16C = 1 << 10,
    FMA = 1 << 11,
    SSE42 = 1 << 12,
    V2 = SSE42,
    V3 = V2 | AVX | AVX2 | BMI2 | F16C | FMA,
    V4 = V3 | AVX512F | AVX512BW | AVX512DQ | AVX512VL,
    V4_DOT = V4 | AVX512VNNI | AVX512BF16,
};

enum { OSXSAVE = 1 << 27, SAVES_YMM = 0x06, SAVES_ZMM = 0xE6 };

/* In the order of the bits above. SSE4.2 comes with SSE3, SSSE3 and SSE4.1. */
static const Feature features[] = {
    {"avx", SSE42, {[LEAF1_ECX] = OSXSAVE | 1 << 28, [XCR0] = SAVES_YMM}},
    {"avx2", AVX, {[LEAF7_EBX] = 1 << 5}},
    {"avx512bf16", AVX512BW, {[LEAF7_1_EAX] = 1 << 5}},
    {"avx512bw", AVX512F, {[LEAF7_EBX] = 1 << 30}},
    {"avx512dq", AVX512F, {[LEAF7_EBX] = 1 << 17}},
    {"avx512f", AVX2 | F16C | FMA, {[LEAF7_EBX] = 1 << 16, [XCR0] = SAVES_ZMM}},
    {"avx512vl", AVX512F, {[LEAF7_EBX] = 1U << 31}},
    {"avx512vnni", AVX512F, {[LEAF7_ECX] = 1 << 11}},
    {"avxvnni", AVX2, {[LEAF7_1_EAX] = 1 << 4}},
    {"bmi2", 0, {[LEAF7_EBX] = 1 << 8}},
    {"f16c", AVX, {[LEAF1_ECX] = 1 << 29}},
    {"fma", AVX, {[LEAF1_ECX] = 1 << 12}},
    {"sse4.2", 0, {[LEAF1_ECX] = 1 << 0 | 1 << 9 | 1 << 19 | 1 << 20}},
};

/* The caches are those of a typical part. */
static const Cpu cpus[] = {
    {"x86-64", 0, {32, 256, 4096}},
    {"x86-64-v2", V2, {32, 256, 8192}},
    {"x86-64-v3", V3, {32, 256, 8192}},
    {"x86-64-v4", V4, {32, 1024, 16384}},
    {"core2", 0, {32, 4096, 0}},
    {"penryn", 0, {32, 6144, 0}},
    {"nehalem", V2, {32, 256, 8192}},
    {"corei7", V2, {32, 256, 8192}},
    {"westmere", V2, {32, 256, 12288}},
    {"sandybridge", V2 | AVX, {32, 256, 8192}},
    {"ivybridge", V2 | AVX | F16C, {32, 256, 8192}},
    {"haswell", V3, {32, 256, 8192}},
    {"core-avx2", V3, {32, 256, 8192}},
    {"broadwell", V3, {32, 256, 8192}},
    {"skylake", V3, {32, 256, 8192}},
    {"skylake-avx512", V4, {32, 1024, 25344}},
    {"cannonlake", V4, {32, 256, 4096}},
    {"cascadelake", V4 | AVX512VNNI, {32, 1024, 36608}},
    {"cooperlake", V4_DOT, {32, 1024, 33792}},
    {"icelake-client", V4 | AVX512VNNI, {48, 512, 8192}},
    {"icelake-server", V4 | AVX512VNNI, {48, 1280, 49152}},
    {"tigerlake", V4 | AVX512VNNI, {48, 1280, 12288}},
    {"rocketlake", V4 | AVX512VNNI, {48, 512, 16384}},
    {"sapphirerapids", V4_DOT | AVXVNNI, {48, 2048, 61440}},
    {"emeraldrapids", V4_DOT | AVXVNNI, {48, 2048, 163840}},
    {"graniterapids", V4_DOT | AVXVNNI, {48, 2048, 294912}},
    {"graniterapids-d", V4_DOT | AVXVNNI, {48, 2048, 131072}},
    {"alderlake", V3 | AVXVNNI, {48, 1280, 24576}},
    {"raptorlake", V3 | AVXVNNI, {48, 2048, 30720}},
    {"meteorlake", V3 | AVXVNNI, {48, 2048, 24576}},
    {"arrowlake", V3 | AVXVNNI, {48, 3072, 24576}},
    {"arrowlake-s", V3 | AVXVNNI, {48, 3072, 30720}},
    {"lunarlake", V3 | AVXVNNI, {48, 2560, 12288}},
    {"pantherlake", V3 | AVXVNNI, {48, 3072, 18432}},
    {"silvermont", V2, {24, 1024, 0}},
    {"goldmont", V2, {24, 1024, 0}},
    {"goldmont-plus", V2, {24, 4096, 0}},
    {"tremont", V2, {32, 1536, 4096}},
    {"gracemont", V3 | AVXVNNI, {32, 2048, 6144}},
    {"sierraforest", V3 | AVXVNNI, {32, 4096, 98304}},
    {"grandridge", V3 | AVXVNNI, {32, 4096, 0}},
    {"clearwaterforest", V3 | AVXVNNI, {32, 4096, 98304}},
    {"k8", 0, {64, 1024, 0}},
    {"amdfam10", 0, {64, 512, 6144}},
    {"btver1", 0, {32, 512, 0}},
    {"btver2", V2 | AVX | F16C, {32, 2048, 0}},
    {"bdver1", V2 | AVX, {16, 2048, 8192}},
    {"bdver2", V2 | AVX | F16C | FMA, {16, 2048, 8192}},
    {"bdver3", V2 | AVX | F16C | FMA, {16, 2048, 0}},
    {"bdver4", V3, {32, 1024, 0}},
    {"znver1", V3, {32, 512, 8192}},
    {"znver2", V3, {32, 512, 16384}},
    {"znver3", V3, {32, 512, 32768}},
    {"znver4", V4_DOT, {32, 1024, 32768}},
    {"znver5", V4_DOT | AVXVNNI, {48, 1024, 32768}},
};

#ifdef __x86_64__

/* The first row that fits names the CPU. Models are a string of bytes, and none means any. */
static const struct {
    unsigned vendor, family;
    const char *models;
    FeatureSet needs;
    const char *cpu;
} models[] = {
    {signature_INTEL_ebx, 6, "\x1A\x1E\x1F\x2E", V2, "nehalem"},
    {signature_INTEL_ebx, 6, "\x25\x2C\x2F", V2, "westmere"},
    {signature_INTEL_ebx, 6, "\x2A\x2D", V2, "sandybridge"},
    {signature_INTEL_ebx, 6, "\x3A\x3E", V2, "ivybridge"},
    {signature_INTEL_ebx, 6, "\x3C\x3F\x45\x46", V2, "haswell"},
    {signature_INTEL_ebx, 6, "\x3D\x47\x4F\x56", V2, "broadwell"},
    {signature_INTEL_ebx, 6, "\x4E\x5E\x8E\x9E\xA5\xA6", V2, "skylake"},
    {signature_INTEL_ebx, 6, "\x55", AVX512BF16, "cooperlake"},
    {signature_INTEL_ebx, 6, "\x55", AVX512VNNI, "cascadelake"},
    {signature_INTEL_ebx, 6, "\x55", V2, "skylake-avx512"},
    {signature_INTEL_ebx, 6, "\x66", V2, "cannonlake"},
    {signature_INTEL_ebx, 6, "\x7D\x7E", V2, "icelake-client"},
    {signature_INTEL_ebx, 6, "\x6A\x6C", V2, "icelake-server"},
    {signature_INTEL_ebx, 6, "\x8C\x8D", V2, "tigerlake"},
    {signature_INTEL_ebx, 6, "\xA7", V2, "rocketlake"},
    {signature_INTEL_ebx, 6, "\x97\x9A\xB7\xBA\xBF\xAA\xAC\xBE", V2, "alderlake"},
    {signature_INTEL_ebx, 6, "\xC5\xB5", V2, "arrowlake"},
    {signature_INTEL_ebx, 6, "\xC6\xBD", V2, "arrowlake-s"},
    {signature_INTEL_ebx, 6, "\xCC", V2, "pantherlake"},
    {signature_INTEL_ebx, 6, "\x8F\xCF", V2, "sapphirerapids"},
    {signature_INTEL_ebx, 6, "\xAD", V2, "graniterapids"},
    {signature_INTEL_ebx, 6, "\xAE", V2, "graniterapids-d"},
    {signature_INTEL_ebx, 6, "\x37\x4A\x4C\x4D\x5A\x5D", V2, "silvermont"},
    {signature_INTEL_ebx, 6, "\x5C\x5F", V2, "goldmont"},
    {signature_INTEL_ebx, 6, "\x7A", V2, "goldmont-plus"},
    {signature_INTEL_ebx, 6, "\x86\x8A\x96\x9C", V2, "tremont"},
    {signature_INTEL_ebx, 6, "\xAF", V2, "sierraforest"},
    {signature_INTEL_ebx, 6, "\xB6", V2, "grandridge"},
    {signature_INTEL_ebx, 6, "\xDD", V2, "clearwaterforest"},
    {signature_AMD_ebx, 0x15, "", AVX2, "bdver4"},
    {signature_AMD_ebx, 0x15, "\x30\x38", V2, "bdver3"},
    {signature_AMD_ebx, 0x15, "", FMA, "bdver2"},
    {signature_AMD_ebx, 0x15, "", V2, "bdver1"},
    {signature_AMD_ebx, 0x16, "", V2, "btver2"},
    {signature_AMD_ebx, 0x17, "\x01\x08\x11\x18\x20", V2, "znver1"},
    {signature_AMD_ebx, 0x17, "", V2, "znver2"},
    {signature_AMD_ebx, 0x19, "\x10\x11\x18\x61\x74\x75\x78\x7C\xA0", V2, "znver4"},
    {signature_AMD_ebx, 0x19, "", AVX512F, "znver4"},
    {signature_AMD_ebx, 0x19, "", V2, "znver3"},
    {signature_AMD_ebx, 0x1A, "", V2, "znver5"},
};

typedef struct {
    unsigned eax, ebx, ecx, edx;
} Leaf;

/* Zero if the CPU has no such leaf. */
static Leaf read_leaf(unsigned number, unsigned part)
{
    Leaf leaf = {0};
    __get_cpuid_count(number, part, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
    return leaf;
}

static CpuBits host_bits(void)
{
    Leaf first = read_leaf(1, 0);
    Leaf seventh = read_leaf(7, 0);
    uint32_t xcr0 = 0;
    if (first.ecx & OSXSAVE)
        __asm__ volatile("xgetbv" : "=a"(xcr0) : "c"(0) : "edx");
    return (CpuBits){
        {first.ecx, seventh.ebx, seventh.ecx, seventh.eax >= 1 ? read_leaf(7, 1).eax : 0, xcr0}};
}

static const char *host_name(FeatureSet set)
{
    unsigned vendor = read_leaf(0, 0).ebx;
    unsigned signature = read_leaf(1, 0).eax;
    unsigned family = (signature >> 8 & 0xF) + (signature >> 20 & 0xFF);
    unsigned model = (signature >> 4 & 0xF) | (signature >> 12 & 0xF0);
    for (int i = 0; i < COUNT(models); i++)
        if (models[i].vendor == vendor && models[i].family == family &&
            (!*models[i].models ||
             memchr(models[i].models, (int)model, strlen(models[i].models))) &&
            !(models[i].needs & ~set))
            return models[i].cpu;
    int level = 3; /* the table of CPUs begins with the four levels */
    while (level > 0 && cpus[level].features & ~set)
        level--;
    return cpus[level].name;
}

#endif

const Architecture x86_architecture = {
    .name = "x86_64",
    .features = features,
    .feature_count = COUNT(features),
    .cpus = cpus,
    .cpu_count = COUNT(cpus),
    .vector_units = {{AVX512F, 64, 32}, {AVX, 32, 16}, {0, 16, 16}},
#ifdef __x86_64__
    .host_bits = host_bits,
    .host_name = host_name,
#endif
};
