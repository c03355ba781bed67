/* What kiln needs of JSON values besides Jansson. */
#pragma once

#include <jansson.h>
#include <stdint.h>

/* For a path or a child's output, which need not be UTF-8. */
json_t *lenient_string(const char *message);

/* The same for values that jq would call equal. NULL counts as null. */
uint64_t hash_json(json_t *json, uint64_t seed);
