/* The work of `kiln import`: TVM's logs as records, translated where a workload is given. */
#pragma once

#include "tvm/log.h"
#include "tvm/map.h"

typedef struct {
    Logs logs;
    Mapping given;   /* on the command line; with a map, the defaults for its lines */
    const char *map; /* a path, or NULL */
    bool list_keys, only_translated;
} Importing;

Error import_logs(Arena *arena, const Command *command, Importing *options);
