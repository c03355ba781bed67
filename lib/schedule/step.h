/* Steps: the lines of a schedule. One that could change the result is refused with the reason. */
#pragma once

#include "schedule/schedule.h"

/* Applies one line, and adds it to the schedule's steps. An error names the step. */
Error schedule_apply(Schedule *schedule, const char *line);

/* A new schedule with all of `steps` applied, and its bounds inferred. */
Error schedule_replay(Arena *arena, const Task *task, const Strings *steps, Schedule **schedule);

/* The words of `line`, up to any comment. */
Strings split_words(Arena *arena, const char *line);

/* Whether it is a letter or `_`, and then letters, digits and characters of `marks`. */
bool is_plain_name(const char *name, const char *marks);

/* What a word of a step may be. */
typedef uint8_t WordKinds;
enum {
    WORD_STAGE = 1,
    WORD_LOOP = 2,
    WORD_NUMBER = 4,
    WORD_KEYWORD = 8,
    WORD_SUBJECT = 16, /* it says what the step acts on, so no knob stands for it */
};

/* Of the word at that position before the arrow; the verb is at 0. */
WordKinds step_word_kinds(const char *verb, int position);
bool step_has_keyword(const char *verb, const char *word);

/* For the files that define steps. A line is `VERB STAGE words... [-> names...]`. */
typedef struct {
    Schedule *schedule;
    Stage *stage;
    Strings words, names;
    int variant; /* where verbs share a function: the Mark of step_mark, the Place of step_place */
} Step;

/* Applies a line on behalf of another step, without recording it. */
Error step_apply_inner(Schedule *schedule, const char *format, ...) PRINTF_LIKE(2, 3);

Error step_number(const Step *step, int word, int64_t lowest, int64_t *number);
Error step_loop(const Step *step, int word, Loop **loop);
Error check_unmarked(const Loop *loop);
/* The one name after the arrow, else the stage's name with `suffix`. */
Error step_new_name(const Step *step, const char *suffix, const char **name);
/* Takes `as TYPE` off the end of the words; else the stage's own type. It must lose nothing. */
Error step_widening(Step *step, Type *type);

Error check_for_cpu(const Step *step);
/* Fails if a stage is attached to any loop of this one, or only to a reduction loop. */
Error check_unattached(const Schedule *schedule, const Stage *stage, bool reduction_only);
/* Fails if the stage reads itself or scans. */
Error check_unordered(const Stage *stage);
/* Fails unless the stage has an ordinary reduction, to whose loops nothing is attached. */
Error check_plain_reduction(const Schedule *schedule, const Stage *stage);
/* Makes the stage elementwise, with this body. What was done to its other loops stays. */
void replace_reduction(Ir *ir, Stage *stage, const Value *body);
/* Gives `to` the axes of `from` from `first` up to `end`. */
void copy_axes(Schedule *schedule, Stage *to, const Stage *from, int first, int end);

Error step_split(Step *step);
Error step_follow_split(Step *step);
Error step_follow_fused_split(Step *step);
Error step_fuse(Step *step);
Error step_reorder(Step *step);

Error step_mark(Step *step);
Error step_bind(Step *step);
Error step_tensorize(Step *step);
Error step_pragma(Step *step);
Error step_decompose_reduction(Step *step);

Error step_compute_at(Step *step);
Error step_compute_inline(Step *step);
Error step_place(Step *step);
Error step_compute_with(Step *step);
Error step_slide(Step *step);
Error step_scope(Step *step);
Error step_double_buffer(Step *step);
Error step_cache_read(Step *step);
Error step_cache_write(Step *step);
Error step_rfactor(Step *step);

Error step_layout(Step *step);
Error step_storage_align(Step *step);
Error step_prefetch(Step *step);
Error step_stream(Step *step);
Error step_pack(Step *step);
Error step_rewrite_layout(Step *step);

Error step_unroll_reduction(Step *step);
Error step_scatter(Step *step);
Error step_trim(Step *step);
Error step_online_softmax(Step *step);
Error step_recur(Step *step);
Error step_scan(Step *step);
Error step_skew(Step *step);
Error step_narrow(Step *step);
Error step_winograd(Step *step);
