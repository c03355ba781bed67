/* Reading a few fields of a record; and parsing it whole, which is several times slower. */
#pragma once

#include <jansson.h>

/* An object with those of the `wanted` fields ("v", "task.id"; NULL ends the list) that the text
 * has. The rest is checked but not built. NULL means that the text is damaged or merely unusual:
 * record_parse then has the last word, so skimming accepts nothing that parsing would refuse. */
json_t *record_skim(const char *text, size_t length, const char *const *wanted);

/* The whole of a JSON text, or NULL and the reason in `problem`. */
json_t *record_parse(const char *text, size_t length, json_error_t *problem);
