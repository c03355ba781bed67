/* Reads a workload: syntax, then types, then bounds, then ids. */
#include "workload/workload.h"

#include "base/text.h"
#include "workload/prove.h"
#include "workload/typer.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>

const char *op_name(Op op)
{
    static const char *const names[OP_COUNT] = {
        [OP_ADD] = "+",           [OP_SUB] = "-",       [OP_MUL] = "*",       [OP_DIV] = "/",
        [OP_MOD] = "%",           [OP_AND] = "&",       [OP_OR] = "|",        [OP_XOR] = "^",
        [OP_MIN] = "min",         [OP_MAX] = "max",     [OP_POW] = "pow",     [OP_SHL] = "<<",
        [OP_SHR] = ">>",          [OP_LT] = "<",        [OP_LE] = "<=",       [OP_GT] = ">",
        [OP_GE] = ">=",           [OP_EQ] = "==",       [OP_NE] = "!=",       [OP_BOTH] = "&&",
        [OP_EITHER] = "||",       [OP_NOT] = "!",       [OP_NEG] = "-",       [OP_ABS] = "abs",
        [OP_EXP] = "exp",         [OP_LOG] = "log",     [OP_SIN] = "sin",     [OP_COS] = "cos",
        [OP_SQRT] = "sqrt",       [OP_RSQRT] = "rsqrt", [OP_TANH] = "tanh",   [OP_ERF] = "erf",
        [OP_SIGMOID] = "sigmoid", [OP_FLOOR] = "floor", [OP_ROUND] = "round", [OP_ATAN2] = "atan2",
    };
    return names[op];
}

const char *role_name(Role role)
{
    static const char *const names[] = {[ROLE_INPUT] = "input",
                                        [ROLE_CONST] = "const",
                                        [ROLE_LET] = "let",
                                        [ROLE_OUTPUT] = "output"};
    return names[role];
}

const char *reducer_name(Reducer reducer)
{
    static const char *const names[] = {
        [REDUCE_NONE] = "",        [REDUCE_SUM] = "sum", [REDUCE_PROD] = "prod",
        [REDUCE_MAX] = "max",      [REDUCE_MIN] = "min", [REDUCE_ARGMAX] = "argmax",
        [REDUCE_ARGMIN] = "argmin"};
    return names[reducer];
}

int workload_param(const Workload *workload, const char *name)
{
    for (int i = 0; i < workload->params.count; i++)
        if (same_text(workload->params.items[i].name, name))
            return i;
    return -1;
}

int workload_size(const Workload *workload, const char *name)
{
    for (int i = 0; i < workload->sizes.count; i++)
        if (same_text(workload->sizes.items[i].name, name))
            return i;
    return -1;
}

int workload_tensor(const Workload *workload, const char *name)
{
    for (int i = 0; i < workload->tensors.count; i++)
        if (same_text(workload->tensors.items[i].name, name))
            return i;
    return -1;
}

bool param_from_text(const char *text, Param *param)
{
    const char *digits = text + (*text == '-' || *text == '+');
    bool hexadecimal = digits[0] == '0' && tolower((unsigned char)digits[1]) == 'x';
    char *end = NULL;
    errno = 0;
    param->integer = strtoll(text, &end, hexadecimal ? 16 : 10);
    param->is_float = *end != '\0' && !hexadecimal;
    if (!param->is_float)
        return end != text && *end == '\0' && errno == 0;
    param->integer = 0;
    param->real = strtod(text, &end);
    return *end == '\0' && (isfinite(param->real) || same_text(digits, "inf"));
}

bool is_kernel_name(const char *name)
{
    size_t length = word_length(name);
    return length > 0 && length <= MAX_NAME_LENGTH && !name[length] &&
           !isdigit((unsigned char)*name);
}

const char *name_from_path(Arena *arena, const char *path)
{
    const char *file = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    const char *dot = strrchr(file, '.');
    int length = (int)(dot ? (size_t)(dot - file) : strlen(file));
    if (length == 0 || same_text(path, "-"))
        return "kernel";
    char *name =
        arena_format(arena, "%s%.*s", isdigit((unsigned char)*file) ? "kernel_" : "", length, file);
    name[strnlen(name, MAX_NAME_LENGTH)] = '\0';
    for (char *next = name; *next; next++)
        if (!isalnum((unsigned char)*next))
            *next = '_';
    return name;
}

static Strings overridable_names(Arena *arena, const SyntaxTree *tree)
{
    Strings names = {0};
    for (int i = 0; i < tree->statements.count; i++) {
        const Statement *statement = &tree->statements.items[i];
        if (statement->kind == STATEMENT_PARAM || statement->kind == STATEMENT_SIZE)
            PUSH(arena, names, statement->name);
    }
    return names;
}

bool workload_has_param(const char *source, const char *name)
{
    Arena scratch = {0};
    Source text = {.arena = &scratch, .path = "", .text = source};
    SyntaxTree tree = syntax_parse(&text);
    Strings names = overridable_names(&scratch, &tree);
    bool found = is_among(name, &names);
    arena_free(&scratch);
    return found;
}

static Error check_define(const Source *source, const Strings *names, const char *name)
{
    if (is_among(name, names))
        return success();
    Text known = {.arena = source->arena};
    for (int i = 0; i < names->count; i++)
        text_add(&known, "%s%s", i ? ", " : "", names->items[i]);
    return failure("%s: unknown name `%.64s`: there is no such param (the workload has %.300s)%s",
                   source->path, name, names->count ? text_string(&known) : "none",
                   source_suggestion(source->arena, name, names));
}

static Error read_source(Source *source, Arena *arena, const Param *defines, int define_count,
                         Workload *workload)
{
    SyntaxTree tree = syntax_parse(source);
    TRY(source->error);
    Strings names = overridable_names(source->arena, &tree);
    for (int i = 0; i < define_count; i++)
        TRY(check_define(source, &names, defines[i].name));
    Typer typer = {.source = source, .arena = arena, .tree = &tree, .workload = workload};
    typer_define_all(&typer, defines, define_count);
    TRY(source->error);
    workload_prove_bounds(source, arena, workload);
    TRY(source->error);
    syntax_identify(source->arena, &tree, workload);
    for (int i = 0; i < source->warnings.count; i++)
        PUSH(arena, workload->warnings, arena_text(arena, source->warnings.items[i]));
    return success();
}

Error workload_parse(Arena *arena, const char *path, const char *source, const Param *defines,
                     int define_count, Workload **workload)
{
    size_t length = strlen(source);
    if (length > MAX_SOURCE_BYTES)
        return failure("%s: the workload is too large: the limit is %d bytes", path,
                       MAX_SOURCE_BYTES);
    Workload *result = NEW(arena, Workload);
    Arena scratch = {0};
    Source text = {
        .arena = &scratch, .path = same_text(path, "-") ? "stdin" : path, .text = source};
    Error error = read_source(&text, arena, defines, define_count, result);
    arena_free(&scratch);
    TRY(error);
    result->source = arena_string(arena, source, length);
    if (!result->name)
        result->name = name_from_path(arena, path);
    *workload = result;
    return success();
}
