/* A lowered program to machine code. LLVM ends the process on some errors, so a tool that must
 * outlive a bad candidate compiles through artifact/worker.h. */
#pragma once

#include "runtime/network.h"
#include "task/task.h"

struct Program;

/* For a GPU, the two forms that are text are the device's, and an object launches them. */
typedef enum {
    CODE_LLVM,
    CODE_ASSEMBLY,
    CODE_OBJECT,         /* with the whole interface. All that follow are objects too. */
    CODE_WITHOUT_OPENMP, /* the same, but `run` keeps to the calling thread */
    CODE_CANDIDATE,      /* only `create`, `run` and `destroy`, for a process that will not fork */
    CODE_EMULATION,      /* a candidate that plays a GPU's threads on this machine */
    CODE_BARE,           /* only NAME_kernel, a CompiledKernel of runtime/kernel.h */
} CodeForm;

typedef struct {
    const char *bytes; /* a NUL follows them, so the two forms that are text are strings */
    size_t length;
} Code;

/* Symbols start with `name`, as in NAME_run. The same arguments always give the same bytes. */
Error compile_program(Arena *arena, const Task *task, const struct Program *program,
                      const char *name, CodeForm form, Code *code);

/* An object whose functions choose among kernels of the task's workload that were compiled under
 * these prefixes, and call the first that the CPU runs. It marks those kernels' symbols hidden. */
Error compile_forwarders(Arena *arena, const Task *task, const char *name, const Strings *prefixes,
                         Code *object);

typedef struct {
    Strings kernels; /* the prefixes of their symbols, as they were compiled with CODE_BARE */
    LIST(int64_t) program;
    CompiledNetwork facts;           /* but for its pointers */
    int64_t arena_bytes, room_bytes; /* the latter follow, for the rows of the state */
    int workers;
} NetworkCode;

/* The object that calls a network's kernels, and marks their symbols hidden. The task's workload
 * has only the network's sizes and tensors, of which the first is a constant: the weights file's
 * path. */
Error compile_network(Arena *arena, const Task *task, const NetworkCode *network, CodeForm form,
                      Code *object);
