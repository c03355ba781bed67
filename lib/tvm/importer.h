/* Gives imported records their workloads. Which keys a workload is for can depend on what others
 * there are, so every record is first noted, then the keys are settled, and then each record is
 * translated. */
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

typedef struct {
    const char *cause;
    const char *example; /* or NULL */
    int64_t count;
} Untranslated;

/* Ready for use once it has an arena and its mappings. */
typedef struct {
    Arena *arena;
    Mappings mappings;
    LIST(LoggedTask) tasks;
    json_t *numbers;   /* of those tasks, by id */
    MappedTask *fixed; /* by mapping, for those that do not depend on the key */
    const char *doubt; /* set if the only key's numbers are not the workload's */
    int64_t translated;
    LIST(Untranslated) causes;
} Importer;

/* Makes the tasks that do not depend on a key, so that a mistake shows before any log is read. */
Error importer_prepare(Importer *importer);

void importer_note(Importer *importer, const json_t *record);

void importer_settle(Importer *importer);

/* Translates the record in place; or counts the cause, names it in the record and returns false.
 * `where` is its file and line. */
bool importer_translate(Importer *importer, Arena *arena, json_t *record, const char *where);

void importer_free(Importer *importer);
