#include "page/markup.h"

#include "base/capture.h"

#include <ctype.h>

enum { LONGEST_LABEL = 24 };

static const char common_settings[] =
    "set encoding utf8\n"
    "set border 3 linecolor '#8a9099'\n"
    "set tics nomirror out scale 0.5 textcolor '#565d66'\n"
    "set grid linetype 1 linecolor '#e8eaed'\n"
    "set key off\n"
    "set style line 1 pointtype 7 pointsize 0.45 linecolor '#703f7cc2'\n"
    "set style line 2 linewidth 2.2 pointtype 7 linecolor '#d1491c'\n"
    "set style line 3 linewidth 1.2 dashtype 2 linecolor '#565d66'\n";

const char *escaped(Arena *arena, const char *text)
{
    static const char special[] = "&<>\"";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&quot;"};
    Text html = {.arena = arena};
    while (*text) {
        size_t plain = strcspn(text, special);
        text_add(&html, "%.*s", (int)plain, text);
        text += plain;
        if (*text)
            text_add(&html, "%s", entities[strchr(special, *text++) - special]);
    }
    return text_string(&html);
}

void add_note(Text *html, const char *format, ...)
{
    Text note = {.arena = html->arena};
    va_list arguments;
    va_start(arguments, format);
    text_add_list(&note, format, arguments);
    va_end(arguments);
    text_add(html, "<p class=\"note\">%s</p>\n", escaped(html->arena, text_string(&note)));
}

const char *plural(long long count)
{
    return count == 1 ? "" : "s";
}

const char *plain_label(Arena *arena, const char *text)
{
    char *label = arena_format(arena, "%.*s", LONGEST_LABEL, text);
    for (char *letter = label; *letter; letter++) {
        if (!isalnum((unsigned char)*letter) && *letter != '-')
            *letter = '_';
    }
    return label;
}

/* With default settings, so that a user's ~/.gnuplot changes nothing. */
static Error run_gnuplot(Arena *arena, const char *script, char **output)
{
    return capture_output(arena, "gnuplot-nox",
                          (const char *[]){"gnuplot", "--default-settings", NULL}, script, output);
}

Error check_gnuplot(Arena *arena)
{
    char *output = NULL;
    Error error = run_gnuplot(arena, "", &output);
    return error.failed ? failure("--html needs gnuplot: %s", error.message) : success();
}

/* The length of what `text` starts with, if an id or a reference to one comes next. */
static size_t before_an_id(const char *text)
{
    static const char *const starts[] = {" id=\"", " id='", "href=\"#", "href='#", "url(#"};
    for (int i = 0; i < COUNT(starts); i++) {
        if (*text == *starts[i] && strncmp(text, starts[i], strlen(starts[i])) == 0)
            return strlen(starts[i]);
    }
    return 0;
}

/* Every figure has the same ids, which must differ within a page. */
static void add_with_own_ids(Text *html, const char *svg)
{
    size_t figure = html->length;
    const char *copied = svg;
    for (const char *next = svg; *next; next++) {
        size_t length = before_an_id(next);
        if (length == 0)
            continue;
        text_add(html, "%.*sf%zx-", (int)(next + length - copied), copied, figure);
        copied = next + length;
    }
    text_add(html, "%s", copied);
}

/* A browser shows a title, such as "gnuplot_plot_1", as a tooltip. */
static void remove_titles(char *svg)
{
    char *end = NULL;
    while ((svg = strstr(svg, "<title>")) && (end = strstr(svg, "</title>"))) {
        end += strlen("</title>");
        memmove(svg, end, strlen(end) + 1);
    }
}

Error add_figure(Text *html, const Figure *figure)
{
    SCOPED_ARENA(arena);
    const char *script = arena_format(
        &arena, "set terminal svg size %d,%d dynamic noenhanced font 'sans-serif,12'\n%s%s",
        figure->width, figure->height, common_settings, text_string(&figure->script));
    char *output = NULL;
    TRY(run_gnuplot(&arena, script, &output));
    char *svg = strstr(output, "<svg");
    if (!svg)
        return failure("gnuplot drew nothing for '%s'", figure->title);
    remove_titles(svg);
    text_add(html, "<figure style=\"max-width:%dpx\"><h4>%s</h4>\n", figure->width * 9 / 8,
             escaped(&arena, figure->title));
    add_with_own_ids(html, svg);
    text_add(html, "<figcaption>%s</figcaption></figure>\n", escaped(&arena, figure->caption));
    return success();
}

Error add_bars(Text *html, const char *title, const char *caption, const Bar *bars, int count)
{
    Figure figure = {title, caption, 520, 24 + (28 * count), {.arena = html->arena}};
    text_add(&figure.script, "$bars << END\n");
    for (int i = 0; i < count; i++)
        text_add(&figure.script, "%d %.15g \"%s\"\n", i, bars[i].length,
                 plain_label(html->arena, bars[i].label));
    text_add(&figure.script,
             "END\nunset grid\nunset xtics\nset border 2\nset ytics scale 0\n"
             "set style fill solid noborder\nplot [0:%g][%g:-0.6] "
             "$bars using 2:1:(0):2:($1-0.32):($1+0.32):ytic(3) with boxxyerror " STYLE_BEST
             ", $bars using 2:1:2 with labels left offset 0.4,0\n",
             1.2 * bars[0].length, count - 0.4);
    return add_figure(html, &figure);
}
