/* Which workload each of a log's keys stands for. That can depend on what other keys there are, so
 * all the tasks are found before any is mapped. */
#pragma once

#include "tvm/map.h"

/* The records that TVM would let compete: one key, on one kind of target. */
typedef struct {
    json_t *key;
    const char *text; /* the key, as a map takes it */
    const char *kind; /* of the target */
    int64_t records;
    MappedTask mapped;
    const char *cause, *detail; /* why there is no task */
} LoggedTask;

/* Ready for use once it has an arena and its mappings, whose patterns it owns. */
typedef struct {
    Arena *arena;
    Mappings mappings;
    LIST(LoggedTask) tasks;
    json_t *numbers;   /* of those tasks, by id */
    MappedTask *fixed; /* by mapping, for those that do not depend on the key */
    const char *doubt; /* set if the only key's numbers are not the workload's */
} LoggedTasks;

/* Makes the tasks that do not depend on a key, so that a mistake shows before any log is read. */
Error prepare_mappings(LoggedTasks *all);

/* Adds the record's task if it is new. */
LoggedTask *find_logged_task(LoggedTasks *all, const json_t *record);

void map_logged_tasks(LoggedTasks *all);
void free_logged_tasks(LoggedTasks *all);
