/* A workload as it was written: names are not yet resolved, and nothing has a type. */
#pragma once

#include "workload/source.h"

/* Keywords are ordinary names here. */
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

typedef enum {
    SYNTAX_INTEGER,
    SYNTAX_FLOAT,
    SYNTAX_NAME,
    SYNTAX_READ,     /* name[operands] */
    SYNTAX_CALL,     /* name(operands) */
    SYNTAX_OPERATOR, /* `op`, spelt `name`, on one or two operands */
    SYNTAX_SELECT,
    SYNTAX_LIST, /* [operands], in a table or of strides */
} SyntaxKind;

typedef struct Syntax {
    SyntaxKind kind;
    const char *name;
    Op op;
    int64_t integer;
    double real;
    LIST(const struct Syntax *) operands;
    int depth;
    Position position;
} Syntax;

/* `name < extent`, or in an input or constant just the extent. */
typedef struct {
    const char *name;
    const Syntax *extent;
    Position position;
} AxisSyntax;

typedef enum {
    STATEMENT_KERNEL,
    STATEMENT_PARAM,
    STATEMENT_SIZE,
    STATEMENT_TENSOR, /* a table is a `let` whose value is a list */
    STATEMENT_DEF,
} StatementKind;

/* One for each name that is defined, so `param A = 1, B = 2` gives two. */
typedef struct {
    StatementKind kind;
    const char *name;
    Position position;
    const Syntax *value; /* of a param, a size's bound, or the body of a tensor or def */
    Role role;
    Type type;
    Reducer reducer;
    int rank;
    LIST(AxisSyntax) axes; /* the dimensions, then the reduction's axes; a def's parameters */
    const Syntax *low, *high, *strides, *over;
    int group; /* its `recur` group, from 1, or 0 */
} Statement;

typedef struct {
    LIST(Statement) statements;
    Position end;
} SyntaxTree;

SyntaxTree syntax_parse(Source *source);

/* Sets the workload's id and family. */
void syntax_identify(Arena *arena, const SyntaxTree *tree, Workload *workload);
