#include "sketch/choices.h"

#include "base/integer.h"
#include "base/text.h"

#include <inttypes.h>

void add_number(Numbers *numbers, int64_t value, int64_t limit)
{
    value = larger(smaller(value, limit), 1);
    int at = 0;
    while (at < numbers->count && numbers->values[at] < value)
        at++;
    if (numbers->count == COUNT(numbers->values) ||
        (at < numbers->count && numbers->values[at] == value))
        return;
    for (int i = numbers->count++; i > at; i--)
        numbers->values[i] = numbers->values[i - 1];
    numbers->values[at] = value;
}

Numbers doublings(int64_t first, int64_t last, int64_t limit)
{
    Numbers numbers = {0};
    for (int64_t value = first; value <= last; value *= 2)
        add_number(&numbers, value, limit);
    return numbers;
}

void add_keyword(Arena *arena, KnobChoices *choices, const char *keyword)
{
    if (!is_among(keyword, choices))
        PUSH(arena, *choices, keyword);
}

void add_tuple(Arena *arena, KnobChoices *choices, const int64_t *numbers, int count)
{
    Text words = {.arena = arena};
    for (int i = 0; i < count; i++)
        text_add(&words, "%s%" PRId64, i ? " " : "", numbers[i]);
    add_keyword(arena, choices, text_string(&words));
}
