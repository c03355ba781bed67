#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>

void text_add_list(Text *text, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    size_t room = text->capacity - text->length;
    char *end = text->data ? text->data + text->length : NULL;
    size_t added = (size_t)vsnprintf(end, room, format, arguments);
    if (added >= room) {
        text->capacity = 2 * (text->length + added) + 64;
        char *larger = arena_alloc(text->arena, text->capacity);
        text->data = text->data ? memcpy(larger, text->data, text->length) : larger;
        vsnprintf(text->data + text->length, added + 1, format, again);
    }
    va_end(again);
    text->length += added;
}

void text_add(Text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_add_list(text, format, arguments);
    va_end(arguments);
}

bool is_among(const char *text, const Strings *list)
{
    for (int i = 0; text && i < list->count; i++)
        if (same_text(list->items[i], text))
            return true;
    return false;
}

bool starts_with_any(const char *text, const Strings *starts)
{
    for (int i = 0; text && i < starts->count; i++)
        if (strncmp(text, starts->items[i], strlen(starts->items[i])) == 0)
            return true;
    return false;
}

const char *variable_or(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}
