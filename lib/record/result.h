/* What a record's `result` says. */
#pragma once

#include "record/record.h"

/* Kinds of result are numbered from 0, the most trusted first. Those from a later kiln follow. */
enum { KIND_UNKNOWN = 4, KIND_UNTIMED };
int kind_number(const char *name);
bool is_result_kind(const char *name);

/* Fails unless the value of --kind is one of them, or NULL. */
Error check_kind_option(const char *name);

/* Whether it has no `error`, and a `result` of a kind that has a time. */
bool record_has_result(const json_t *record);

/* False if it has a result, or an imported failure, of another kind. NULL stands for any kind. */
bool record_suits_kind(const json_t *record, const char *kind);

/* An ISO 8601 time as seconds since 1970, or `otherwise`. */
double parse_time(const char *text, double otherwise);
