/* What kiln needs of JSON values besides Jansson. */
#pragma once

#include "base/arena.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* For a path or a child's output, which need not be UTF-8. */
json_t *lenient_string(const char *message);

/* What json_dumps gives, or "" if it fails. */
const char *json_text(Arena *arena, const json_t *json, size_t flags);

/* The same for values that jq would call equal. NULL counts as null. */
uint64_t hash_json(json_t *json, uint64_t seed);

/* A whole number, also one that is written as a float. */
bool json_whole(const json_t *json, int64_t *value);
