/* Writing records as whole lines, to stdout (record_write) or to the end of a database. */
#pragma once

#include "record/format.h"
#include "record/lines.h"
#include "record/record.h"

/* As record_write, for a record that is still the valid JSON text that it was read as. */
Error record_write_text(const char *text, size_t text_length);

/* Any bytes pass as ENCODING_UTF8; the others take only ASCII. Returns 0 or an errno. */
int write_encoded(int descriptor, Encoding encoding, const char *ascii, size_t length);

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

bool is_file_at(int descriptor, const char *path);
