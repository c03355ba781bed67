/* Failures by cause, and each cause's commonest messages. */
#include "page/sections.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_CAUSES = 12, MESSAGES_SHOWN = 3 };

static int commonest_first(const void *left_pointer, const void *right_pointer)
{
    const FailureCount *left = left_pointer;
    const FailureCount *right = right_pointer;
    int order = COMPARE(right->count, left->count);
    return order ? order : strcmp(left->text, right->text);
}

/* A sorted copy of `counts`, of which there must be one. */
static const FailureCount *sorted(Arena *arena, const FailureCounts *counts)
{
    FailureCount *copy = arena_copy(arena, counts->items, (size_t)counts->count * sizeof *copy);
    qsort(copy, (size_t)counts->count, sizeof *copy, commonest_first);
    return copy;
}

static Error add_bars(Text *html, const FailureCount *causes, int count)
{
    Figure figure = {"Failed candidates",
                     "Of all tasks, by error.kind.",
                     520,
                     24 + (28 * count),
                     {.arena = html->arena}};
    text_add(&figure.script, "$causes << END\n");
    for (int i = 0; i < count; i++)
        text_add(&figure.script, "%d %" PRId64 " \"%s\"\n", i, causes[i].count,
                 plain_label(html->arena, causes[i].text));
    text_add(&figure.script,
             "END\nunset grid\nunset xtics\nset border 2\nset ytics scale 0\n"
             "set style fill solid noborder\nplot [0:%g][%g:-0.6] "
             "$causes using 2:1:(0):2:($1-0.32):($1+0.32):ytic(3) with boxxyerror " STYLE_BEST
             ", $causes using 2:1:2 with labels left offset 0.4,0\n",
             1.2 * (double)causes[0].count, count - 0.4);
    return add_figure(html, &figure);
}

static void add_messages(Text *html, const FailureCount *cause)
{
    Arena *arena = html->arena;
    const FailureCount *messages = cause->messages.count ? sorted(arena, &cause->messages) : NULL;
    for (int i = 0; i < cause->messages.count && i < MESSAGES_SHOWN; i++)
        text_add(html,
                 "<tr><td>%s</td><td>%s</td><td class=\"number\">%" PRId64
                 "</td><td class=\"wrap\"><code>%s</code></td></tr>\n",
                 escaped(arena, cause->text), escaped(arena, messages[i].task), messages[i].count,
                 escaped(arena, messages[i].text));
}

Error add_failures(Text *html, const History *history)
{
    int count = history->causes.count;
    if (count == 0) {
        add_note(html, "No candidate failed.");
        return success();
    }
    const FailureCount *causes = sorted(html->arena, &history->causes);
    count = count < MOST_CAUSES ? count : MOST_CAUSES;
    TRY(add_bars(html, causes, count));
    text_add(html, "<div class=\"scroll\"><table><tr><th>cause</th><th>task</th>"
                   "<th class=\"number\">times</th><th>commonest messages</th></tr>\n");
    for (int i = 0; i < count; i++)
        add_messages(html, &causes[i]);
    text_add(html, "</table></div>\n");
    return success();
}
