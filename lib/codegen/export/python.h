/* The Python module of an exported kernel. */
#pragma once

#include "workload/workload.h"

const char *export_python(Arena *arena, const Workload *workload, const char *name);
