/* Checking a library without timing it. */
#pragma once

#include "record/record.h"
#include "task/task.h"

typedef struct {
    bool passed;
    FaultKind kind; /* and the message, if it did not pass */
    Error fault;
    const char *checked; /* "all", "sample" or "partial" */
    bool hurried;        /* check_library left something out, to keep to its time */
} Verdict;

/* Fails, naming what is missing, unless code for `target` runs here or under qemu. */
Error can_check_library(const Target *target);

/* Runs the kernel `name` (as in NAME_create) of a shared library in a contained child, and compares
 * its outputs with the reference, on plain and on hard data. `record` has its schedule. Unless
 * `seconds` is 0, the references and calls take about that long at most. An error is not the
 * kernel's fault, and `weakness` is a warning. */
Error check_library(const Task *task, const json_t *record, const char *path, const char *name,
                    double seconds, Verdict *verdict, Error *weakness);

/* qemu.c: a kernel for a CPU of another architecture is run by that architecture's `kiln-run` under
 * qemu-user. `make runner` leaves it in a folder beside the commands; $KILN_RUNNER names another.
 */
bool qemu_is_needed(const Target *target);

/* Gives a built record its `result` or `error`, and passes on a warning about the test data.
 * `timeout` is that of a call, or 0. An error is not the candidate's fault. */
Error qemu_run_record(Arena *arena, const Target *target, json_t *record, bool check_only,
                      bool hard_data, double timeout, Error *weakness);
