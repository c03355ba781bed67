/* Recursive descent over this grammar, in which lists may end with a comma:
 *
 *   statement = "kernel" name | "param" name "=" expr, ... | "size" name "<=" expr, ...
 *             | ("input" | "const") name ":" type list ["stride" list] ["in" list]
 *             | "table" name ":" type list "=" list
 *             | "def" name "(" name, ... ")" "=" expr
 *             | stage | "recur" "{" stage ... "}"
 *   stage     = ("let" | "output") name ":" type "[" axis, ... "]" ["stride" list] ["over" name]
 *               "=" [reducer "over" axis, ... ":"] expr
 *   axis      = name "<" expr        (of operators that bind tighter than "<")
 *   list      = "[" (expr | list), ... "]"
 */
#include "base/text.h"
#include "workload/syntax.h"

#include <math.h>

typedef struct {
    Source *source;
    const Token *first, *next;
    int nesting, groups;
    SyntaxTree tree;
} Parser;

enum { LOOSEST = 1, SHIFTS = 8 };

static const int precedence[OP_COUNT] = {
    [OP_EITHER] = LOOSEST, [OP_BOTH] = 2, [OP_OR] = 3,  [OP_XOR] = 4,  [OP_AND] = 5,  [OP_EQ] = 6,
    [OP_NE] = 6,           [OP_LT] = 7,   [OP_LE] = 7,  [OP_GT] = 7,   [OP_GE] = 7,   [OP_SHL] = 8,
    [OP_SHR] = 8,          [OP_ADD] = 9,  [OP_SUB] = 9, [OP_MUL] = 10, [OP_DIV] = 10, [OP_MOD] = 10,
};

/* After an error the text seems to have ended, which ends every loop. */
static const Token *peek(const Parser *parser)
{
    static const Token end = {.kind = TOKEN_END, .text = ""};
    return parser->source->error.failed ? &end : parser->next;
}

static const Token *take(Parser *parser)
{
    const Token *token = peek(parser);
    parser->next += token->kind != TOKEN_END;
    return token;
}

static bool at(const Parser *parser, const char *text)
{
    return same_text(peek(parser)->text, text);
}

static bool accept_token(Parser *parser, const char *text)
{
    bool found = at(parser, text);
    parser->next += found;
    return found;
}

/* What is missing at the end of a line is pointed at there, not on the line after. */
static void refuse_next(Parser *parser, const char *complaint)
{
    const Token *token = peek(parser);
    Position position = token->position;
    if (token != parser->next)
        return;
    if (token > parser->first && token[-1].position.line < position.line) {
        position = token[-1].position;
        position.column += (int)strlen(token[-1].text);
    }
    if (token->kind == TOKEN_END)
        source_fail(parser->source, position, "%s, found the end of the file", complaint);
    else
        source_fail(parser->source, position, "%s, found `%.64s`", complaint, token->text);
}

static void expect(Parser *parser, const char *text)
{
    if (!accept_token(parser, text))
        refuse_next(parser, arena_format(parser->source->arena, "%sexpected `%s`",
                                         strchr("[](){}", *text) ? "missing bracket: " : "", text));
}

static const char *expect_name(Parser *parser, const char *complaint)
{
    if (peek(parser)->kind != TOKEN_NAME)
        refuse_next(parser, complaint);
    return take(parser)->text;
}

/* Drives a loop over a list: whether an item follows the `count` that have been read. */
static bool more_items(Parser *parser, int count, const char *closer)
{
    if ((count == 0 || accept_token(parser, ",")) && !at(parser, closer) &&
        peek(parser)->kind != TOKEN_END)
        return true;
    expect(parser, closer);
    return false;
}

static Syntax *new_syntax(const Parser *parser, SyntaxKind kind, const Token *token)
{
    Syntax *syntax = NEW(parser->source->arena, Syntax);
    *syntax = (Syntax){.kind = kind, .name = token->text, .depth = 1, .position = token->position};
    return syntax;
}

static void refuse_depth(Parser *parser, Position position)
{
    source_fail(parser->source, position,
                "the expression is nested too deeply: the limit is %d levels, and each operator "
                "of a chain is one; split it with `let`",
                MAX_NESTING);
}

static void add_operand(Parser *parser, Syntax *syntax, const Syntax *operand)
{
    PUSH(parser->source->arena, syntax->operands, operand);
    if (operand->depth >= syntax->depth)
        syntax->depth = operand->depth + 1;
    if (syntax->depth > MAX_NESTING)
        refuse_depth(parser, syntax->position);
}

static const Syntax *nested(Parser *parser, const Syntax *(*parse)(Parser *))
{
    if (++parser->nesting > MAX_NESTING)
        refuse_depth(parser, peek(parser)->position);
    const Syntax *syntax = parse(parser);
    parser->nesting--;
    return syntax;
}

static const Syntax *parse_expression(Parser *parser);

static const Syntax *parse_number(Parser *parser, bool negated)
{
    const Token *token = take(parser);
    Syntax *number =
        new_syntax(parser, token->kind == TOKEN_FLOAT ? SYNTAX_FLOAT : SYNTAX_INTEGER, token);
    if (token->integer > INT64_MAX && !negated)
        source_fail(parser->source, token->position, "the number `%.64s` is too large for 64 bits",
                    token->text);
    number->integer = (int64_t)token->integer;
    number->real = token->real;
    return number;
}

static const Syntax *parse_named(Parser *parser)
{
    Syntax *syntax = new_syntax(parser, SYNTAX_NAME, take(parser));
    if (at(parser, "[") || at(parser, "(")) {
        syntax->kind = *take(parser)->text == '[' ? SYNTAX_READ : SYNTAX_CALL;
        while (more_items(parser, syntax->operands.count, syntax->kind == SYNTAX_READ ? "]" : ")"))
            add_operand(parser, syntax, nested(parser, parse_expression));
    } else if (at(parser, "over")) {
        source_fail(parser->source, syntax->position,
                    "a reduction is `sum`, `prod`, `max`, `min`, `argmax` or `argmin`, and stands "
                    "only at the top of a definition: give it a `let` of its own");
    } else if (same_text(syntax->name, "inf")) {
        syntax->kind = SYNTAX_FLOAT;
        syntax->real = INFINITY;
    }
    return syntax;
}

static const Syntax *parse_unary(Parser *parser)
{
    if (accept_token(parser, "+"))
        return nested(parser, parse_unary);
    if (at(parser, "-") || at(parser, "!")) {
        Syntax *syntax = new_syntax(parser, SYNTAX_OPERATOR, take(parser));
        syntax->op = *syntax->name == '-' ? OP_NEG : OP_NOT;
        if (syntax->op == OP_NEG && peek(parser)->integer > INT64_MAX)
            return parse_number(parser, true); /* -2^63 has the bits of 2^63 */
        add_operand(parser, syntax, nested(parser, parse_unary));
        return syntax;
    }
    if (accept_token(parser, "(")) {
        const Syntax *inner = nested(parser, parse_expression);
        expect(parser, ")");
        return inner;
    }
    if (peek(parser)->kind == TOKEN_NAME)
        return parse_named(parser);
    if (peek(parser)->kind != TOKEN_INTEGER && peek(parser)->kind != TOKEN_FLOAT)
        refuse_next(parser, "expected a value");
    return parse_number(parser, false);
}

static bool at_operator(const Parser *parser, int loosest, Op *op)
{
    for (int i = 0; i < OP_COUNT; i++) {
        *op = (Op)i;
        if (precedence[i] >= loosest && at(parser, op_name(*op)))
            return true;
    }
    return false;
}

static const Syntax *parse_binary(Parser *parser, int loosest)
{
    const Syntax *left = parse_unary(parser);
    Op op = OP_ADD;
    while (at_operator(parser, loosest, &op)) {
        Syntax *syntax = new_syntax(parser, SYNTAX_OPERATOR, take(parser));
        syntax->op = op;
        add_operand(parser, syntax, left);
        add_operand(parser, syntax, parse_binary(parser, precedence[op] + 1));
        left = syntax;
    }
    return left;
}

static const Syntax *parse_expression(Parser *parser)
{
    const Syntax *condition = parse_binary(parser, LOOSEST);
    if (!at(parser, "?"))
        return condition;
    Syntax *select = new_syntax(parser, SYNTAX_SELECT, take(parser));
    add_operand(parser, select, condition);
    add_operand(parser, select, nested(parser, parse_expression));
    expect(parser, ":");
    add_operand(parser, select, nested(parser, parse_expression));
    return select;
}

static const Syntax *parse_list(Parser *parser)
{
    Syntax *list = new_syntax(parser, SYNTAX_LIST, peek(parser));
    expect(parser, "[");
    while (more_items(parser, list->operands.count, "]"))
        add_operand(parser, list, nested(parser, at(parser, "[") ? parse_list : parse_expression));
    return list;
}

static void refuse_scatter(Parser *parser, Position position)
{
    source_fail(parser->source, position,
                "elements are defined, not assigned: write a scatter as a sum, as in "
                "`output H: f32[b < B] = sum over i < N: Bin[i] == b ? W[i] : 0`");
}

static int parse_axes(Parser *parser, Statement *tensor, bool named, const char *closer)
{
    int count = 0;
    for (; more_items(parser, count, closer); count++) {
        AxisSyntax axis = {.position = peek(parser)->position};
        if (named) {
            axis.name = expect_name(parser, "expected an axis, as in `i < N`");
            if (at(parser, "["))
                refuse_scatter(parser, axis.position);
            expect(parser, "<");
        }
        axis.extent = named ? parse_binary(parser, SHIFTS) : parse_expression(parser);
        PUSH(parser->source->arena, tensor->axes, axis);
    }
    return count;
}

static void parse_range(Parser *parser, Statement *tensor)
{
    expect(parser, "[");
    tensor->low = parse_expression(parser);
    expect(parser, ",");
    tensor->high = parse_expression(parser);
    accept_token(parser, ",");
    expect(parser, "]");
}

static void parse_reduction(Parser *parser, Statement *tensor)
{
    for (int reducer = REDUCE_SUM; reducer <= REDUCE_ARGMIN; reducer++)
        if (at(parser, reducer_name((Reducer)reducer)) && same_text(parser->next[1].text, "over"))
            tensor->reducer = (Reducer)reducer;
    if (tensor->reducer == REDUCE_NONE)
        return;
    parser->next += 2;
    if (at(parser, ":"))
        refuse_next(parser, "expected an axis, as in `k < K`");
    int count = parse_axes(parser, tensor, true, ":");
    if (count > 1 && finds_index(tensor->reducer))
        source_fail(parser->source, tensor->axes.items[tensor->rank + 1].position,
                    "`%s` gives one index, so it takes one axis", reducer_name(tensor->reducer));
    if (count > MAX_REDUCE_AXES)
        source_fail(parser->source, tensor->position,
                    "`%s` reduces over too many axes: the limit is %d", tensor->name,
                    MAX_REDUCE_AXES);
}

static Statement begin_statement(Parser *parser, StatementKind kind)
{
    Statement statement = {.kind = kind, .position = peek(parser)->position};
    statement.name = expect_name(parser, "expected a name");
    return statement;
}

static Statement parse_heading(Parser *parser, Role role, bool named)
{
    Statement tensor = begin_statement(parser, STATEMENT_TENSOR);
    tensor.role = role;
    if (at(parser, "[") && peek(parser)[1].kind == TOKEN_NAME &&
        same_text(peek(parser)[2].text, "["))
        refuse_scatter(parser, peek(parser)->position);
    if (at(parser, "[") && named)
        refuse_next(parser, "expected the type and then the axes, as in `Y: f32[i < N]`");
    expect(parser, ":");
    if (!type_from_name(peek(parser)->text, &tensor.type))
        refuse_next(parser, "unknown type: expected f64, f32, f16, bf16, i64, i32, i16, i8, u32, "
                            "u16 or u8");
    const char *type = take(parser)->text;
    if (!accept_token(parser, "["))
        refuse_next(parser, arena_format(parser->source->arena,
                                         "missing bracket: a single number is `%s[]`, so "
                                         "expected `[`",
                                         type));
    tensor.rank = parse_axes(parser, &tensor, named, "]");
    if (tensor.rank > MAX_RANK)
        source_fail(parser->source, tensor.position, "`%s` has rank %d: the limit is %d",
                    tensor.name, tensor.rank, MAX_RANK);
    return tensor;
}

static void parse_tensor(Parser *parser, Role role, int group)
{
    bool computed = role == ROLE_LET || role == ROLE_OUTPUT;
    Statement tensor = parse_heading(parser, role, computed);
    tensor.group = group;
    if (accept_token(parser, "stride"))
        tensor.strides = parse_list(parser);
    if (computed && accept_token(parser, "over")) {
        tensor.over = new_syntax(parser, SYNTAX_NAME, peek(parser));
        expect_name(parser, "expected the name of an input");
    }
    if (computed && at(parser, "+"))
        refuse_scatter(parser, peek(parser)->position);
    if (computed) {
        expect(parser, "=");
        parse_reduction(parser, &tensor);
        tensor.value = parse_expression(parser);
    } else if (accept_token(parser, "in")) {
        parse_range(parser, &tensor);
    }
    PUSH(parser->source->arena, parser->tree.statements, tensor);
}

static void parse_table(Parser *parser)
{
    Statement table = parse_heading(parser, ROLE_LET, false);
    expect(parser, "=");
    table.value = parse_list(parser);
    PUSH(parser->source->arena, parser->tree.statements, table);
}

static void parse_def(Parser *parser)
{
    Statement def = begin_statement(parser, STATEMENT_DEF);
    expect(parser, "(");
    while (more_items(parser, def.axes.count, ")")) {
        AxisSyntax parameter = {.position = peek(parser)->position};
        parameter.name = expect_name(parser, "expected the name of a parameter");
        PUSH(parser->source->arena, def.axes, parameter);
    }
    expect(parser, "=");
    def.value = parse_expression(parser);
    PUSH(parser->source->arena, parser->tree.statements, def);
}

static void parse_group(Parser *parser)
{
    int group = ++parser->groups;
    expect(parser, "{");
    do {
        bool is_let = accept_token(parser, role_name(ROLE_LET));
        if (!is_let && !accept_token(parser, role_name(ROLE_OUTPUT)))
            refuse_next(parser, "expected `let` or `output` in the `recur` group");
        parse_tensor(parser, is_let ? ROLE_LET : ROLE_OUTPUT, group);
    } while (!at(parser, "}") && peek(parser)->kind != TOKEN_END);
    expect(parser, "}");
}

static void parse_values(Parser *parser, StatementKind kind, const char *sign)
{
    do {
        Statement statement = begin_statement(parser, kind);
        expect(parser, sign);
        statement.value = parse_expression(parser);
        PUSH(parser->source->arena, parser->tree.statements, statement);
    } while (accept_token(parser, ","));
}

static void refuse_statement(Parser *parser)
{
    const Token *token = peek(parser);
    if (token->kind == TOKEN_NAME && same_text(token[1].text, "["))
        refuse_scatter(parser, token->position);
    if (at(parser, "]") || at(parser, ")") || at(parser, "}"))
        source_fail(parser->source, token->position, "missing bracket: this `%s` closes nothing",
                    token->text);
    source_fail(parser->source, token->position,
                "expected `kernel`, `param`, `size`, `input`, `const`, `table`, `def`, `recur`, "
                "`let` or `output`, found `%.64s`",
                token->text);
}

static void parse_statement(Parser *parser)
{
    for (int role = ROLE_INPUT; role <= ROLE_OUTPUT; role++) {
        if (accept_token(parser, role_name((Role)role))) {
            parse_tensor(parser, (Role)role, 0);
            return;
        }
    }
    if (accept_token(parser, "kernel"))
        PUSH(parser->source->arena, parser->tree.statements,
             begin_statement(parser, STATEMENT_KERNEL));
    else if (accept_token(parser, "param"))
        parse_values(parser, STATEMENT_PARAM, "=");
    else if (accept_token(parser, "size"))
        parse_values(parser, STATEMENT_SIZE, "<=");
    else if (accept_token(parser, "table"))
        parse_table(parser);
    else if (accept_token(parser, "def"))
        parse_def(parser);
    else if (accept_token(parser, "recur"))
        parse_group(parser);
    else
        refuse_statement(parser);
}

SyntaxTree syntax_parse(Source *source)
{
    const Token *tokens = source_tokens(source);
    Parser parser = {.source = source, .first = tokens, .next = tokens};
    while (peek(&parser)->kind != TOKEN_END)
        parse_statement(&parser);
    parser.tree.end = peek(&parser)->position;
    return parser.tree;
}
