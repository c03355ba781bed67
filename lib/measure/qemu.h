/* Kernels for a CPU of another architecture, run by that architecture's `kiln-run` under qemu-user.
 * `make runner` leaves it in a folder beside the commands; $KILN_RUNNER names another. */
#pragma once

#include "measure/check.h"

/* Whether `target` is a CPU of another architecture than this machine's. */
bool qemu_is_needed(const Target *target);

/* Fails, naming what is missing, unless qemu and a runner for `target` are at hand. */
Error qemu_is_ready(const Target *target);

typedef enum { QEMU_TIME, QEMU_CHECK, QEMU_CHECK_HARD } QemuJob;

/* Gives a built record its `result` or `error`, and passes on a warning about the test data.
 * `timeout` is that of a call, or 0. An error is not the candidate's fault. */
Error qemu_run_record(Arena *arena, const Target *target, json_t *record, QemuJob job,
                      double timeout, Error *weakness);

/* check_library, under qemu. */
Error qemu_check_library(Arena *arena, const Task *task, const json_t *model, const char *path,
                         const char *name, Verdict *verdict, Error *weakness);
