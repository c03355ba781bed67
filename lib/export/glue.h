/* Code that `export` adds round finished kernels. It leaves their objects as `run` timed them. */
#pragma once

#include "artifact/link.h"
#include "export/fleet.h"

/* Whether the members are compiled under prefixes of their own, and called through the glue. */
bool needs_forwarding(const Fleet *fleet);

/* The prefix of a member's symbols. */
const char *member_name(Arena *arena, const Fleet *fleet, int member);

/* The object that chooses among several members, and if `replace_openmp`, stands in for libgomp.
 * `symbols` says what to do with the symbols once it is merged with the members' objects. */
Error compile_glue(Arena *arena, const Fleet *fleet, bool replace_openmp, Code *object,
                   Symbols *symbols);
