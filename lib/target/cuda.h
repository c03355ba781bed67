/* NVIDIA GPUs as targets: `arch` is "cuda", `cpu` is a generation such as "sm_90", `threads` counts
 * the host's threads, `registers` are a thread's 32-bit ones, and `gpu` holds the other limits. */
#pragma once

#include "target/target.h"

/* Whether `name` is "cuda" or begins with "cuda:". */
bool cuda_names_target(const char *name);
/* "cuda:sm_90", or "cuda" for the card present. */
Error cuda_target_from_name(Arena *arena, const char *name, Target *target);
/* A typical card of a generation such as "sm_90". */
Error cuda_describe_generation(Arena *arena, const char *generation, Target *target);

/* Fails, saying why, unless this machine has a card that runs code for `target`. */
Error cuda_runs_here(const Target *target);

/* Replaces the limits that `json`, a record's `target.gpu` or NULL, gives. */
Error cuda_read_limits(const json_t *json, GpuLimits *limits);
json_t *cuda_limits_to_json(const GpuLimits *limits);

/* How many blocks one multiprocessor holds at once; 0 if not even one. `registers` are a thread's.
 */
double cuda_resident_blocks(const GpuLimits *limits, double threads, double registers,
                            double shared_bytes);

/* 90 for sm_90. */
int cuda_capability(const Target *target);
