/* Writing records as whole lines, to stdout (record_write) or to the end of a database. */
#pragma once

#include "record/record.h"

typedef struct {
    const char *path;
    int descriptor;
} Database;

/* Creates the file if need be. */
Error database_open(const char *path, Database *database);

/* Safe beside other writers, and after one that was killed in the middle of a line. */
Error database_append(const Database *database, const json_t *record);

Error database_close(const Database *database);
