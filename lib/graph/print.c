/* Formulas and nodes in the workload language. */
#include "graph/graph.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const char axis_names[GRAPH_AXES + 1] = "ijklmnoprstuvwxy";

enum { SELECTS = 1, SHIFTS = 9, PREFIXES = 12, WHOLE = 13 };

/* How tightly it binds. */
static int level_of(Formula formula)
{
    static const char *const levels[] = {
        " ?: ",    " || ",        " && ",    " | ",   " ^ ",    " & ",
        " == != ", " < <= > >= ", " << >> ", " + - ", " * / % "};
    if (formula->kind != FORMULA_CALL)
        return WHOLE;
    char word[sizeof formula->name + 2];
    snprintf(word, sizeof word, " %s ", formula->name);
    for (int i = 0; i < COUNT(levels); i++) {
        if (strstr(levels[i], word))
            return formula->count == 1 ? PREFIXES : i + SELECTS;
    }
    return is_call(formula, "!") ? PREFIXES : WHOLE;
}

static void add_real(Text *text, double real)
{
    char digits[32] = "";
    for (int count = 1; count <= 17; count++) {
        snprintf(digits, sizeof digits, "%.*g", count, real);
        if (strtod(digits, NULL) == real && (!strchr(digits, '+') || fabs(real) >= 1e9))
            break;
    }
    text_add(text, "%s%s", isnan(real) ? "(inf - inf)" : digits,
             strpbrk(digits, ".en") ? "" : ".0");
}

static void add_formula(Text *text, const Graph *graph, Formula formula, int loosest);

static void add_list(Text *text, const Graph *graph, const Formula *items, int count)
{
    for (int i = 0; i < count; i++) {
        text_add(text, "%s", i > 0 ? ", " : "");
        add_formula(text, graph, items[i], 0);
    }
}

static void add_call(Text *text, const Graph *graph, Formula call)
{
    int level = level_of(call);
    if (level == WHOLE) {
        text_add(text, "%s(", call->name);
        add_list(text, graph, call->operands, call->count);
        text_add(text, ")");
        return;
    }
    if (level == PREFIXES)
        text_add(text, "%s", call->name);
    add_formula(text, graph, call->operands[0], level + (level == SELECTS));
    for (int i = 1; i < call->count; i++) {
        text_add(text, " %s ", level != SELECTS ? call->name : i == 1 ? "?" : ":");
        add_formula(text, graph, call->operands[i], level + (i == 1));
    }
}

static void add_formula(Text *text, const Graph *graph, Formula formula, int loosest)
{
    bool bracketed = level_of(formula) < loosest;
    text_add(text, "%s", bracketed ? "(" : "");
    if (formula->kind == FORMULA_INTEGER) {
        text_add(text, "%" PRId64, formula->integer);
    } else if (formula->kind == FORMULA_REAL) {
        add_real(text, formula->real);
    } else if (formula->kind == FORMULA_AXIS) {
        text_add(text, "%c", axis_names[formula->integer]);
    } else if (formula->kind == FORMULA_SIZE) {
        text_add(text, "%s", graph->sizes.items[formula->integer].name);
    } else if (formula->kind == FORMULA_READ) {
        text_add(text, "%s[", formula->node->name);
        add_list(text, graph, formula->operands, formula->count);
        text_add(text, "]");
    } else {
        add_call(text, graph, formula);
    }
    text_add(text, "%s", bracketed ? ")" : "");
}

const char *formula_text(Graph *graph, Formula formula)
{
    Text text = {.arena = graph->arena};
    add_formula(&text, graph, formula, 0);
    return text_string(&text);
}

const char *extents_text(Graph *graph, Shape shape)
{
    Text text = {.arena = graph->arena};
    text_add(&text, "[");
    add_list(&text, graph, shape.at, shape.rank);
    text_add(&text, "]");
    return text_string(&text);
}

static void add_axes(Text *text, const Graph *graph, Shape shape, int first)
{
    for (int i = 0; i < shape.rank; i++) {
        text_add(text, "%s%c < ", i > 0 ? ", " : "", axis_names[first + i]);
        add_formula(text, graph, shape.at[i], SHIFTS);
    }
}

const char *node_text(Graph *graph, const Node *node, const Shape *strides)
{
    const Definition *definition = &node->definition;
    bool given = node->role == ROLE_CONST || !definition->body;
    Text text = {.arena = graph->arena};
    text_add(&text, "%s %s: %s[", role_name(node->role), node->name, type_info[node->type].name);
    if (given)
        add_list(&text, graph, node->shape.at, node->shape.rank);
    else
        add_axes(&text, graph, node->shape, 0);
    text_add(&text, "]%s%s", strides ? " stride " : "",
             strides ? extents_text(graph, *strides) : "");
    if (given)
        return text_string(&text);
    text_add(&text, " = ");
    if (definition->reducer) {
        text_add(&text, "%s over ", reducer_name(definition->reducer));
        add_axes(&text, graph, definition->over, FIRST_REDUCED);
        text_add(&text, ": ");
    }
    add_formula(&text, graph, definition->body, 0);
    return text_string(&text);
}

static void add_remarks(Text *text, Graph *graph, const Node *node)
{
    bool turned = false;
    for (int i = 0; i < node->shape.rank; i++)
        turned = turned || node->order[i] != i;
    text_add(text, "  # %s", node->label);
    for (int i = 0; i < node->shape.rank && turned; i++)
        text_add(text, "%s%c", i == 0 ? "; stored as " : "", axis_names[node->order[i]]);
    if (node->whole)
        text_add(text, "; in %s at %s",
                 node->whole->is_state && !node->offset ? "the state" : node->whole->name,
                 node->offset ? formula_text(graph, node->offset) : "0");
    if (node->leader && node->leader != node)
        text_add(text, "; in the task of %s", node->leader->name);
}

const char *graph_text(Graph *graph)
{
    Text text = {.arena = graph->arena};
    for (int i = 0; i < graph->sizes.count; i++)
        text_add(&text, "size %s <= %" PRId64 "\n", graph->sizes.items[i].name,
                 graph->sizes.items[i].bound);
    for (int i = 0; i < graph->nodes.count; i++) {
        text_add(&text, "%s", node_text(graph, graph->nodes.items[i], NULL));
        add_remarks(&text, graph, graph->nodes.items[i]);
        text_add(&text, "\n");
    }
    return text_string(&text);
}
