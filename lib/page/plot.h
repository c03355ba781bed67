/* Figures, drawn by gnuplot as SVG that stands in the page itself. */
#pragma once

#include "base/text.h"

/* Line styles that every script may use. */
#define STYLE_TRIALS "linestyle 1"
#define STYLE_BEST "linestyle 2"
#define STYLE_GUIDE "linestyle 3"

typedef struct {
    const char *title, *caption; /* plain text */
    int width, height;
    Text script;
} Figure;

/* The only way for a record's text into a script: gnuplot runs what it finds between backquotes,
 * and expands @macros, even in some strings. This keeps letters, digits and hyphens. */
const char *plain_label(Arena *arena, const char *text);

/* Fails, saying how to get gnuplot, unless it runs. */
Error check_gnuplot(Arena *arena);

Error add_figure(Text *html, const Figure *figure);
