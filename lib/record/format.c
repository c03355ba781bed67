#include "record/format.h"

#include "record/scanner.h"
#include "record/skim.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_REAL = 32 }; /* once respelled */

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
    size_t sign = *real == '-';
    if (is_spelled_well(real + sign, length - sign))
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

/* Drops the space between tokens and respells the reals. */
static char *respell(Scanner *scanner, size_t *length)
{
    /* The worst growth is from "1e14," to 100000000000000.0 and its comma. */
    char *line = malloc((4 * (size_t)(scanner->end - scanner->next)) + LONGEST_REAL);
    if (!line)
        return NULL;
    char *to = line;
    for (int token = scan_token(scanner); token != TOKEN_END; token = scan_token(scanner)) {
        size_t size = (size_t)(scanner->next - scanner->start);
        to = token == TOKEN_REAL ? copy_real(to, scanner->start, size)
                                 : mempcpy(to, scanner->start, size);
    }
    *to++ = '\n';
    *length = (size_t)(to - line);
    return line;
}

char *format_line(const json_t *record, size_t *length)
{
    char *json = json_dumps(record, JSON_COMPACT | JSON_ENSURE_ASCII);
    char *line = json ? respell(&(Scanner){.next = json, .end = strchr(json, '\0')}, length) : NULL;
    free(json);
    return line;
}

char *format_text(const char *text, size_t text_length, size_t *length)
{
    Scanner scanner = {.next = text, .end = text + text_length};
    char *line = respell(&scanner, length);
    if (!scanner.may_change)
        return line;
    free(line);
    json_error_t problem;
    json_t *record = record_parse(text, text_length, &problem);
    line = format_line(record, length);
    json_decref(record);
    return line;
}
