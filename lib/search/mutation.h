/* Mutators change knobs and replay the template, so a child is legal or is dropped unbuilt. */
#pragma once

#include "base/random.h"
#include "base/text.h"
#include "search/batch.h"

typedef LIST(Origin) Parents;

/* Up to `wanted` children, more often of earlier parents. `only` names one mutator, or is NULL. */
Error mutate_parents(Batch *batch, const Parents *parents, const char *only, Random *random,
                     int64_t wanted);

/* Each parent's changes of one knob, the smallest first. */
Error mutate_each_knob(Batch *batch, const Parents *parents, int64_t wanted);

bool is_mutator(const char *name);
void list_mutators(Text *text);
