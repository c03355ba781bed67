/* Programs as sources of schedules. One is given a task's record on stdin, and prints a schedule or
 * nothing. */
#pragma once

#include "record/record.h"
#include "task/task.h"

/* Whether the file is a script or a binary, and not records. Its mode alone does not tell, since
 * some file systems mark every file executable. */
bool is_program(const char *path);

/* `question` is a record with only a task, which is `task`. Sets `answer` to a new record with the
 * schedule, which has been found legal, or to NULL. */
Error ask_program(Arena *arena, const char *const *arguments, const json_t *question,
                  const Task *task, json_t **answer);
