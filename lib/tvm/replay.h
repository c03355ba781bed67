/* The state of a replay of Ansor's steps, for the files that carry it out. Each step is applied to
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
    /* The step being applied. */
    const json_t *step;
    AnsorStage *subject;
} Replay;

/* Applies one of kiln's steps. `pattern` is its line in the template, or NULL if it has no knob. */
Error replay_apply(Replay *replay, const char *step, const char *pattern);
#define APPLY(replay, ...) replay_apply(replay, arena_format((replay)->arena, __VA_ARGS__), NULL)

AnsorStage *replay_add_stage(Replay *replay, Stage *stage, int position);

/* Applies one of Ansor's steps. */
Error replay_step(Replay *replay, const json_t *step);

/* For the function of each kind of step, which applies `replay->step` to `replay->subject`. */
void reset_iterators(Replay *replay, AnsorStage *stage);
const json_t *step_field(const Replay *replay, size_t position);
int64_t number_at(const Replay *replay, size_t position);
Integers list_at(const Replay *replay, size_t position);
Error find_numbered_stage(const Replay *replay, int64_t number, AnsorStage **stage);
Error find_iterator(const AnsorStage *stage, int64_t number, Iterator **iterator);

Error apply_split(Replay *replay);
Error apply_follow_split(Replay *replay);
Error apply_follow_fused_split(Replay *replay);
Error apply_reorder(Replay *replay);
Error apply_fuse(Replay *replay);
Error apply_annotation(Replay *replay);
Error apply_pragma(Replay *replay);
Error apply_storage_align(Replay *replay);

Error apply_compute_root(Replay *replay);
Error apply_compute_inline(Replay *replay);
Error apply_compute_at(Replay *replay);
Error apply_cache_read(Replay *replay);
Error apply_cache_write(Replay *replay);
Error apply_rfactor(Replay *replay);
