/* Checks a GPU's kernel on the host, through the library that `build` made for that. */
#pragma once

#include "measure/check.h"
#include "measure/session.h"

/* Gives a built record an `error`, or a result whose kind is "emulated" if `timed`, else "checked". What this returns is not the
 * candidate's fault. */
Error emulate_record(Session *session, Arena *arena, const Task *task, json_t *record, bool timed);

/* The same for the library at `path`. `seconds` is the emulator's time for one call. */
Error emulate_library(Session *session, const Task *task, const char *path, Verdict *verdict,
                      double *seconds);
