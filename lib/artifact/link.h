/* An object to a library, by the binutils for its architecture. Paths name files that exist or are
 * to be written. */
#pragma once

#include "codegen/compile.h"

/* A shared library from `object`, whose bytes are also at `object_path`. One to be delivered has a
 * `soname`; without one it is only fit for dlopen. *fault is set if the object is to blame. */
Error link_shared(Arena *arena, Code object, const char *object_path, const char *soname,
                  const char *path, Error *fault);

Error link_static(Arena *arena, Code object, const char *object_path, const char *path);

/* One object from those at `paths`, of which `first` is one. All symbols but the `kept`
 * become local. */
Error link_merged(Arena *arena, Code first, const Strings *paths, const Strings *kept,
                  const char *path);

/* Whether the object calls libgomp. */
bool needs_openmp(Code object);
