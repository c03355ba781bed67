/* Keeps the text of many records in little memory, to be fetched again later. */
#pragma once

#include "base/arena.h"

#include <stdint.h>
#include <stdio.h>

/* It is held open, so that it can still be read if a compaction replaces it meanwhile. */
typedef struct ShelfFile {
    const char *path;
    int descriptor; /* or -1 */
    const struct ShelfFile *previous;
} ShelfFile;

/* Ready for use when zeroed. */
typedef struct {
    Arena arena;
    FILE *overflow;        /* an unnamed file, for what came through a pipe */
    const ShelfFile *file; /* of the last text */
} Shelf;

typedef struct {
    const ShelfFile *file; /* where it came from */
    const char *text;      /* if it is in memory */
    bool overflowed;       /* else whether `offset` is in the overflow, and not in its file */
    int64_t offset;
    size_t length;
    uint64_t checksum;
} Shelved;

/* `offset` is where the text stands in the file at `path`, or -1 if it cannot be read again. */
Error shelf_put(Shelf *shelf, const char *text, size_t length, const char *path, int64_t offset,
                Shelved *shelved);

/* The result has shelved->length bytes. */
Error shelf_get(Arena *arena, const Shelf *shelf, const Shelved *shelved, const char **text);

void shelf_free(Shelf *shelf);
