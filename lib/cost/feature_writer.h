/* What the files that compute features share. */
#pragma once

#include "cost/features.h"

#include <assert.h>
#include <math.h>

/* One pass yields values or names, so the two cannot fall out of step. */
typedef struct {
    Features *features;
    int count;
    const char *group;
    Arena *arena; /* these two only when naming */
    const char **names;
} FeatureWriter;

static inline void put(FeatureWriter *writer, const char *name, double value)
{
    assert(writer->count < FEATURE_COUNT);
    if (writer->names)
        writer->names[writer->count] = arena_format(writer->arena, "%s.%s", writer->group, name);
    writer->features->values[writer->count++] = isfinite((float)value) ? (float)value : 0;
}

static inline void put_size(FeatureWriter *writer, const char *name, double size)
{
    put(writer, name, size > 0 ? log2f(1 + (float)size) : 0);
}

static inline double ratio(double part, double whole)
{
    return whole > 0 ? part / whole : 0;
}

/* The features from FIRST_RELATIVE_FEATURE on. */
void put_relative_features(FeatureWriter *writer, const Profile *profile, const Store *store);
