/* From kiln's steps to Ansor's. */
#pragma once

#include "task/task.h"

/* Appends Ansor's steps to the array `expressed`, and sets its layout option. Fails, naming the
 * step, if Ansor has no way to say one. */
Error express_in_ansor(Arena *arena, const Task *task, const Strings *steps, json_t *expressed,
                       int *layout);
