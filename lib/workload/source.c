#include "workload/source.h"

#include "base/integer.h"
#include "base/text.h"

#include <ctype.h>

/* Of a long line, this many characters are shown on each side of the caret. */
enum { CONTEXT = 100 };
enum { MOST_WARNINGS = 20 };

static const char *skip_characters(const char *text, int count)
{
    for (; count > 0 && *text && *text != '\n'; count--) {
        text++;
        while (((unsigned char)*text & 0xC0) == 0x80)
            text++;
    }
    return text;
}

static void add_excerpt(Text *message, const char *text, Position position)
{
    for (int line = 1; line < position.line && *text; text++)
        line += *text == '\n';
    int hidden = (int)larger(position.column - 1 - CONTEXT, 0);
    const char *start = skip_characters(text, hidden);
    const char *end = skip_characters(text, position.column + CONTEXT);
    char *shown = arena_string(message->arena, start, (size_t)(end - start));
    for (char *next = shown; *next; next++)
        if (iscntrl((unsigned char)*next))
            *next = ' ';
    text_add(message, "\n%s%s%s\n%*s", hidden ? " ..." : "    ", shown,
             *end && *end != '\n' ? "..." : "", 4 + position.column - hidden, "^");
}

PRINTF_LIKE(4, 0)
static const char *describe(const Source *source, Position position, const char *label,
                            const char *format, va_list arguments)
{
    Text message = {.arena = source->arena};
    text_add(&message, "%s:%d:%d: %s", source->path, position.line, position.column, label);
    text_add_list(&message, format, arguments);
    add_excerpt(&message, source->text, position);
    return text_string(&message);
}

void source_fail(Source *source, Position position, const char *format, ...)
{
    if (source->error.failed)
        return;
    va_list arguments;
    va_start(arguments, format);
    source->error = failure("%s", describe(source, position, "", format, arguments));
    va_end(arguments);
}

void source_warn(Source *source, Position position, const char *format, ...)
{
    if (source->warnings.count == MOST_WARNINGS)
        return;
    va_list arguments;
    va_start(arguments, format);
    const char *warning = describe(source, position, "warning: ", format, arguments);
    va_end(arguments);
    if (!is_among(warning, &source->warnings))
        PUSH(source->arena, source->warnings, warning);
}

const char *source_suggestion(Arena *arena, const char *name, const Strings *names)
{
    const char *closest = nearest_name(name, names);
    return closest ? arena_format(arena, "; did you mean `%s`?", closest) : "";
}
