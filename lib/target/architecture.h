/* What target.c needs to know of an architecture. Adding one is a file and a row in its table. */
#pragma once

#include "target/target.h"

/* Bit i stands for the architecture's feature i. */
typedef uint32_t FeatureSet;

typedef struct {
    const char *name;
    FeatureSet implies;       /* directly */
    uint64_t bits[CPU_WORDS]; /* that report it */
} Feature;

typedef struct {
    const char *name;
    FeatureSet features;
    int cache_kilobytes[3];
} Cpu;

typedef struct {
    FeatureSet needs;
    int bytes, registers;
} VectorUnit;

typedef struct {
    const char *name;
    const Feature *features; /* sorted by name */
    int feature_count;
    FeatureSet baseline; /* what every target has, listed or not */
    const Cpu *cpus;     /* the first is what the architecture's name alone stands for */
    int cpu_count;
    VectorUnit vector_units[3]; /* widest first; the last needs nothing */
    /* What this machine's CPU reports, and its name. NULL if it has another architecture. */
    CpuBits (*host_bits)(void);
    const char *(*host_name)(FeatureSet features);
} Architecture;

extern const Architecture x86_architecture, aarch64_architecture;

/* Reads `json`, the value of the field `target.NAME`. If that is NULL, *count stays as it is. */
Error target_read_count(const json_t *json, const char *name, int lowest, int highest, int *count);
