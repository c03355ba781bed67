/* Measuring a stream of records, which may be of many tasks. Each record must have been through
 * record_begin. An error is not the candidate's fault, and leaves its record unmarked. */
#pragma once

#include "database/ranking.h"
#include "measure/timing.h"

enum { MAX_BENCHES = 8 };

/* Ready for use when zeroed, but for the settings. */
typedef struct {
    double timeout;        /* of one call; 0 follows the size of the task */
    Ranking baseline;      /* earlier records, whose best fix the scale of their tasks */
    bool foreign_baseline; /* its times may be another machine's */
    Effort effort;
    Method method;

    Arena arena;
    LIST(struct History *) histories;
    Bench benches[MAX_BENCHES]; /* the latest used first */
    int bench_count;
    Id refused_task; /* the last whose bench could not be prepared, and why */
    Error refusal;
    Error weakness; /* of the test data last drawn, until the caller has told the user */
    /* The one task that session_passing_task holds. */
    Arena passing_arena;
    json_t *passing_json;
    Task passing;
} Session;

/* As task_from_record, but the task and its bench last only until another is asked for, so that a
 * stream of many tasks takes no more memory than one. */
Error session_passing_task(Session *session, const json_t *record, const Task **task);

/* Both add to the baseline: the records of a file, or one record. */
Error session_read_baseline(Session *session, const Command *command, const char *path);
Error session_add_baseline(Session *session, const json_t *record);

/* Valid until the next call. */
Error session_bench(Session *session, const Task *task, DataSet data, const Bench **bench);

/* Both give a built record its `result` or `error`. The first emulates a GPU's kernel if
 * `emulated`, and if `timed` gives the time of one call, as that is all that an emulator's time is
 * worth. */
Error session_check(Session *session, Arena *arena, const Task *task, json_t *record, DataSet data,
                    bool emulated, bool timed);
Error session_time(Session *session, Arena *arena, const Task *task, json_t *record);

void session_free(Session *session);

/* baseline.c: a fast measured kernel of the task whose artifact is at hand, and whose time owes
 * least to luck. It is zeroed if there is none. */
Control baseline_control(Arena *arena, Ranking *baseline, int task);
