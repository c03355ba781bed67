/* NVIDIA GPUs as targets: `arch` is "cuda", `cpu` is a generation such as "sm_90", `threads` counts
 * the host's threads, `registers` are a thread's 32-bit ones, and `gpu` holds the other limits. */
#pragma once

#include "target/target.h"

/* This machine's card: the newest generation whose code it runs, with its own limits. */
Error cuda_describe_present(Arena *arena, Target *target);
/* A typical card of a generation such as "sm_90". */
Error cuda_describe_generation(Arena *arena, const char *generation, Target *target);

/* Fails, saying why, unless this machine has a card that runs code for `target`. */
Error cuda_runs_here(const Target *target);

/* What the code that launches or emulates a kernel is compiled for: one thread of any CPU that has
 * this machine's architecture. */
Error cuda_host_target(Arena *arena, Target *target);

/* Replaces the limits that `json`, a record's `target.gpu` or NULL, gives. */
Error cuda_read_limits(Arena *arena, const json_t *json, GpuLimits *limits);
json_t *cuda_limits_to_json(const GpuLimits *limits);

/* How many blocks one multiprocessor holds at once; 0 if not even one. `registers` are a thread's.
 */
double cuda_resident_blocks(const GpuLimits *limits, double threads, double registers,
                            double shared_bytes);
