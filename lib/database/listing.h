/* Writing a query's records to stdout, at most `top` for each task. */
#pragma once

#include "database/query.h"

/* Each task's best first. If the query has databases, candidates with no time come before them, as
 * they arrive and once each; otherwise those are left out. With `keep_order`, every record is
 * written as it arrives. */
Error list_records(Query *query, int64_t top, bool keep_order);
