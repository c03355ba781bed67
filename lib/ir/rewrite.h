/* Walking and rebuilding indices and values. Rebuilding simplifies. */
#pragma once

#include "ir/facts.h"

typedef struct {
    const Var *var;
    const Index *index;
} Binding;

typedef struct Rewrite {
    Ir *ir;
    const Binding *bindings; /* all replaced at once */
    int binding_count;
    const Facts *facts;
    bool learns; /* within a statement, it adds the facts of each loop and condition */
    /* If set, sees each value that reads memory before its operands are rebuilt, and returns a
     * finished replacement or NULL. */
    const Value *(*replace)(const struct Rewrite *rewrite, const Value *value);
    void *context;
} Rewrite;

const Index *rewrite_index(const Rewrite *rewrite, const Index *index);
const Value *rewrite_value(const Rewrite *rewrite, const Value *value);

/* A load with the rewritten indices of `load`, but from `buffer`. */
const Value *rewrite_load(const Rewrite *rewrite, const Value *load, Buffer *buffer);

/* As `replace`, puts the indices of every load through index_recombine. */
const Value *recombine_load(const Rewrite *rewrite, const Value *value);

const Index *index_substitute(Ir *ir, const Index *index, const Var *var, int64_t constant);
const Value *value_substitute(Ir *ir, const Value *value, const Var *var, const Index *index);
const Value *value_at_step(Ir *ir, const Value *value, const Var *var, int64_t step);

bool index_uses(const Index *index, const Var *var);
bool value_uses(const Value *value, const Var *var);

/* Whether index = stride x var + something free of var. */
bool index_stride(const Index *index, const Var *var, int64_t *stride);

/* Calls `visit` on every value within, opaque terms included, operands first. */
typedef void ValueVisitor(const Value *value, void *context);
void visit_value(const Value *value, ValueVisitor *visit, void *context);
void visit_index(const Index *index, ValueVisitor *visit, void *context);

typedef LIST(const Value *) Values;

/* Adds each load within `value` to `loads`, unless it is there. */
void collect_loads(Arena *arena, const Value *value, Values *loads);
void collect_index_loads(Arena *arena, const Index *index, Values *loads);
/* The first of `loads` that reads `buffer`, or NULL. */
const Value *find_load(const Values *loads, const Buffer *buffer);

/* Adds the operands of a chain of OP_BOTH, in order. */
void collect_conjuncts(Arena *arena, const Value *condition, Values *conjuncts);
