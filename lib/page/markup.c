#include "page/markup.h"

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
