#include "base/text.h"

#include <stdio.h>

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
