/* Adding records to the end of a database, under its lock. */
#pragma once

#include "record/record.h"

/* A regular file is opened anew for each record, since a compaction may have replaced it. */
typedef struct {
    const char *path;
    int descriptor; /* of a device or a pipe, else -1 */
} Database;

/* Creates the file if need be. */
Error database_open(const char *path, Database *database);

/* Safe beside other writers, and after one that was killed in the middle of a line. */
Error database_append(const Database *database, const json_t *record);

Error database_close(const Database *database);

/* Opens for reading, with any further `flags`, the file that is at `path` once its lock is had.
 * Closing it gives the lock up. Returns -1 with errno set if it cannot be opened. */
int database_lock(const char *path, int flags);
