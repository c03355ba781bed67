/* From one entry of a log to a record that has no workload yet. Each part of the entry is kept
 * under `tvm` in the field that it bears on: task, schedule, and result or error. So a stage that
 * replaces its field also drops what TVM said about it. */
#pragma once

#include "record/record.h"

/* Ansor's hardware parameters, in the order of the log. */
enum { HARDWARE_COUNT = 8 };
extern const char *const hardware_names[HARDWARE_COUNT];

/* TVM's error number for a kind of failure. */
int error_number(const char *kind);

/* Whether it is a line of a MetaSchedule database's workload file. */
bool is_module_entry(const json_t *entry);

/* `modules` has an id for each line of the workload file that goes with a MetaSchedule database.
 * The caller sets *record to NULL, and owns what it then is, even after an error. */
Error record_from_entry(Arena *arena, json_t *entry, const json_t *modules, json_t **record);

/* record[field].tvm, or NULL. */
json_t *logged_part(const json_t *record, const char *field);

/* That of its result or error: NULL once the record has been built or run here. */
const json_t *logged_outcome(const json_t *record);

/* Whether the record came from a log of this format: "ansor", "autotvm" or "metaschedule". */
bool has_format(const json_t *record, const char *format);

/* The kind of the target in a `task.tvm`, such as "llvm" or "cuda". */
const char *target_kind(Arena *arena, const json_t *logged);

/* Of Ansor's `task.tvm`. */
int64_t layout_option(const json_t *logged);

bool is_gpu_kind(const char *kind);
