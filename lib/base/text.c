#include "base/text.h"

#include "base/integer.h"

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

enum { LONGEST_NAME = 40 };

/* The fewest insertions, deletions, replacements and swaps of neighbours between two names. */
static int64_t edit_distance(const char *left, size_t rows, const char *right, size_t columns)
{
    int64_t cost[LONGEST_NAME + 1][LONGEST_NAME + 1] = {{0}};
    for (size_t row = 0; row <= rows; row++) {
        for (size_t column = 0; column <= columns; column++) {
            if (row == 0 || column == 0) {
                cost[row][column] = (int64_t)(row + column);
                continue;
            }
            int64_t best = cost[row - 1][column - 1] + (left[row - 1] != right[column - 1]);
            best = smaller(best, smaller(cost[row - 1][column], cost[row][column - 1]) + 1);
            if (row > 1 && column > 1 && left[row - 1] == right[column - 2] &&
                left[row - 2] == right[column - 1])
                best = smaller(best, cost[row - 2][column - 2] + 1);
            cost[row][column] = best;
        }
    }
    return cost[rows][columns];
}

const char *nearest_name(const char *typed, const Strings *names)
{
    size_t length = strlen(typed);
    const char *nearest = NULL;
    int64_t nearest_distance = length > 4 ? 3 : length > 1 ? 2 : 1;
    for (int index = 0; index < names->count && length <= LONGEST_NAME; index++) {
        const char *name = names->items[index];
        size_t name_length = strlen(name);
        if (name_length > LONGEST_NAME)
            continue;
        bool abbreviates = length >= 3 && strncmp(typed, name, length) == 0;
        int64_t distance = abbreviates ? 1 : edit_distance(typed, length, name, name_length);
        if (distance < nearest_distance) {
            nearest = name;
            nearest_distance = distance;
        }
    }
    return nearest;
}
