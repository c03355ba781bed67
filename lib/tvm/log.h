/* Reading TVM's logs as records, whatever their format. */
#pragma once

#include "record/stream.h"

typedef struct {
    Stream stream; /* a file may also be the folder of a MetaSchedule database */
    /* Set by read_logs. */
    int64_t records;
    int64_t modules;  /* lines of MetaSchedule's workload files, which give no record */
    int64_t indented; /* Ansor's records behind a space, which makes them comments */
} Logs;

/* Like read_records. */
Error read_logs(const Command *command, Logs *logs, RecordVisitor *visit, void *context);
