/* Reading a task without the cache of task_from_record. */
#pragma once

#include "task/task.h"

/* `json` is a record's `task` field. */
Error task_from_json(Arena *arena, json_t *json, Task *task);
