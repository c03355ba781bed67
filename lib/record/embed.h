/* What another machine's `run` needs, carried in a built record: the library as `artifact.code`,
 * and the elements of each named input in `artifact.inputs`. Both are base64. */
#pragma once

#include "record/record.h"

/* Each adds its part from this machine's store, unless the record has it already. */
Error embed_code(Arena *arena, json_t *record);
Error embed_inputs(Arena *arena, json_t *record);

/* The record's library in the store, put there from `artifact.code` if need be. */
Error find_artifact(Arena *arena, const json_t *record, const char **path);

/* Puts into the store those inputs of the record that it lacks. */
Error unpack_inputs(Arena *arena, const json_t *record);

void drop_embedded(json_t *record);
