/* A record as a line of Ansor's log, version 0.6. */
#pragma once

#include "record/record.h"

/* `key` replaces the workload key, unless it is NULL. The line has no newline. *timed says whether
 * it holds a time that TVM may use. */
Error ansor_line(Arena *arena, const json_t *record, const char *key, const char **line,
                 bool *timed);
