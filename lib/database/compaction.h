/* Cutting a database down to each task's best records, in place. docs/databases.md says what is
 * kept. */
#pragma once

#include "database/query.h"

/* Rewrites each of the query's files, and says on stderr what it kept. Records that are not
 * selected stay. With --strict, a damaged line is an error, and its file is left alone. */
Error compact_databases(const Query *query, int64_t top);
