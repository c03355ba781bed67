/* Checking a kernel, in a child. */
#pragma once

#include "measure/kernel.h"

/* Calls the kernel once in each placement and compares its outputs, leaving it with a plan. One
 * slower than `too_slow` seconds gets only the calls that show every element right and written.
 * Unless `thorough`, large constants are packed from one placement only. `seconds` is the time of
 * its quickest call. */
bool verify_kernel(LoadedKernel *kernel, bool thorough, double too_slow, double *seconds);

/* check_library, for a bench that is already prepared. */
Error check_on_bench(const Bench *bench, const char *path, const char *name, Verdict *verdict);
