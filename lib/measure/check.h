/* Checking a library without timing it. */
#pragma once

#include "record/record.h"
#include "task/task.h"

typedef struct {
    bool passed;
    FaultKind kind; /* and the message, if it did not pass */
    Error fault;
    const char *checked; /* "all", "sample" or "partial" */
} Verdict;

/* Fails, naming what is missing, unless code for `target` runs here or under qemu. */
Error can_check_library(const Target *target);

/* Runs the kernel `name` (as in NAME_create) of a shared library in a contained child, and compares
 * its outputs with the reference, on plain and on hard data. `record` has its schedule. An error is
 * not the kernel's fault, and `weakness` is a warning. */
Error check_library(const Task *task, const json_t *record, const char *path, const char *name,
                    Verdict *verdict, Error *weakness);
