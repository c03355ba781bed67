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

static Error add_causes(Text *html, const FailureCount *causes, int count)
{
    Bar bars[MOST_CAUSES];
    for (int i = 0; i < count; i++)
        bars[i] = (Bar){causes[i].text, (double)causes[i].count};
    return add_bars(html, "Failed candidates", "Of all tasks, by error.kind.", bars, count);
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
    TRY(add_causes(html, causes, count));
    text_add(html, "<div class=\"scroll\"><table><tr><th>cause</th><th>task</th>"
                   "<th class=\"number\">times</th><th>commonest messages</th></tr>\n");
    for (int i = 0; i < count; i++)
        add_messages(html, &causes[i]);
    text_add(html, "</table></div>\n");
    return success();
}
