/* Names that a workload may use, but C or Python has taken. */
#pragma once

#include "base/arena.h"

bool is_python_keyword(const char *name);

/* The kernel's name, with `_kernel` added if it could not be imported or would hide a module. */
const char *python_module_name(Arena *arena, const char *name);

/* What of the system's a kernel of this name would clash with in a C program, or NULL. */
const char *clash_in_c(Arena *arena, const char *name);
