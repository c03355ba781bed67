/* What the steps that rewrite a stage's formula look for. Sketch rules ask the same questions, and
 * all of them need expand_bodies. */
#pragma once

#include "schedule/schedule.h"

/* Whether `value` changes nothing when it is combined by `op`. */
bool is_identity(Ir *ir, Op op, const Value *value);

/* `value` with the bodies of elementwise stages in place of loads from them, as far as it stays
 * small. It shows what is computed, but may lack the checks of indices. */
const Value *see_through_stages(Ir *ir, const Value *value);

/* Whether it is a finite constant above 0. */
bool is_positive_constant(const Value *value);

/* Fails unless the loops of `host` may store `stage`, as far as recurrences and `over` go. */
Error check_joinable(const Schedule *schedule, const Stage *stage, const Stage *host);
/* The dimension of `host` for each of `stage`, if the first's loops can store the second. */
Error match_companion(const Stage *stage, const Stage *host, int dimensions[MAX_AXES]);

/* Whether steps may take its reduction apart: it is no argmax, and does not read itself. */
static inline bool is_plain_reduction(const Stage *stage)
{
    return stage->reducer && !finds_index(stage->reducer) && !stage->order.count;
}

/* The terms of a reduction whose extents are constants, or -1 if it has others or too many. */
int64_t count_short_terms(const Stage *stage);

/* A reduction in which each term belongs to one element: `Bin[i] == b ? W[i] : 0`. */
typedef struct {
    const Index *element[MAX_AXES];
    Values guards;      /* conditions on axes alone */
    const Value *lands; /* whether the term has an element; the rest may be read only then */
    const Value *term;
} Scatter;

/* `bins` has a bit for each dimension that the terms are to give. */
Error find_scatter(const Schedule *schedule, const Stage *stage, uint32_t bins, Scatter *scatter);
uint32_t marked_bins(const Stage *stage);

/* A condition on axes outside which a reduction's terms change nothing, or NULL. */
const Value *find_trimming(const Schedule *schedule, const Stage *stage);

/* total = sum over j: w, and mixed = sum over j: w x v, where w = exp((s - peak) x rate) and
 * peak = max over j: s. */
typedef struct {
    Stage *total, *mixed;
    /* For each dimension of the peak, that of the total and of the mixed sum. */
    int total_rows[MAX_AXES], mixed_rows[MAX_AXES];
    int column;           /* the mixed sum's other dimension */
    const Value *rate;    /* a constant */
    const Value *factor;  /* v */
    const Value *divisor; /* of every term of the mixed sum, or NULL */
} Softmax;

/* In a row. Blocks are added one after another, so a longer run would stray too far. */
enum { MOST_SOFTMAX_BLOCKS = 4096 };

Error find_softmax(const Schedule *schedule, const Stage *peak, Softmax *softmax);
