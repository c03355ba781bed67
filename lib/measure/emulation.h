/* Checks a GPU's kernel on the host, through the library that `build` made for that. */
#pragma once

#include "measure/session.h"

/* Gives a built record an `error`, or a result, which has the emulator's time if `timed`. The
 * caller marks that with set_emulated. What this returns is not the candidate's fault. */
Error emulate_record(Session *session, Arena *arena, const Task *task, json_t *record, bool timed);
