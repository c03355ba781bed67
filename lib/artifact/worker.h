/* Compiles in a child process, which LLVM may end or stall at the cost of one candidate. The child
 * lives across candidates, is replaced when it is lost, and dies with its parent. */
#pragma once

#include "codegen/compile.h"
#include "record/record.h"

#include <sys/types.h>

/* Far above what `build` allows by default: a winner is worth waiting for on a busy machine. */
enum { PATIENT_BUILD_SECONDS = 600 };

/* Ready for use when zeroed. */
typedef struct {
    pid_t process;
    int socket;
    int log;              /* what the child wrote on stderr */
    int64_t memory_kills; /* host_memory_kills, when it started */
} Worker;

typedef struct {
    Error fault; /* the candidate's own, of this kind */
    FaultKind kind;
    Code object; /* if there is no fault */
} Compiled;

/* Lowers and compiles the record's steps for its task, with symbols that start with `name`. A
 * lack of memory is an error, and no fault. */
Error worker_compile(Worker *worker, Arena *arena, const json_t *record, const char *name,
                     CodeForm form, double seconds, Compiled *compiled);

void worker_stop(Worker *worker);
