/* The tokens of JSON text, found without building any value. Jansson does all of kiln's parsing;
 * this serves the three jobs for which it is too slow or has no call: reading a few fields
 * (skim.c), passing a record on (output.c), and finding where a record ends (stream.c).
 *
 * It earns its place by speed: reading the fields that ranking needs takes under a tenth of the CPU
 * time of json_loadb. "Speed" in docs/databases.md has the figures and the method. */
#pragma once

#include <stdbool.h>

/* Any other byte, such as a brace, is a token that stands for itself. */
enum {
    TOKEN_END = 256,
    TOKEN_STRING,
    TOKEN_TORN_STRING, /* the text ends inside it */
    TOKEN_INTEGER,
    TOKEN_REAL,
    TOKEN_WORD, /* true, false or null */
};

/* Start with `Scanner scanner = {.next = text, .end = text + length}`. */
typedef struct {
    const char *start, *next; /* the last token is between these */
    const char *end;
    /* Once set, these stay set. Both err on the side of asking Jansson. */
    bool may_be_invalid; /* Jansson might refuse a token */
    bool may_change;     /* Jansson might write a string or an integer differently */
} Scanner;

static inline bool is_json_space(char character)
{
    return character == ' ' || character == '\t' || character == '\r' || character == '\n';
}

/* The parts of scan_token that are not inlined. Each has had its first byte taken. */
int scan_string(Scanner *scanner);
int scan_number_or_word(Scanner *scanner);

/* Takes the next token. It makes progress on any bytes at all. */
static inline int scan_token(Scanner *scanner)
{
    while (scanner->next < scanner->end) {
        scanner->start = scanner->next++;
        char first = *scanner->start;
        if (first == '"')
            return scan_string(scanner);
        if (first == ',' || first == ':' || first == '{' || first == '}' || first == '[' ||
            first == ']')
            return first;
        if (!is_json_space(first))
            return scan_number_or_word(scanner);
    }
    return TOKEN_END;
}
