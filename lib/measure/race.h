/* Timing a set of records side by side. */
#pragma once

#include "measure/session.h"

typedef struct {
    json_t *record;
    const Task *task; /* NULL if the record is only passed on, or has had its race */
    const char *path; /* of its library */
    Error problem;    /* what keeps it out of the race, through no fault of its own */
} Entrant;

/* Races those of `entrants` that have the task of the first, for about `seconds`, and clears their
 * `task`. An error is no candidate's fault, and is also the `problem` of each. */
Error race_first_task(Session *session, Entrant *entrants, int count, double seconds);

/* How many races the entrants still need. */
int count_races(const Entrant *entrants, int count);
