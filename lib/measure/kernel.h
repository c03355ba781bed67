/* A kernel loaded into a child, and called through its exported interface. The functions that
 * return false have said why in the child's report. */
#pragma once

#include "measure/child.h"

typedef struct {
    Child *child;
    int runner; /* its place in the report */
    void *library, *create, *run, *destroy;
    void *device_error; /* NULL unless it launches on a GPU, and so takes its tensors there */
    void *constants;    /* NULL unless it is a candidate for a CPU */
    void *plan;
    bool in_place; /* an output that may lie over an input is passed for that too */
} LoadedKernel;

TensorSet overwritten_inputs(const Workload *workload);
bool kernel_load(Child *child, int runner, const char *path, const char *name,
                 LoadedKernel *kernel);

/* Has the emulator play a GPU kernel that was compiled for the host. It ends the child at whatever
 * a GPU would fault on, or give an answer to that depends on luck. */
bool kernel_emulate(const LoadedKernel *kernel);

/* Replaces any earlier plan. Afterwards the constants that it was given cannot be read. */
bool kernel_create(LoadedKernel *kernel, Placement placement);
void kernel_destroy(LoadedKernel *kernel);

/* One call, after which the outputs, and the margins round them, are in the bench's buffers. */
bool kernel_call_once(const LoadedKernel *kernel, int scene, Placement placement, double *seconds);

/* Makes `calls` calls back to back, and gives the time of one. */
bool kernel_call(const LoadedKernel *kernel, int scene, Placement placement, int64_t calls,
                 double *seconds);

/* verify.c: calls the kernel once in each placement and compares its outputs, leaving it with a
 * plan, ready to be timed. One slower than `too_slow` seconds gets only the calls that show every
 * element right and written. Unless `thorough`, large constants are packed from one placement only.
 * `seconds` is the time of its quickest call. */
bool verify_kernel(LoadedKernel *kernel, bool thorough, double too_slow, double *seconds);

typedef struct {
    const char *path;
    const char *name; /* as in NAME_create */
    bool emulated;    /* a GPU's kernel that was compiled for the host */
} Library;

/* Verifies it thoroughly in a new child. The report's one sample is the time of a call. */
Error check_on_bench(const Bench *bench, Library library, Report *report);
