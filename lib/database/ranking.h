/* Each task's records, best first. docs/records.md gives the rules. */
#pragma once

#include "database/standings.h"
#include "record/stream.h"

typedef struct {
    const char *id;
    LIST(Standing *) standings;
    double last_at;
    int ranked; /* how many, or -1 until they are put in order */
} RankedTask;

/* Ready for use when zeroed. */
typedef struct {
    Arena arena;
    Spool spool;
    int64_t added;
    LIST(RankedTask) tasks; /* in the order of their first records */
    json_t *task_numbers;   /* by id */
} Ranking;

void ranking_free(Ranking *ranking);
#define SCOPED_RANKING(name) __attribute__((cleanup(ranking_free))) Ranking name = {0}

/* Give it failed records too: one withdraws its schedule's earlier times. A record with neither
 * `result` nor `error` only makes its task known. Fails for a record that ranking_check refuses. */
Error ranking_add(Ranking *ranking, const json_t *record);

/* Why the record cannot be ranked (no task.id, a result with no time): a reason for skip_record. */
Error ranking_check(const json_t *record);

/* The fast way for a visitor of read_records: set `stream->only` to ranking_fields, and call this
 * in place of ranking_add. The whole record is fetched again if it is asked for. */
extern const char *const ranking_fields[];
Error ranking_add_visited(Ranking *ranking, const json_t *record, const Stream *stream);

/* For a list that has more fields than ranking_fields. */
#define RANKING_FIELDS                                                                             \
    "v", "task.id", "task.name", "schedule.id", "artifact.id", "error.kind", "error.tvm.error_no", \
        "result.kind", "result.cold", "result.cold_constants", "result.seconds", "result.race",    \
        "result.at", "result.in_network"

/* As ranking_add_visited, with `id` in place of the record's task.id. Candidates without a time, if
 * admitted, are a last kind of their own, ranked in their order. */
Error ranking_add_under(Ranking *ranking, const char *id, bool admit_untimed, const json_t *record,
                        const Stream *stream);

/* The task's number, or -1 if the id is unknown or NULL. */
int ranking_find(const Ranking *ranking, const char *id);

/* How many of the task's records are ranked: 0 if none has a time that stands. */
int ranking_count(Ranking *ranking, int task);

/* What all of the task's records say: the ranked ones by place, and then the rest. */
Standing *const *ranking_standings(Ranking *ranking, int task, int *count);

/* Place 0 is the best. The caller owns the record, and ends with json_decref. */
Error ranking_record(Ranking *ranking, int task, int place, json_t **record);

/* Writes the best `most` to stdout, without parsing them. */
Error ranking_write(Ranking *ranking, int task, int64_t most);
