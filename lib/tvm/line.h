/* A record as a line of Ansor's log, version 0.6. */
#pragma once

#include "record/record.h"

/* The line has no newline. *timed says whether it holds a time that TVM may use. */
Error ansor_line(Arena *arena, const json_t *record, const char **line, bool *timed);
