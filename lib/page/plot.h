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
    /* gnuplot runs what it finds between backquotes, so no text of a record may be in here. */
    Text script;
} Figure;

/* Fails, saying how to get gnuplot, unless it runs. */
Error check_gnuplot(Arena *arena);

Error add_figure(Text *html, const Figure *figure);
