/* What names a computation in TVM's logs. A key is held as one JSON array: the function's name or
 * the hash, and then the arguments. */
#pragma once

#include "base/json.h"
#include "workload/workload.h"

typedef LIST(int64_t) Integers;

/* The key in a `task.tvm`. The caller owns it. */
json_t *key_of_task(const json_t *logged);

/* Its strings and numbers in order, without the nesting, which is how TVM compares keys. */
json_t *key_flattened(const json_t *key);

/* Its whole numbers, in order. */
Integers key_numbers(Arena *arena, const json_t *key);

/* Whether the key starts with the pattern, a JSON array or a lone name. */
bool key_matches(const json_t *key, const json_t *pattern);

/* A pattern as the user writes it: a JSON array, or else a name. NULL if it is neither. */
json_t *key_pattern(const char *text);

/* How well the key's numbers describe the workload: 0 if they do not, and more for more evidence.
 * A key can only hint, since it does not hold the computation. */
int key_fit(Arena *arena, const json_t *key, const Workload *workload);
