#include "record/scanner.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

/* With no more digits than these, a number fits in a double, and an integer in 64 bits. */
enum { SAFE_DIGITS = 100, SAFE_EXPONENT_DIGITS = 2, SAFE_INTEGER_DIGITS = 18 };

static bool take(Scanner *scanner, char character)
{
    bool found = scanner->next < scanner->end && *scanner->next == character;
    scanner->next += found;
    return found;
}

/* `code` follows a backslash. NUL and surrogates have rules of their own, left to Jansson. */
static bool is_safe_escape(const char *code, const char *end)
{
    if (*code != 'u')
        return *code && strchr("n\"\\/bfrt", *code);
    for (int index = 1; index <= 4; index++)
        if (code + index == end || !isxdigit((unsigned char)code[index]))
            return false;
    return memcmp(code, "u0000", 5) != 0 && tolower(code[1]) != 'd';
}

/* Whether all eight bytes are printable ASCII, and neither a quote nor a backslash. A byte that is
 * not sets the top bit of its own place, or of a higher one, in one of the terms. */
static bool are_plain(const char *characters)
{
    const uint64_t ones = UINT64_C(0x0101010101010101);
    uint64_t word = 0;
    memcpy(&word, characters, sizeof word);
    uint64_t marks = word | (word - (ones * ' ')) | ((word ^ (ones * '"')) - ones) |
                     ((word ^ (ones * '\\')) - ones);
    return (marks & (ones * 0x80)) == 0;
}

static bool is_plain(unsigned char character)
{
    return character >= ' ' && character < 0x80 && character != '"' && character != '\\';
}

int scan_string(Scanner *scanner)
{
    const char *end = scanner->end;
    for (const char *next = scanner->next;; next++) {
        while (end - next >= 8 && are_plain(next))
            next += 8;
        while (next < end && is_plain((unsigned char)*next))
            next++;
        if (next == end) {
            scanner->next = end;
            return TOKEN_TORN_STRING;
        }
        if (*next == '"') {
            scanner->next = next + 1;
            return TOKEN_STRING;
        }
        if (*next == '\\' && next + 1 < end) {
            next++;
            scanner->may_be_invalid |= !is_safe_escape(next, end);
            scanner->may_change |= *next == 'u' || *next == '/';
        } else {
            scanner->may_be_invalid = scanner->may_change = true;
        }
    }
}

static long take_digits(Scanner *scanner, long safe)
{
    const char *next = scanner->next;
    while (next < scanner->end && *next >= '0' && *next <= '9')
        next++;
    long count = next - scanner->next;
    scanner->next = next;
    scanner->may_be_invalid |= count == 0 || count > safe;
    return count;
}

static int scan_number(Scanner *scanner)
{
    scanner->next = scanner->start;
    bool negative = take(scanner, '-');
    bool zero = take(scanner, '0');
    long digits = zero ? 1 : take_digits(scanner, SAFE_DIGITS);
    const char *integer_end = scanner->next;
    if (take(scanner, '.'))
        take_digits(scanner, SAFE_DIGITS);
    if (take(scanner, 'e') || take(scanner, 'E')) {
        if (!take(scanner, '-'))
            take(scanner, '+');
        take_digits(scanner, SAFE_EXPONENT_DIGITS);
    }
    if (scanner->next > integer_end)
        return TOKEN_REAL;
    scanner->may_change |= digits > SAFE_INTEGER_DIGITS || (negative && zero);
    return TOKEN_INTEGER;
}

int scan_number_or_word(Scanner *scanner)
{
    unsigned char first = (unsigned char)*scanner->start;
    if (first == '-' || (first >= '0' && first <= '9'))
        return scan_number(scanner);
    const char *word = first == 't' ? "true" : first == 'f' ? "false" : "null";
    size_t length = strlen(word);
    if ((size_t)(scanner->end - scanner->start) < length ||
        memcmp(scanner->start, word, length) != 0)
        return first;
    scanner->next = scanner->start + length;
    return TOKEN_WORD;
}
