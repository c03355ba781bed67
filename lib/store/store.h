/* The content-addressed cache of artifacts, reference outputs and named inputs: $KILN_STORE, else
 * `kiln` in the XDG cache. It is bounded in size, and deleting it loses nothing. */
#pragma once

#include "base/arena.h"
#include "base/hash.h"

/* Where the entry with this id and suffix (".so") is or would be. Creates the store. */
Error store_path(Arena *arena, Id id, const char *suffix, const char **path);

/* Whether the entry is there. Finding it counts as a use, which keeps it from eviction. */
bool store_has(const char *path);

/* A fresh name beside the entries, to be written and then given to store_commit. */
Error store_temporary(Arena *arena, const char **temporary);

/* Renames a finished file into place, and if the store is full evicts what is longest unused. */
Error store_commit(const char *temporary, const char *path);

/* Both of those, for an entry that is in memory. */
Error store_write(Arena *arena, const char *path, const void *bytes, size_t length);
