#include "record/skim.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { DEEPEST = 64, LONGEST_NUMBER = 100, LONGEST_PATH = 64 };

typedef struct {
    const char *next, *end;
    const char *const *wanted;
    int depth;
} Skimmer;

json_t *record_parse(const char *text, size_t length, json_error_t *problem)
{
    json_t *value = json_loadb(text, length, 0, problem);
    /* jq writes a large double as an integer that 64 bits cannot hold. */
    if (!value && json_error_code(problem) == json_error_numeric_overflow)
        value = json_loadb(text, length, JSON_DECODE_INT_AS_REAL, problem);
    return value;
}

static char peek(const Skimmer *skimmer)
{
    return (char)(skimmer->next < skimmer->end ? *skimmer->next : '\0');
}

static bool take(Skimmer *skimmer, char character)
{
    bool found = peek(skimmer) == character;
    skimmer->next += found;
    return found;
}

static void skip_space(Skimmer *skimmer)
{
    while (take(skimmer, ' ') || take(skimmer, '\n') || take(skimmer, '\r') || take(skimmer, '\t'))
        continue;
}

static bool take_token(Skimmer *skimmer, char character)
{
    if (take(skimmer, character))
        return true;
    skip_space(skimmer);
    return take(skimmer, character);
}

/* NUL and surrogates have rules of their own, and are left to the parser. */
static bool skip_escape(Skimmer *skimmer)
{
    if (!take(skimmer, 'u'))
        return peek(skimmer) && strchr("n\"\\/bfrt", peek(skimmer)) && take(skimmer, peek(skimmer));
    const char *digits = skimmer->next;
    if (skimmer->end - digits < 4 || memcmp(digits, "0000", 4) == 0 || tolower(digits[0]) == 'd')
        return false;
    for (int index = 0; index < 4; index++)
        if (!isxdigit((unsigned char)*skimmer->next++))
            return false;
    return true;
}

static bool is_plain(unsigned char character)
{
    return character >= ' ' && character < 0x80 && character != '"' && character != '\\';
}

/* Whether all eight bytes are plain. A byte that is not sets the top bit of its own place, or of a
 * higher one, in one of the terms. */
static bool are_plain(const char *characters)
{
    const uint64_t ones = UINT64_C(0x0101010101010101);
    uint64_t word = 0;
    memcpy(&word, characters, sizeof word);
    uint64_t marks = word | (word - (ones * ' ')) | ((word ^ (ones * '"')) - ones) |
                     ((word ^ (ones * '\\')) - ones);
    return (marks & (ones * 0x80)) == 0;
}

/* The opening quote has been taken. */
static bool skip_string(Skimmer *skimmer)
{
    for (;;) {
        const char *next = skimmer->next;
        while (skimmer->end - next >= 8 && are_plain(next))
            next += 8;
        while (next < skimmer->end && is_plain((unsigned char)*next))
            next++;
        skimmer->next = next;
        if (take(skimmer, '"'))
            return true;
        if (!take(skimmer, '\\') || !skip_escape(skimmer))
            return false;
    }
}

static bool skip_digits(Skimmer *skimmer, long most)
{
    const char *start = skimmer->next;
    while (peek(skimmer) >= '0' && peek(skimmer) <= '9')
        skimmer->next++;
    return skimmer->next > start && skimmer->next - start <= most;
}

/* The limits on digits leave to the parser any number that might overflow. */
static bool skip_number(Skimmer *skimmer)
{
    take(skimmer, '-');
    if (!take(skimmer, '0') && !skip_digits(skimmer, LONGEST_NUMBER))
        return false;
    if (take(skimmer, '.') && !skip_digits(skimmer, LONGEST_NUMBER))
        return false;
    if (!take(skimmer, 'e') && !take(skimmer, 'E'))
        return true;
    if (!take(skimmer, '-'))
        take(skimmer, '+');
    return skip_digits(skimmer, 2);
}

static bool skip_word(Skimmer *skimmer, const char *word)
{
    while (*word && take(skimmer, *word))
        word++;
    return *word == '\0';
}

static bool skim_object(Skimmer *skimmer, const char *prefix, json_t *kept);
static bool skip_value(Skimmer *skimmer);

static bool skip_array(Skimmer *skimmer)
{
    if (take_token(skimmer, ']'))
        return true;
    do {
        if (!skip_value(skimmer))
            return false;
    } while (take_token(skimmer, ','));
    return take_token(skimmer, ']');
}

static bool skip_value(Skimmer *skimmer)
{
    if (take_token(skimmer, '"'))
        return skip_string(skimmer);
    char first = peek(skimmer);
    if (take(skimmer, '{') || take(skimmer, '[')) {
        bool valid = ++skimmer->depth < DEEPEST &&
                     (first == '{' ? skim_object(skimmer, "", NULL) : skip_array(skimmer));
        skimmer->depth--;
        return valid;
    }
    if (first == 't' || first == 'f' || first == 'n')
        return skip_word(skimmer, first == 't' ? "true" : first == 'f' ? "false" : "null");
    return skip_number(skimmer);
}

static bool keep_value(Skimmer *skimmer, json_t *kept, const char *key)
{
    const char *start = skimmer->next;
    if (!skip_value(skimmer))
        return false;
    size_t length = (size_t)(skimmer->next - start);
    /* Most are ids, and starting the parser costs more than all the skimming of a line. */
    json_t *value = *start == '"' && !memchr(start, '\\', length)
                        ? json_stringn_nocheck(start + 1, length - 2)
                        : json_loadb(start, length, JSON_DECODE_ANY, NULL);
    return value && json_object_set_new_nocheck(kept, key, value) == 0;
}

/* Skims the value of a member of the object that `prefix` ("" or "task.") leads to. */
static bool skim_member(Skimmer *skimmer, const char *prefix, const char *key, size_t key_length,
                        json_t *kept)
{
    size_t prefix_length = strlen(prefix);
    size_t length = prefix_length + key_length;
    if (memchr(key, '\\', key_length) || length + 2 > LONGEST_PATH)
        return false;
    char path[LONGEST_PATH] = {0};
    memcpy(stpcpy(path, prefix), key, key_length);
    for (const char *const *wanted = skimmer->wanted; *wanted; wanted++) {
        if (**wanted != *path || strncmp(*wanted, path, length) != 0)
            continue;
        bool is_parent = (*wanted)[length] == '.';
        if (is_parent && take_token(skimmer, '{')) {
            json_t *inner = json_object();
            if (json_object_set_new(kept, path + prefix_length, inner) != 0)
                return false;
            path[length] = '.';
            return skim_object(skimmer, path, inner);
        }
        if (is_parent || (*wanted)[length] == '\0')
            return keep_value(skimmer, kept, path + prefix_length);
    }
    return skip_value(skimmer);
}

/* The opening brace has been taken. With `kept` NULL, nothing inside is wanted. */
static bool skim_object(Skimmer *skimmer, const char *prefix, json_t *kept)
{
    if (take_token(skimmer, '}'))
        return true;
    do {
        if (!take_token(skimmer, '"'))
            return false;
        const char *key = skimmer->next;
        if (!skip_string(skimmer))
            return false;
        size_t key_length = (size_t)(skimmer->next - key) - 1;
        if (!take_token(skimmer, ':'))
            return false;
        if (kept ? !skim_member(skimmer, prefix, key, key_length, kept) : !skip_value(skimmer))
            return false;
    } while (take_token(skimmer, ','));
    return take_token(skimmer, '}');
}

json_t *record_skim(const char *text, size_t length, const char *const *wanted)
{
    Skimmer skimmer = {text, text + length, wanted, 0};
    json_t *kept = json_object();
    bool valid = take_token(&skimmer, '{') && skim_object(&skimmer, "", kept);
    skip_space(&skimmer);
    if (valid && skimmer.next == skimmer.end)
        return kept;
    json_decref(kept);
    return NULL;
}
