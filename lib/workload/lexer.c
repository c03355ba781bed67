/* Splits a workload's text into tokens. */
#include "workload/syntax.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    Source *source;
    const char *next;
    Position position;
} Lexer;

static const char *const pairs[] = {"<=", ">=", "==", "!=", "<<", ">>", "&&", "||"};

/* What text copied from a web page or joined with cat holds: a no-break space, a zero-width
 * space, a byte order mark. */
static const char *const wide_spaces[] = {"\xC2\xA0", "\xE2\x80\x8B", "\xEF\xBB\xBF"};

static const char digits[] = "0123456789";

static void advance(Lexer *lexer, size_t bytes)
{
    for (; bytes > 0; bytes--, lexer->next++) {
        if (*lexer->next == '\n')
            lexer->position = (Position){lexer->position.line + 1, 1};
        else if (((unsigned char)*lexer->next & 0xC0) != 0x80)
            lexer->position.column++;
    }
}

static size_t prefix_length(const char *text, const char *const *prefixes, int count)
{
    for (int i = 0; i < count; i++)
        if (strncmp(text, prefixes[i], strlen(prefixes[i])) == 0)
            return strlen(prefixes[i]);
    return 0;
}

static size_t space_length(const char *text)
{
    if (*text == '#')
        return strcspn(text, "\n");
    return isspace((unsigned char)*text) ? 1 : prefix_length(text, wide_spaces, COUNT(wide_spaces));
}

size_t word_length(const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    return length;
}

static size_t read_number(Lexer *lexer, Token *token)
{
    const char *start = lexer->next;
    bool hexadecimal = start[0] == '0' && tolower((unsigned char)start[1]) == 'x';
    char *end = NULL;
    token->real = strtod(start, &end);
    token->kind = TOKEN_FLOAT;
    if (hexadecimal || end == start + strspn(start, digits)) {
        token->kind = TOKEN_INTEGER;
        token->integer = strtoull(start, &end, hexadecimal ? 16 : 10);
    }
    size_t length = (size_t)(end - start);
    size_t stray = *end == '.' ? 1 + word_length(end + 1) : word_length(end);
    int shown = length + stray < MAX_NAME_LENGTH ? (int)(length + stray) : MAX_NAME_LENGTH;
    if (stray > 0)
        source_fail(lexer->source, token->position, "malformed number `%.*s`", shown, start);
    if (token->kind == TOKEN_FLOAT ? isinf(token->real) : token->integer > (uint64_t)1 << 63)
        source_fail(lexer->source, token->position, "the number `%.*s` is too large for 64 bits",
                    shown, start);
    return length;
}

static void refuse_character(Lexer *lexer)
{
    const char *text = lexer->next;
    int length = 1;
    while (length < 4 && ((unsigned char)text[length] & 0xC0) == 0x80)
        length++;
    if (iscntrl((unsigned char)*text))
        source_fail(lexer->source, lexer->position, "unexpected control character 0x%02X", *text);
    else
        source_fail(lexer->source, lexer->position, "unexpected character `%.*s`%s", length, text,
                    length > 1 ? ": outside comments a workload is ASCII" : "");
}

static Token read_token(Lexer *lexer)
{
    const char *start = lexer->next;
    Token token = {.kind = TOKEN_SYMBOL, .position = lexer->position};
    size_t length = 1;
    if (isdigit((unsigned char)start[*start == '.'])) {
        length = read_number(lexer, &token);
    } else if (word_length(start) > 0) {
        token.kind = TOKEN_NAME;
        length = word_length(start);
        if (length > MAX_NAME_LENGTH)
            source_fail(lexer->source, token.position,
                        "the name is too long: the limit is %d characters", MAX_NAME_LENGTH);
    } else if (prefix_length(start, pairs, COUNT(pairs)) > 0) {
        length = 2;
    } else if (start[0] == '/' && (start[1] == '/' || start[1] == '*')) {
        source_fail(lexer->source, token.position,
                    "unexpected `%.2s`: comments start with `#`, and `/` rounds integers down",
                    start);
    } else if (!strchr("+-*/%&|^<>=!?:,()[]{}", *start)) {
        refuse_character(lexer);
    }
    token.text = arena_string(lexer->source->arena, start, length);
    advance(lexer, length);
    return token;
}

const Token *source_tokens(Source *source)
{
    Lexer lexer = {source, source->text, {1, 1}};
    LIST(Token) tokens = {0};
    Token end = {.kind = TOKEN_END, .text = "", .position = lexer.position};
    while (*lexer.next && !source->error.failed) {
        size_t space = space_length(lexer.next);
        advance(&lexer, space);
        if (space == 0) {
            PUSH(source->arena, tokens, read_token(&lexer));
            end.position = lexer.position;
        }
    }
    PUSH(source->arena, tokens, end);
    return tokens.items;
}
