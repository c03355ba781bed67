/* The work of `kiln run`: takes each record of a stream to the checker, the timer, an emulator or a
 * race, and writes it back. */
#pragma once

#include "base/problems.h"
#include "measure/race.h"

/* Ready for use when zeroed, but for the settings, which are the command's options. */
typedef struct {
    const Command *command;
    Stream stream;
    Session session;
    bool race, dry, check_only, hard_data, serve, emulate;
    double race_time, deadline;
    int64_t seed;
    const char *baseline;

    Id fake_race; /* of the times that are fake or emulated, which need no real race */
    Id warned;    /* the last task whose test data was weak */
    LIST(Entrant) entrants;
    Problems problems;
} Run;

Error run_records(Run *run);
void run_free(Run *run);
