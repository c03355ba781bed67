/* A record is a JSON object, which grows as it moves down the pipe. */
#pragma once

#include "base/arena.h"
#include "base/hash.h"
#include "base/json.h"

/* The newest `v` that this kiln understands. */
enum { RECORD_VERSION = 1 };

/* In the order of the pipe. `mutate` counts as PIPE_SAMPLE. */
typedef enum { PIPE_SAMPLE, PIPE_POSTPROC, PIPE_BUILD, PIPE_RUN } PipeStage;

typedef enum {
    FAULT_REJECTED,
    FAULT_INVALID_SCHEDULE,
    FAULT_COMPILE,
    FAULT_COMPILE_DEVICE,
    FAULT_RUNTIME,
    FAULT_WRONG_ANSWER,
    FAULT_BUILD_TIMEOUT,
    FAULT_RUN_TIMEOUT,
    FAULT_UNKNOWN,
} FaultKind;

/* Readies a record for `stage`. Returns false, changing nothing, if it failed at an earlier stage
 * and is only to be passed on. Otherwise drops what this stage and later ones wrote. */
bool record_begin(json_t *record, PipeStage stage);

/* Sets `error`, and drops `result`. */
void record_fail(json_t *record, PipeStage stage, FaultKind kind, const char *message);

/* Whether the record has `error`. */
bool record_failed(const json_t *record);

/* record[field][key], where `field` may be a path such as "task.target". NULL or 0 if it is
 * missing, or of another type. */
json_t *record_value(const json_t *record, const char *field, const char *key);
const char *record_text(const json_t *record, const char *field, const char *key);
double record_number(const json_t *record, const char *field, const char *key);
bool record_says(const json_t *record, const char *field, const char *key, const char *text);

/* The times that a record's may be compared with. It is `result.kind`, but `measured` is divided by
 * the state of the caches, into "warm", "cold-constants", "cold" and "in-network". NULL if there is
 * none. */
const char *record_kind(const json_t *record);

/* Those kinds are numbered from 0, the one to rank by first. Those from a later kiln follow. */
enum { KIND_UNKNOWN = 7, KIND_UNTIMED };
int kind_number(const char *name);
bool is_result_kind(const char *name); /* or "measured" */

/* Fails unless the value of --kind is one of them, or NULL. */
Error check_kind_option(const char *name);

/* Whether it has no `error`, and a `result` of a kind that has a time. */
bool record_has_result(const json_t *record);

/* False if it has a result, or an imported failure, of another kind. NULL stands for any kind. */
bool record_suits_kind(const json_t *record, const char *kind);

/* An ISO 8601 time as seconds since 1970, or `otherwise`. */
double parse_time(const char *text, double otherwise);

/* `schedule.steps`. Fails if the record has no schedule, or its steps are not strings. */
Error record_steps(Arena *arena, const json_t *record, Strings *steps);

/* Whether one of `schedule.steps` is `winograd`. */
bool record_uses_winograd(const json_t *record);

/* Sets `schedule.steps` and `schedule.id`, keeping the schedule's other fields. */
void record_set_steps(json_t *record, const Strings *steps);
Id steps_id(const Strings *steps);

/* Writes one whole line of ASCII to stdout. A closed pipe gives an error with no message. */
Error record_write(const json_t *record);
