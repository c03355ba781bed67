/* From the flags that describe a task, and from workload files, to task records. */
#pragma once

#include "task/task.h"

/* As the user typed them. */
typedef struct {
    Strings defines, inputs, sizes, keys; /* -D, --input, --at, --key */
    const char *target;
    int64_t threads; /* -1 keeps the target's own */
} TaskFlags;

/* NAME=TEXT, from --input or --at. */
typedef struct {
    const char *name, *text;
    SizeValues values; /* of a size */
} NamedChoice;

typedef struct {
    LIST(Param) defines;
    LIST(NamedChoice) inputs, sizes;
    const char *name; /* NULL keeps the workload's own */
    Target target;
    bool for_host; /* then the tensors must fit in this machine's memory */
    double weight;
    bool exact;
} TaskChoices;

/* The rows of a table of options, but for -D. */
// clang-format off
#define TASK_OPTIONS(flags, choices) \
    {"target", .text = &(flags).target, .value = "T", \
     .help = "host (default), or a CPU such as x86-64-v3 or znver4"}, \
    {"threads", .integer = &(flags).threads, .value = "N", \
     .help = "threads for the kernel (default: all that this process may use)"}, \
    {"key", .texts = &(flags).keys, .value = "K", \
     .help = "add a key to the target, for templates to ask for"}, \
    {"input", .texts = &(flags).inputs, .value = "NAME=FILE.npy", \
     .help = "test data for an input or constant"}, \
    {"at", .texts = &(flags).sizes, .value = "SIZE=A,B", \
     .help = "values of a size to tune for (default: its bound)"}, \
    {"name", .text = &(choices).name, .value = "NAME", .help = "the exported kernel's name"}, \
    {"weight", .number = &(choices).weight, .value = "W", \
     .help = "how much the task counts among others (default 1)"}, \
    {"exact", .flag = &(choices).exact, .help = "forbid algorithms that assume finite data"}
// clang-format on

/* Reads NAME=TEXT. `flag` and `form` are for the error. */
Error split_pair(Arena *arena, const char *flag, const char *form, const char *text,
                 NamedChoice *pair);

/* Adds the flags to `choices`, for the workloads at `paths`. An error is one of usage. */
Error choose_task(Arena *arena, const TaskFlags *flags, const Strings *paths, TaskChoices *choices);

/* Appends a record for each file to the array `records`. A define, input or size goes to each
 * workload that has its name, and at least one must. */
Error make_task_records(Arena *arena, const Strings *paths, const TaskChoices *choices,
                        json_t *records);
