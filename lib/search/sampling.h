/* Drawing candidates from sketches or a user's template. */
#pragma once

#include "base/random.h"
#include "search/batch.h"
#include "sketch/sketch.h"

/* Up to `wanted` distinct candidates; every one, if the space has no more than that. */
Error sample_sketches(Batch *batch, const Sketches *sketches, Random *random, int64_t wanted);

Error sample_wild(Batch *batch, Random *random, int64_t wanted);

/* The point nearest to `record`'s in the sketch of the same name, if the record is of the same
 * operator, at whatever shape and target. */
Error sample_like(Batch *batch, const Sketches *sketches, const json_t *record);

/* A template file holds one template, or several sketches as `sample --sketches` prints them. */
Error read_templates(Arena *arena, const Task *task, const char *path, const char *text,
                     Sketches *sketches);

/* The templates' spaces one after another, as one. */
Error space_size(const Sketches *sketches, int64_t *size);
Error offer_point(Batch *batch, const Sketches *sketches, int64_t index);
