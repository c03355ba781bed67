/* Keeps the text of many records in little memory, to be fetched again later. */
#pragma once

#include "base/json.h"

#include <stdio.h>

/* It is held open, so that it can still be read if a compaction replaces it meanwhile. */
typedef struct SpoolFile {
    const char *path;
    int descriptor; /* or -1 */
    const struct SpoolFile *previous;
} SpoolFile;

/* Ready for use when zeroed. */
typedef struct {
    Arena arena;
    FILE *overflow;        /* an unnamed file, for what came through a pipe */
    const SpoolFile *file; /* of the last text */
} Spool;

typedef struct {
    const SpoolFile *file; /* where it came from */
    const char *text;      /* if it is in memory */
    bool overflowed;       /* else whether `offset` is in the overflow, and not in its file */
    int64_t offset;
    size_t length;
    uint64_t checksum;
} Spooled;

/* `offset` is where the text stands in the file at `path`, or -1 if it cannot be read again. */
Error spool_put(Spool *spool, const char *text, size_t length, const char *path, int64_t offset,
                Spooled *spooled);

/* Each fetches the text again: as it is, with no NUL after it; parsed, for the caller to own; or to
 * write it to stdout. */
Error spool_text(Arena *arena, const Spool *spool, const Spooled *spooled, const char **text);
Error spool_record(const Spool *spool, const Spooled *spooled, json_t **record);
Error spool_write(const Spool *spool, const Spooled *spooled);

void spool_free(Spool *spool);
