/* The process in which kernels run. Whatever one does there costs only that process. */
#pragma once

#include "measure/bench.h"
#include "measure/check.h"
#include "measure/samples.h"

#include <stdatomic.h>

enum { MAX_RUNNERS = 64 };

typedef enum { STEP_LOAD, STEP_CREATE, STEP_RUN, STEP_DESTROY, STEP_OURS } CallStep;

/* What ended a child through no fault of its kernel's. */
typedef enum { SHORT_OF_NOTHING, SHORT_OF_MEMORY, SHORT_OF_THREADS } Shortage;

/* In seconds, or 0. Each has its own copy of the inputs, which is in no cache. */
typedef struct {
    double first, quickest;
} CheckingCalls;

/* What the child tells its parent, in memory that they share. */
typedef struct {
    /* Where it is, for the watchdog and for explaining its death. */
    atomic_long steps;
    _Atomic double time_limit;
    CallStep step;
    int runner, scene;
    Placement placement;
    const void *fault_address;
    bool finished;
    Shortage shortage;

    Verdict verdict;        /* if it did not pass, `runner` is to blame */
    Error trouble;          /* what went wrong that is no kernel's fault */
    CheckingCalls checking; /* of the kernel that was verified */
    Samples samples[MAX_RUNNERS];
} Report;

typedef struct {
    const Bench *bench;
    Report *report;
    Arena arena;
} Child;

typedef void ChildJob(Child *child, const void *context);

/* Runs `job` in a new child. If `timing`, that holds the machine's lock alone and binds its
 * threads. An error is no kernel's fault. */
Error contain(const Bench *bench, bool timing, ChildJob *job, const void *context, Report *report);

/* For a job. Each step must be over within its time limit. */
void child_step(Child *child, CallStep step, double time_limit);
/* These return false, for the job to pass on. */
bool child_blame(Child *child, FaultKind kind, Error fault);
bool child_lacks_memory(Child *child);
/* For what cannot be a kernel's fault: if `trouble` failed, reports it and returns false. */
bool child_try(Child *child, Error trouble);

/* For libgomp, before a kernel loads it. If `timing`, each thread is bound to a core. */
void set_threads(Arena *arena, int threads, bool timing);

/* Monotonic. */
double seconds_now(void);
