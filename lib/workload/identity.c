/* A workload's ids. Users store them, so the text that is hashed must never change. That is why it
 * comes from the syntax, which no improvement to typing or folding can touch, and holds only the
 * language's own words.
 *
 * The family's text has a line for each size, def and tensor, in order, with expressions in prefix
 * form. The id's text adds a line for each param and size with its value, sorted by name. */
#include "base/text.h"
#include "workload/syntax.h"

#include <inttypes.h>
#include <stdlib.h>

static void add_real(Text *text, double real)
{
    uint64_t bits = 0;
    memcpy(&bits, &real, sizeof bits);
    text_add(text, " #%016" PRIx64, bits);
}

static void add_syntax(Text *text, const Syntax *syntax)
{
    if (syntax->kind == SYNTAX_INTEGER) {
        text_add(text, " %" PRId64, syntax->integer);
    } else if (syntax->kind == SYNTAX_FLOAT) {
        add_real(text, syntax->real);
    } else if (syntax->kind == SYNTAX_NAME) {
        text_add(text, " %s", syntax->name);
    } else {
        text_add(text, syntax->kind == SYNTAX_READ ? " [%s" : " (%s", syntax->name);
        for (int i = 0; i < syntax->operands.count; i++)
            add_syntax(text, syntax->operands.items[i]);
        text_add(text, syntax->kind == SYNTAX_READ ? "]" : ")");
    }
}

static void add_axes(Text *text, const Statement *tensor, int first, int end)
{
    text_add(text, " {");
    for (int i = first; i < end; i++) {
        if (tensor->axes.items[i].name)
            text_add(text, " %s <", tensor->axes.items[i].name);
        add_syntax(text, tensor->axes.items[i].extent);
    }
    text_add(text, " }");
}

static void add_tensor(Text *text, const Statement *tensor)
{
    if (tensor->group)
        text_add(text, "recur %d ", tensor->group);
    text_add(text, "%s %s %s", role_name(tensor->role), tensor->name, type_info[tensor->type].name);
    add_axes(text, tensor, 0, tensor->rank);
    if (tensor->strides) {
        text_add(text, " stride");
        add_syntax(text, tensor->strides);
    }
    if (tensor->over)
        text_add(text, " over %s", tensor->over->name);
    if (tensor->low) {
        text_add(text, " in");
        add_syntax(text, tensor->low);
        add_syntax(text, tensor->high);
    }
    if (tensor->reducer != REDUCE_NONE) {
        text_add(text, " %s", reducer_name(tensor->reducer));
        add_axes(text, tensor, tensor->rank, tensor->axes.count);
    }
    if (tensor->value) {
        text_add(text, " =");
        add_syntax(text, tensor->value);
    }
    text_add(text, "\n");
}

static void add_statement(Text *text, const Statement *statement, const Workload *workload)
{
    if (statement->kind == STATEMENT_TENSOR) {
        add_tensor(text, statement);
    } else if (statement->kind == STATEMENT_DEF) {
        text_add(text, "def %s", statement->name);
        for (int i = 0; i < statement->axes.count; i++)
            text_add(text, " %s", statement->axes.items[i].name);
        text_add(text, " =");
        add_syntax(text, statement->value);
        text_add(text, "\n");
    } else if (statement->kind == STATEMENT_SIZE) {
        text_add(text, "size %s\n", statement->name);
    } else if (statement->kind == STATEMENT_PARAM &&
               workload_param(workload, statement->name) < 0) {
        /* It follows a size, so it is a part of the computation and not a value. */
        text_add(text, "param %s =", statement->name);
        add_syntax(text, statement->value);
        text_add(text, "\n");
    }
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const Param *)left)->name, ((const Param *)right)->name);
}

static void add_values(Text *text, const Workload *workload)
{
    Param *values = NEW_ARRAY(text->arena, Param, workload->params.count + workload->sizes.count);
    int count = 0;
    for (int i = 0; i < workload->params.count; i++)
        values[count++] = workload->params.items[i];
    for (const Size *size = workload->sizes.items;
         count < workload->params.count + workload->sizes.count; size++)
        values[count++] = (Param){.name = size->name, .integer = size->bound};
    qsort(values, (size_t)count, sizeof *values, compare_names);
    for (int i = 0; i < count; i++) {
        text_add(text, "value %s", values[i].name);
        if (values[i].is_float)
            add_real(text, values[i].real);
        else
            text_add(text, " %" PRId64, values[i].integer);
        text_add(text, "\n");
    }
}

void syntax_identify(Arena *arena, const SyntaxTree *tree, Workload *workload)
{
    Text text = {.arena = arena};
    for (int i = 0; i < tree->statements.count; i++)
        add_statement(&text, &tree->statements.items[i], workload);
    workload->family = id_of_text(text_string(&text));
    text_add(&text, "values\n");
    add_values(&text, workload);
    workload->id = id_of_text(text_string(&text));
}
