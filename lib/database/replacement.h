/* Replacing a database with a rewritten one, while others may be appending to it.
 *
 * The new file is written beside the old one and renamed over it, so a crash or a full disk leaves
 * the old one whole. `kiln append` waits for the lock and then finds the new file. Writers that
 * take no lock (`>>`) are seen by their having the file open, and what they add is carried over. */
#pragma once

#include "base/draft.h"
#include "record/lines.h"

typedef struct {
    const char *path; /* as the user gave it */
    const char *real_path;
    int old; /* a descriptor */
    Draft fresh;
    int64_t size; /* how much of the old file the caller is to rewrite */
    Encoding encoding;
    bool unwatched; /* the system will not say who has the file open */
} Replacement;

/* Opens for reading, with any further `flags`, the file that is at `path` once its lock is had.
 * Closing it gives the lock up. Returns -1 with errno set if it cannot be opened. */
int database_lock(const char *path, int flags);

/* Locks the database. Even if it fails, end with replacement_close. */
Error replacement_open(Arena *arena, const char *path, Replacement *replacement);

/* Adds a line, in the old file's encoding. In UTF-16 it must be ASCII. */
Error replacement_add(const Replacement *replacement, const char *text, size_t length);

Error replacement_commit(Arena *arena, Replacement *replacement);
void replacement_close(Replacement *replacement);
