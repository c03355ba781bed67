/* The state of a replay of Ansor's steps, for ansor.c and replay.c. Each step is applied to
 * a schedule at once, since the next one counts the stages and loops that it leaves. */
#pragma once

#include "tvm/key.h"
#include "tvm/translate.h"

/* Annotations become marks only at the end, since Ansor can split a loop that has one. */
typedef struct {
    Loop *loop; /* NULL for one that Ansor made up for a stage of rank 0 */
    int annotation;
} Iterator;

typedef LIST(Iterator) Iterators;

typedef struct {
    Stage *stage;
    Iterators iterators;
    const char *scope; /* "shared", "local" or NULL */
} AnsorStage;

/* A split's length, and the product of knobs that stands for it in the template. */
typedef struct {
    int64_t value;
    const char *word;
} Length;

typedef LIST(Length) Lengths;

typedef struct {
    Arena *arena;
    Schedule *schedule;
    Translation *result;
    LIST(AnsorStage *) stages;
    LIST(Lengths) splits; /* by step; empty but for an SP */
    /* The step being applied. None has more than one list or string. */
    AnsorStage *subject;
    int64_t numbers[6]; /* by position in the step */
    Integers list;
    const char *text;
} Replay;

/* Applies one of kiln's steps. `pattern` is its line in the template, or NULL if it has no knob. */
Error replay_apply(Replay *replay, const char *step, const char *pattern);
#define APPLY(replay, ...) replay_apply(replay, arena_format((replay)->arena, __VA_ARGS__), NULL)

AnsorStage *replay_add_stage(Replay *replay, Stage *stage, int position);

/* Applies one of Ansor's steps. */
Error replay_step(Replay *replay, const json_t *step);
