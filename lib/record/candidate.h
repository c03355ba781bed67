/* Candidates as records: a point of a template, and the steps that it gives. */
#pragma once

#include "record/record.h"
#include "schedule/template.h"

typedef struct {
    const Template *template; /* NULL if the steps stand alone */
    Point point;
} Origin;

/* A new record with the fields of `base` that come before a schedule, and this schedule. */
json_t *candidate_new(Arena *arena, const json_t *base, const Origin *origin, const Strings *steps);

/* Sets the steps, of which all past the first `before` were added by a postprocessor. */
void candidate_extend(json_t *record, const Strings *steps, int before);

/* The lines of the record's template, or none. */
Strings candidate_source(Arena *arena, const json_t *record);

/* The point most like the record's knobs. Returns whether it has every one of their values. */
bool candidate_point(Arena *arena, const json_t *record, const Template *template, Point point);

typedef struct {
    const Task *task;
    Strings steps;
    Origin origin;
} Candidate;

/* Reads a record's task and schedule, recomputes its ids, and drops its template and knobs unless
 * they still give its steps. Templates are parsed once, and last until the process ends. An error
 * means that the record is damaged. */
Error candidate_read(Arena *arena, json_t *record, Candidate *candidate);
