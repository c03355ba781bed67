/* Indices in normal form: a constant plus a sum of coefficient x term, with an interval for each.
 * The constructors simplify by the variables' extents alone, so their results hold everywhere.
 * Sums wrap at 64 bits, as the generated code does. */
#pragma once

#include "ir/ir.h"

typedef struct Index Index;
struct Value;

typedef enum { TERM_VAR, TERM_DIV, TERM_MOD, TERM_MIN, TERM_MAX, TERM_OPAQUE } TermKind;

typedef struct {
    TermKind kind;
    uint32_t padding; /* named, so that initialisers zero it */
    const Var *var;
    const Index *left, *right; /* DIV and MOD have only `left`, and a positive divisor */
    int64_t divisor;
    const struct Value *value; /* OPAQUE: an i64, such as one read from a tensor */
    Range range;
    Uses uses;
} Term;

typedef struct {
    const Term *term;
    int64_t coefficient;
} Part;

struct Index {
    int64_t constant;
    Range range;
    Uses uses;
    int64_t count;
    Part parts[]; /* in order of ir_serial */
};

enum { MAX_PARTS = 48 };

/* An index being added up. Start it with sum_start. */
typedef struct {
    int64_t constant;
    int count;
    Part parts[MAX_PARTS];
} Sum;

static inline void sum_start(Sum *sum, int64_t constant)
{
    sum->constant = constant;
    sum->count = 0;
}

void sum_add_term(Ir *ir, Sum *sum, const Term *term, int64_t coefficient);
void sum_add(Ir *ir, Sum *sum, const Index *index, int64_t coefficient);
const Index *sum_finish(Ir *ir, const Sum *sum);

const Index *index_constant(Ir *ir, int64_t value);
const Index *index_var(Ir *ir, const Var *var);
const Index *index_term(Ir *ir, const Term *term);
const Index *index_opaque(Ir *ir, const struct Value *value, Range range, Uses uses);

/* left + coefficient x right */
const Index *index_add_scaled(Ir *ir, const Index *left, const Index *right, int64_t coefficient);
const Index *index_add(Ir *ir, const Index *left, const Index *right);
const Index *index_subtract(Ir *ir, const Index *left, const Index *right);
/* scale x index + offset */
const Index *index_affine(Ir *ir, const Index *index, int64_t scale, int64_t offset);
const Index *index_divide(Ir *ir, const Index *index, int64_t divisor);
const Index *index_modulo(Ir *ir, const Index *index, int64_t divisor);
const Index *index_min(Ir *ir, const Index *left, const Index *right);
const Index *index_max(Ir *ir, const Index *left, const Index *right);

/* Joins each c x (x / c) + x % c into x, which shows that fused loops walk memory in order. */
const Index *index_recombine(Ir *ir, const Index *index);

static inline bool index_is_constant(const Index *index)
{
    return index->count == 0;
}

/* The term that `index` is, with coefficient 1 and no constant, if it is of that kind; else NULL.
 */
const Term *index_only_term(const Index *index, TermKind kind);
int64_t index_coefficient(const Index *index, const Term *term);

/* The interval of constant + parts, given one for each part's term. */
Range range_of_sum(int64_t constant, const Part *parts, const Range *ranges, int count);
