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

/* An array's strings, borrowed, with "" for an item that is not one; and the way back. */
Strings strings_from_json(Arena *arena, const json_t *array);
json_t *strings_to_json(const Strings *strings);

/* The same for values that jq would call equal. NULL counts as null. */
uint64_t hash_json(json_t *json, uint64_t seed);

/* A whole number, also one that is written as a float. */
bool json_whole(const json_t *json, int64_t *value);
