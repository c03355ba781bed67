#include "record/skim.h"

#include "record/scanner.h"

#include <string.h>

/* Far beyond any record of kiln's. What is deeper, or has a longer name, is left to Jansson. */
enum { DEEPEST = 64, LONGEST_PATH = 64 };

typedef struct {
    Scanner scanner;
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

static bool skim_object(Skimmer *skimmer, const char *prefix, json_t *kept);
static bool skip_array(Skimmer *skimmer);

/* Here and below, `token` is the value's first, and has been taken. */
static bool skip_value(Skimmer *skimmer, int token)
{
    if (token != '{' && token != '[')
        return token == TOKEN_STRING || token == TOKEN_INTEGER || token == TOKEN_REAL ||
               token == TOKEN_WORD;
    bool valid = ++skimmer->depth < DEEPEST &&
                 (token == '{' ? skim_object(skimmer, "", NULL) : skip_array(skimmer));
    skimmer->depth--;
    return valid;
}

static bool skip_array(Skimmer *skimmer)
{
    int token = scan_token(&skimmer->scanner);
    if (token == ']')
        return true;
    for (; skip_value(skimmer, token); token = scan_token(&skimmer->scanner)) {
        token = scan_token(&skimmer->scanner);
        if (token != ',')
            return token == ']';
    }
    return false;
}

static bool keep_value(Skimmer *skimmer, int token, json_t *kept, const char *key)
{
    const char *start = skimmer->scanner.start;
    if (!skip_value(skimmer, token))
        return false;
    size_t length = (size_t)(skimmer->scanner.next - start);
    /* Most are ids, and starting the parser costs more than all the skimming of a line. */
    json_t *value = token == TOKEN_STRING && !memchr(start, '\\', length)
                        ? json_stringn_nocheck(start + 1, length - 2)
                        : json_loadb(start, length, JSON_DECODE_ANY, NULL);
    return value && json_object_set_new_nocheck(kept, key, value) == 0;
}

/* Skims a member, whose key has been taken, of the object that `prefix` ("" or "task.") names. */
static bool skim_member(Skimmer *skimmer, const char *prefix, json_t *kept)
{
    const char *key = skimmer->scanner.start + 1;
    size_t key_length = (size_t)(skimmer->scanner.next - key) - 1;
    if (skimmer->scanner.may_be_invalid || scan_token(&skimmer->scanner) != ':')
        return false;
    int token = scan_token(&skimmer->scanner);
    if (!kept)
        return skip_value(skimmer, token);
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
        if (is_parent && token == '{') {
            json_t *inner = json_object();
            if (json_object_set_new_nocheck(kept, path + prefix_length, inner) != 0)
                return false;
            path[length] = '.';
            return skim_object(skimmer, path, inner);
        }
        if (is_parent || (*wanted)[length] == '\0')
            return keep_value(skimmer, token, kept, path + prefix_length);
    }
    return skip_value(skimmer, token);
}

/* The opening brace has been taken. With `kept` NULL, nothing inside is wanted. */
static bool skim_object(Skimmer *skimmer, const char *prefix, json_t *kept)
{
    int token = scan_token(&skimmer->scanner);
    if (token == '}')
        return true;
    for (; token == TOKEN_STRING && skim_member(skimmer, prefix, kept);
         token = scan_token(&skimmer->scanner)) {
        token = scan_token(&skimmer->scanner);
        if (token != ',')
            return token == '}';
    }
    return false;
}

json_t *record_skim(const char *text, size_t length, const char *const *wanted)
{
    Skimmer skimmer = {{.next = text, .end = text + length}, wanted, 0};
    json_t *kept = json_object();
    if (scan_token(&skimmer.scanner) == '{' && skim_object(&skimmer, "", kept) &&
        scan_token(&skimmer.scanner) == TOKEN_END && !skimmer.scanner.may_be_invalid)
        return kept;
    json_decref(kept);
    return NULL;
}
