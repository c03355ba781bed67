/* Cutting a database down to each task's best records, in place. docs/databases.md says what is
 * kept. */
#pragma once

#include "database/selection.h"
#include "record/stream.h"

typedef struct {
    int64_t best, slower, failed; /* of the records that were ranked */
    int64_t others, damaged;      /* kept, because they could not be ranked or were not selected */
    bool unwatched;               /* a writer that takes no lock could not have been noticed */
} Compacted;

/* With `strict`, a damaged line is an error, and the file is left alone. */
Error compact_database(const Command *command, const char *path, const Selection *selection,
                       int64_t top, bool strict, Compacted *compacted);
