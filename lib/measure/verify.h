/* Checking a kernel, in a child. */
#pragma once

#include "measure/kernel.h"

/* Calls the kernel once in each placement and compares its outputs, leaving it with a plan. One
 * slower than `too_slow` seconds gets only the calls that show every element right and written.
 * Unless `thorough`, large constants are packed from one placement only. `seconds` is the time of
 * its quickest call. */
bool verify_kernel(LoadedKernel *kernel, bool thorough, double too_slow, double *seconds);

typedef struct {
    const char *path;
    const char *name; /* as in NAME_create */
    bool emulated;    /* a GPU's kernel that was compiled for the host */
} Library;

/* Verifies it thoroughly in a new child. The report's one sample is the time of a call. */
Error check_on_bench(const Bench *bench, Library library, Report *report);
