/* The work of `kiln import`: TVM's logs as records, translated where a workload is given. */
#pragma once

#include "record/stream.h"
#include "tvm/map.h"

typedef struct {
    Stream stream; /* a file may also be the folder of a MetaSchedule database */
    /* Set by read_logs. */
    int64_t records;
    int64_t modules;  /* lines of MetaSchedule's workload files, which give no record */
    int64_t indented; /* Ansor's records behind a space, which makes them comments */
} Logs;

/* Like read_records, for a log of any format. */
Error read_logs(const Command *command, Logs *logs, RecordVisitor *visit, void *context);

typedef struct {
    Logs logs;
    Mapping given;   /* on the command line; with a map, the defaults for its lines */
    const char *map; /* a path, or NULL */
    bool list_keys, only_translated;
} Importing;

Error import_logs(Arena *arena, const Command *command, Importing *options);
