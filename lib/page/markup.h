/* HTML, and figures that gnuplot draws as SVG. Whatever comes from a record reaches the page
 * through one of these. */
#pragma once

#include "base/text.h"

const char *escaped(Arena *arena, const char *text);

/* A paragraph of small print, escaped. */
void add_note(Text *html, const char *format, ...) PRINTF_LIKE(2, 3);

/* "s", unless `count` is 1. */
const char *plural(long long count);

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

typedef struct {
    const char *label;
    double length;
} Bar;

/* There is at least one, and the first is the longest. */
Error add_bars(Text *html, const char *title, const char *caption, const Bar *bars, int count);
