/* The moves that a wild schedule is made of, and what they are written with. Each is a few steps,
 * kept or dropped together. */
#pragma once

#include "base/random.h"
#include "base/text.h"
#include "schedule/bounds.h"
#include "schedule/step.h"

typedef struct {
    Schedule *schedule; /* with its bounds inferred when a move begins */
    Random *random;
    Stage *stage; /* that the move is about: computed, needed and not inlined */
    int names;    /* made up so far */
    bool refused; /* a step of this move was, so the schedule is spoilt */
} Wild;

/* Applies the steps of a random move. */
void wild_move(Wild *wild);
/* The step `recur`, with random clauses. */
void wild_recur(Wild *wild);
/* One of those that only a GPU has. */
void wild_gpu_move(Wild *wild);

static inline int below(const Wild *wild, int count)
{
    return (int)random_below(wild->random, count);
}

static inline bool one_in(const Wild *wild, int count)
{
    return below(wild, count) == 0;
}

static inline Arena *arena_of(const Wild *wild)
{
    return wild->schedule->ir->arena;
}

/* The order in which C evaluates arguments is open, so at most one of them may draw a number. */
PRINTF_LIKE(2, 3) static inline void step(Wild *wild, const char *format, ...)
{
    Text line = {.arena = arena_of(wild)};
    va_list arguments;
    va_start(arguments, format);
    text_add_list(&line, format, arguments);
    va_end(arguments);
    wild->refused = wild->refused || schedule_apply(wild->schedule, text_string(&line)).failed;
}

static inline const char *new_name(Wild *wild, const char *stem)
{
    return arena_format(arena_of(wild), "%s%d", stem, ++wild->names);
}

static inline int draw_factor(const Wild *wild)
{
    static const int factors[] = {1, 2, 2, 2, 3, 3, 4, 4, 4, 5, 6, 7, 8, 8, 12, 16, 16, 32, 64};
    return one_in(wild, 8) ? 1 + below(wild, 100) : factors[below(wild, COUNT(factors))];
}

typedef enum { SPATIAL = 1, REDUCING = 2, EITHER = 3, OR_MARKED = 4 } LoopFilter;

static inline Strings loop_names(const Wild *wild, const Stage *stage, unsigned filter)
{
    Strings names = {0};
    for (int i = 0; i < stage->loops.count; i++) {
        const Loop *loop = stage->loops.items[i];
        if ((filter & (loop->reduces ? REDUCING : SPATIAL)) && (!loop->mark || filter & OR_MARKED))
            PUSH(arena_of(wild), names, loop->name);
    }
    return names;
}

/* With nothing to draw from, a name that will be refused. */
static inline const char *draw_name(const Wild *wild, Strings names)
{
    return names.count ? names.items[below(wild, names.count)] : "?";
}

static inline const char *draw_loop(const Wild *wild, unsigned filter)
{
    return draw_name(wild, loop_names(wild, wild->stage, filter));
}

static inline const char *joined(const Wild *wild, Strings names)
{
    Text text = {.arena = arena_of(wild)};
    for (int i = 0; i < names.count; i++)
        text_add(&text, " %s", names.items[i]);
    return text_string(&text);
}

static inline Strings shuffled(const Wild *wild, Strings names)
{
    for (int i = names.count - 1; i > 0; i--) {
        int other = below(wild, i + 1);
        const char *held = names.items[i];
        names.items[i] = names.items[other];
        names.items[other] = held;
    }
    return names;
}

/* A tensor that `reader` loads, through whatever is inlined; else the reader itself. */
static inline Stage *draw_source(const Wild *wild, Stage *reader)
{
    if (!reader->nest || reader->nest->loads.count == 0)
        return reader;
    return reader->nest->loads.items[below(wild, reader->nest->loads.count)]->buffer->stage;
}

static inline void attach(Wild *wild, const char *name, const Stage *host)
{
    Strings loops = {0};
    for (int i = 0; i < host->loops.count; i++) {
        const Loop *loop = host->loops.items[i];
        if (loop->mark != MARK_VECTORIZE && loop->mark != MARK_TENSORIZE)
            PUSH(arena_of(wild), loops, loop->name);
    }
    if (loops.count > 0)
        step(wild, "compute_at %s %s %s", name, host->name, draw_name(wild, loops));
}

/* Splits `loop`, and returns the inner part. */
static inline const char *split_off(Wild *wild, const char *loop, const char *mode, int factor)
{
    const char *inner = new_name(wild, "tile");
    step(wild, "split %s %s%s %d -> %s %s", wild->stage->name, loop, mode, factor, loop, inner);
    return inner;
}

typedef struct {
    void (*apply)(Wild *wild);
    int weight;
} Move;

static inline void make_move(Wild *wild, const Move *moves, int count)
{
    int total = 0;
    for (int i = 0; i < count; i++)
        total += moves[i].weight;
    const Move *move = moves;
    for (int rest = below(wild, total); rest >= move->weight; move++)
        rest -= move->weight;
    move->apply(wild);
}
