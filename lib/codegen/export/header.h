/* The C header of an exported kernel. */
#pragma once

#include "record/task.h"

const char *export_header(Arena *arena, const Task *task, const char *name);
