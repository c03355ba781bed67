/* The user's word on which workload a key stands for: from the command line, or a line of a map. */
#pragma once

#include "schedule/template.h"
#include "task/flags.h"

/* A mapping, carried out for one key. */
typedef struct {
    json_t *json; /* a record's `task`; the caller owns it */
    const Task *task;
    Template *template; /* or NULL */
} MappedTask;

typedef struct {
    const char *origin;              /* the map's file and line; NULL for the command line */
    json_t *pattern;                 /* of the keys that it is for; NULL for any */
    const char *workload, *template; /* paths; there may be no template */
    TaskFlags flags;                 /* a define's value may be $N, the key's Nth whole number */
    TaskChoices choices;
    MappedTask fixed; /* made once, if it does not depend on the key */
} Mapping;

typedef LIST(Mapping) Mappings;

/* One for each line of the map, or else `given` if that has a workload. What a line does not say is
 * as in `given`. Makes the fixed tasks, so that a mistake shows before any log is read. */
Error find_mappings(Arena *arena, const char *map, const Mapping *given, Mappings *mappings);

/* Whether its task depends on the key. */
bool mapping_uses_key(const Mapping *mapping);

Error mapping_make_task(Arena *arena, const Mapping *mapping, const json_t *key,
                        MappedTask *mapped);
