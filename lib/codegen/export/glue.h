/* Code that `export` adds round finished kernels. It leaves their objects as `run` timed them. */
#pragma once

#include "codegen/export/fleet.h"
#include "codegen/link.h"

/* The prefix of a member's symbols: the fleet's own name if it has no other member. */
const char *member_name(Arena *arena, const Fleet *fleet, int member);

/* The object that chooses among several members, and if `replace_openmp`, stands in for libgomp.
 * `symbols` says what to do with the symbols once it is merged with the members' objects. */
Error compile_glue(Arena *arena, const Fleet *fleet, bool replace_openmp, Code *object,
                   Symbols *symbols);
