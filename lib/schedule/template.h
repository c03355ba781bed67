/* A template is a schedule with knobs. A choice for each knob, a point, gives the steps. */
#pragma once

#include "schedule/knob.h"

/* `left` is a word in which knobs may stand. */
typedef struct Clause {
    const char *left, *right;
    bool equal;
    const struct Clause *next;
} Clause;

typedef struct {
    int number;
    Strings words;
    const Clause *clauses; /* all must hold */
} TemplateLine;

typedef struct {
    const char *label; /* for errors */
    Strings source;
    LIST(Knob) knobs;
    LIST(TemplateLine) lines; /* its steps, less those for other targets */
} Template;

/* A choice for each knob. */
typedef int64_t *Point;

Error template_parse(Arena *arena, const Task *task, const char *label, const Strings *source,
                     Template **template);

/* The same for a part of a file, which has `skipped` lines before it. */
Error template_parse_part(Arena *arena, const Task *task, const char *label, const Strings *source,
                          int skipped, Template **template);

/* For a template that is written by a program: a knob, or a step with its own `if`. No knob may
 * have the name of a stage or a loop. */
Error template_add_line(Arena *arena, const Task *task, Template *template, const char *line);

/* `refusal`, of a step that the point gives, with the file and line that the step came from. */
Error template_locate(Arena *arena, const Template *template, const int64_t *point, Error refusal);

Error template_steps(Arena *arena, const Template *template, const int64_t *point, Strings *steps);

/* How many points there are, or -1 if that is more than 2^63. */
int64_t template_count(const Template *template);

/* The first knob changes fastest. */
Point template_point(Arena *arena, const Template *template, int64_t index);

/* Whether the knob stands in the line, or decides if it applies. */
bool line_uses_knob(const TemplateLine *line, const Knob *knob);

/* The lines of `text`. */
Strings split_lines(Arena *arena, const char *text);
