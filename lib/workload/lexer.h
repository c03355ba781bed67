/* Splits a workload's text into tokens. Keywords are ordinary names here. */
#pragma once

#include "workload/source.h"

typedef enum { TOKEN_END, TOKEN_NAME, TOKEN_INTEGER, TOKEN_FLOAT, TOKEN_SYMBOL } TokenKind;

typedef struct {
    TokenKind kind;
    const char *text;
    uint64_t integer; /* up to 2^63, which only a minus sign can bring into range */
    double real;
    Position position;
} Token;

/* How many letters, digits and underscores `text` starts with. */
size_t word_length(const char *text);

/* The last token is TOKEN_END, placed just after the one before it. */
const Token *source_tokens(Source *source);
