/* Reading those records of a stream that are selected, and that some databases have not seen. */
#pragma once

#include "database/seen.h"
#include "database/selection.h"
#include "record/stream.h"

typedef struct {
    const Command *command;
    Stream stream;
    Selection selection; /* prepared */
    Strings unseen;      /* the databases; one that is missing is empty */
    bool recompute_ids;  /* of schedules, from the steps, which `stream.only` must then list */
    bool warns_of_none;  /* says so on stderr if there are records and none is selected */
    Seen seen;           /* while it is being read; the visitor may add to it */
} Query;

/* As read_records. Every record visited has passed ranking_check. */
Error query_read(Query *query, RecordVisitor *visit, void *context);
