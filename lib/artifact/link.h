/* An object to a library, by the binutils for its architecture. */
#pragma once

#include "codegen/compile.h"

enum { LARGEST_OBJECT = 1 << 30 };

/* A library that is to be delivered has a `soname`; without one it is only fit for dlopen. */
Error link_shared(Arena *arena, Code object, const char *soname, const char *path);

/* Also writes `object_path`, after which the archive names its member. */
Error link_static(Arena *arena, Code object, const char *object_path, const char *path);

/* Joins the objects at `paths` into one at `path`, in which hidden symbols are local. *object is
 * one of them, and becomes the result. */
Error link_merged(Arena *arena, const Strings *paths, const char *path, Code *object);

/* Whether the object calls libgomp. */
bool needs_openmp(Code object);
