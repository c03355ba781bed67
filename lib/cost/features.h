/* A vector of named numbers for each store statement. docs/models.md describes them. */
#pragma once

#include "cost/profile.h"

/* Goes up whenever a feature's meaning changes, the analytic estimate included. A model names
 * the features that it uses, so a new one needs no new version. */
enum { FEATURE_VERSION = 1 };

/* The later ones are relative to the target, and mean the same in any workload. */
enum { FIRST_RELATIVE_FEATURE = 220, FEATURE_COUNT = 316 };

typedef struct {
    float values[FEATURE_COUNT];
} Features;

void features_of(const Profile *profile, const Store *store, Features *features);

/* FEATURE_COUNT of them, as "group.name". */
const char *const *feature_names(Arena *arena);

/* A record's `features` field. */
json_t *features_to_json(const Profile *profile, const char *const *names);
