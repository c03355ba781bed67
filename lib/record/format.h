/* The one spelling in which records are written: compact ASCII on a line, with each real number in
 * the fewest digits that give it back. */
#pragma once

#include <jansson.h>

/* The line ends in a newline and has no NUL after it. NULL on failure. The caller frees it. */
char *format_line(const json_t *record, size_t *length);

/* The same line from a record's text, which must be valid JSON. It is parsed only if a string or
 * an integer may need respelling. */
char *format_text(const char *text, size_t text_length, size_t *length);
