/* Cutting a database down to each task's best records, in place. docs/databases.md says what is
 * kept. */
#pragma once

#include "database/selection.h"
#include "record/stream.h"

/* Rewrites each of the stream's files, and says on stderr what it kept. With `strict`, a damaged
 * line is an error, and its file is left alone. */
Error compact_databases(const Command *command, const Stream *stream, const Selection *selection,
                        int64_t top);
