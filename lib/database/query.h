/* Reading those records of a stream that are selected, by task, workload, target and kind of
 * result, and that some databases have not seen. */
#pragma once

#include "database/ranking.h"
#include "database/seen.h"
#include "target/target.h"

/* Those that tell targets apart, for `Stream.only`. */
#define TARGET_FIELDS                                                                              \
    "task.target.arch", "task.target.cpu", "task.target.features", "task.target.threads"

/* What the user asked for. A record must match one entry of each list that has any. */
typedef struct {
    Strings tasks, workloads, targets;
    Strings task_ids, family_ids; /* their starts; unlike those above, never names */
    int64_t threads;              /* 0 for any */
    const char *kind;
    /* Set by selection_prepare. */
    Strings families;      /* of the workloads that were given as files */
    LIST(Target) machines; /* the targets whose names kiln knows */
} Selection;

Error selection_prepare(Arena *arena, Selection *selection);

/* The fields that selection_has and a ranking need, for `Stream.only`. */
const char *const *selection_fields(const Selection *selection);

bool selection_has(const Selection *selection, const json_t *record);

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
