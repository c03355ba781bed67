#include "record/format.h"

#include "record/skim.h"

#include <ctype.h>
#include <float.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Of a real that has been respelled, and of an integer that is sure to fit in 64 bits. */
enum { LONGEST_REAL = 32, LONGEST_INTEGER = 18 };

/* Most reals were written by kiln, and converting them there and back is slow. This knows the
 * common forms of "%.15g": 0.00123 and 1.23e-05. */
static bool is_spelled_well(const char *real, size_t length)
{
    size_t mantissa = strspn(real, "0123456789.");
    if (mantissa > DBL_DIG + 1 || real[mantissa - 1] == '0')
        return false;
    if (mantissa == length)
        return strncmp(real, "0.0000", 6) != 0;
    const char *exponent = real + mantissa;
    return real[0] != '0' && (mantissa == 1 || real[1] == '.') && length == mantissa + 4 &&
           strncmp(exponent, "e-", 2) == 0 && strncmp(exponent, "e-05", 4) >= 0;
}

/* Jansson prints 0.1 as 0.10000000000000001. Returns the end of what it wrote. */
static char *copy_real(char *to, const char *real, size_t length)
{
    if (is_spelled_well(real, length))
        return mempcpy(to, real, length);
    double value = strtod(real, NULL);
    int written = 0;
    for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        written = snprintf(to, LONGEST_REAL, "%.*g", digits, value);
        if (strtod(to, NULL) == value)
            break;
    }
    return strpbrk(to, ".e") ? to + written : stpcpy(to + written, ".0");
}

/* `string` starts at its opening quote. */
static size_t string_length(const char *string)
{
    const char *next = string + 1;
    for (;;) {
        next += strcspn(next, "\"\\");
        if (*next == '"')
            return (size_t)(next - string) + 1;
        next += 2;
    }
}

/* Drops the space between tokens and respells the reals. Sets `doubtful` if there
 * is an integer that parsing might have changed. */
static char *respell(const char *json, size_t *length, bool *doubtful)
{
    /* The worst growth is from "1e14," to 100000000000000.0 and its comma. */
    char *line = malloc((4 * strlen(json)) + LONGEST_REAL);
    char *to = line;
    for (const char *from = json; line && *from;) {
        size_t size = *from == '"' ? string_length(from) : strspn(from, "0123456789");
        bool is_number = isdigit((unsigned char)*from);
        if (is_number && from[size] && strchr(".eE", from[size])) {
            size = strspn(from, "0123456789.eE+-");
            to = copy_real(to, from, size);
        } else if (size > 0) {
            *doubtful |= is_number && (size > LONGEST_INTEGER || (*from == '0' && from[-1] == '-'));
            to = mempcpy(to, from, size);
        } else if (!isspace((unsigned char)*from)) {
            *to++ = *from;
        }
        from += size > 0 ? size : 1;
    }
    if (line) {
        *to++ = '\n';
        *length = (size_t)(to - line);
    }
    return line;
}

char *format_line(const json_t *record, size_t *length)
{
    char *json = json_dumps(record, JSON_COMPACT | JSON_ENSURE_ASCII);
    bool doubtful = false;
    char *line = json ? respell(json, length, &doubtful) : NULL;
    free(json);
    return line;
}

/* Whether its strings are already as Jansson would write them. */
static bool has_plain_strings(const char *text, size_t length)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < length; i += sizeof bits) {
        uint64_t word = 0;
        memcpy(&word, text + i, length - i < sizeof word ? length - i : sizeof word);
        bits |= word;
    }
    if (bits & UINT64_C(0x8080808080808080))
        return false;
    for (const char *escape = strchr(text, '\\'); escape; escape = strchr(escape + 2, '\\'))
        if (escape[1] == 'u' || escape[1] == '/')
            return false;
    return true;
}

char *format_text(const char *text, size_t text_length, size_t *length)
{
    char *json = strndup(text, text_length);
    bool doubtful = !json || !has_plain_strings(json, text_length);
    char *line = doubtful ? NULL : respell(json, length, &doubtful);
    free(json);
    if (!doubtful)
        return line;
    free(line);
    json_error_t problem;
    json_t *record = record_parse(text, text_length, &problem);
    line = format_line(record, length);
    json_decref(record);
    return line;
}
