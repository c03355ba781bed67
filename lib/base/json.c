#include "base/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

json_t *lenient_string(const char *message)
{
    json_t *string = json_string(message);
    if (string)
        return string;
    SCOPED_ARENA(arena);
    char *ascii = arena_text(&arena, message);
    for (char *next = ascii; *next; next++)
        if ((unsigned char)*next >= 0x80)
            *next = '?';
    return json_string(ascii);
}

const char *json_text(Arena *arena, const json_t *json, size_t flags)
{
    char *dumped = json_dumps(json, flags);
    const char *text = dumped ? arena_text(arena, dumped) : "";
    free(dumped);
    return text;
}

Strings strings_from_json(Arena *arena, const json_t *array)
{
    Strings strings = {0};
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *text = json_string_value(json_array_get(array, i));
        PUSH(arena, strings, text ? text : "");
    }
    return strings;
}

json_t *strings_to_json(const Strings *strings)
{
    json_t *array = json_array();
    for (int i = 0; i < strings->count; i++)
        json_array_append_new(array, lenient_string(strings->items[i]));
    return array;
}

/* An object's members are added up, so that their order does not matter. */
uint64_t hash_json(json_t *json, uint64_t seed)
{
    if (json_is_string(json))
        return XXH3_64bits(json_string_value(json), json_string_length(json)) * (seed | 1);
    if (json_is_number(json)) {
        double number = json_number_value(json);
        return XXH3_64bits_withSeed(&number, sizeof number, seed);
    }
    uint64_t hash = seed + json_is_true(json);
    for (size_t i = 0; i < json_array_size(json); i++)
        hash += hash_json(json_array_get(json, i), seed + (2 * i));
    const char *key = NULL;
    json_t *member = NULL;
    json_object_foreach (json, key, member)
        hash += hash_json(member, XXH3_64bits_withSeed(key, strlen(key), seed));
    return hash;
}

bool json_whole(const json_t *json, int64_t *value)
{
    double real = json_real_value(json);
    if (!json_is_number(json) || real != floor(real) || fabs(real) >= 0x1p63)
        return false;
    *value = json_is_integer(json) ? json_integer_value(json) : (int64_t)real;
    return true;
}
