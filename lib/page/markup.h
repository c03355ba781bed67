/* HTML. Whatever comes from a record reaches the page through one of these. */
#pragma once

#include "base/text.h"

const char *escaped(Arena *arena, const char *text);

/* A paragraph of small print, escaped. */
void add_note(Text *html, const char *format, ...) PRINTF_LIKE(2, 3);

/* "s", unless `count` is 1. */
const char *plural(long long count);
