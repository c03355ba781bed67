/* Building and comparing strings. */
#pragma once

#include "base/arena.h"

#include <stdarg.h>
#include <string.h>

/* A string that grows in an arena. Start with `Text text = {.arena = arena}`. */
typedef struct {
    Arena *arena;
    char *data;
    size_t length, capacity;
} Text;

void text_add(Text *text, const char *format, ...) PRINTF_LIKE(2, 3);
void text_add_list(Text *text, const char *format, va_list arguments) PRINTF_LIKE(2, 0);

/* Never NULL. Valid until the next text_add. */
static inline const char *text_string(const Text *text)
{
    return text->data ? text->data : "";
}

/* Whether `text`, which may be NULL, is in the list, or starts with something in it. */
bool is_among(const char *text, const Strings *list);
bool starts_with_any(const char *text, const Strings *starts);

/* The one of `names` that a mistyped name was meant to be, or NULL if none is near enough. */
const char *nearest_name(const char *typed, const Strings *names);

/* The environment variable, or `otherwise` if it is unset or empty. */
const char *variable_or(const char *name, const char *otherwise);

static inline bool same_text(const char *left, const char *right)
{
    return strcmp(left, right) == 0;
}
