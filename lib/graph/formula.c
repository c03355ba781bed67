/* Making formulas, folding their conditions, and rewriting them. */
#include "base/integer.h"
#include "graph/graph.h"
#include "workload/syntax.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_CELLS = 1 << 20 };

/* `head` has the kind, the payload, and what it uses beside its operands. */
static Formula intern(Graph *graph, const struct FormulaCell *head, const Formula *operands,
                      int count)
{
    union {
        struct FormulaCell cell;
        char bytes[sizeof(struct FormulaCell) + (MAX_RANK * sizeof(Formula))];
    } whole = {.cell = *head};
    whole.cell.count = count;
    whole.cell.cells = 1;
    for (int i = 0; i < count; i++) {
        whole.cell.operands[i] = operands[i];
        whole.cell.axes |= operands[i]->axes;
        whole.cell.sizes |= operands[i]->sizes;
        whole.cell.cells = (int32_t)smaller(whole.cell.cells + operands[i]->cells, MOST_CELLS);
    }
    return ir_intern(&graph->ir, &whole, sizeof *head + ((size_t)count * sizeof(Formula)));
}

Formula formula_integer(Graph *graph, int64_t value)
{
    return intern(graph, &(struct FormulaCell){FORMULA_INTEGER, .integer = value, .is_index = true},
                  NULL, 0);
}

Formula formula_real(Graph *graph, Type type, double value)
{
    for (int digits = 1; type != TYPE_F64 && digits <= 9; digits++) {
        char text[32];
        snprintf(text, sizeof text, "%.*g", digits, value);
        if ((float)strtod(text, NULL) == (float)value) {
            value = strtod(text, NULL);
            break;
        }
    }
    return intern(graph, &(struct FormulaCell){FORMULA_REAL, .real = value}, NULL, 0);
}

Formula formula_axis(Graph *graph, int number, Formula extent)
{
    if (is_integer(extent, 1))
        return formula_integer(graph, 0);
    struct FormulaCell head = {FORMULA_AXIS, .integer = number, .axes = (uint16_t)(1U << number),
                               .is_index = true};
    return intern(graph, &head, &extent, 1);
}

Formula formula_size(Graph *graph, int number)
{
    struct FormulaCell head = {FORMULA_SIZE, .integer = number, .sizes = (uint8_t)(1U << number),
                               .is_index = true};
    return intern(graph, &head, NULL, 0);
}

Formula formula_read(Graph *graph, Node *node, Shape indices)
{
    return intern(graph, &(struct FormulaCell){FORMULA_READ, .node = node}, indices.at,
                  indices.rank);
}

static Formula plain_call(Graph *graph, const char *name, const Formula *operands, int count,
                          bool is_index)
{
    struct FormulaCell head = {FORMULA_CALL, .is_index = is_index};
    memcpy(head.name, name, strnlen(name, sizeof head.name - 1));
    return intern(graph, &head, operands, count);
}

Formula formula_unfolded(Graph *graph, const char *name, Formula left, Formula right, bool is_index)
{
    return plain_call(graph, name, (Formula[]){left, right}, right ? 2 : 1, is_index);
}

Formula formula_cast(Graph *graph, Type type, Formula operand)
{
    if ((operand->kind == FORMULA_READ && operand->node->type == type) ||
        is_call(operand, type_info[type].name))
        return operand;
    return formula_call(graph, type_info[type].name, &operand, 1);
}

/* Whether left + margin <= right is proven. */
static bool is_below(Graph *graph, Formula left, Formula right, int margin)
{
    if (left->kind == FORMULA_INTEGER && right->kind == FORMULA_INTEGER)
        return margin ? left->integer < right->integer : left->integer <= right->integer;
    return formula_at_least(graph, formula_subtract(graph, right, left), margin);
}

static Formula fold_comparison(Graph *graph, const char *name, Formula left, Formula right)
{
    static const struct {
        const char *name;
        bool less, equal, greater; /* the outcomes that make it true */
    } comparisons[] = {{"<", true, false, false},  {"<=", true, true, false},
                       {">", false, false, true},  {">=", false, true, true},
                       {"==", false, true, false}, {"!=", true, false, true}};
    for (int i = 0; i < COUNT(comparisons); i++) {
        if (!same_text(name, comparisons[i].name))
            continue;
        bool may[2] = {false, false};
        may[comparisons[i].less] |= !is_below(graph, right, left, 0);
        may[comparisons[i].greater] |= !is_below(graph, left, right, 0);
        may[comparisons[i].equal] |=
            !is_below(graph, left, right, 1) && !is_below(graph, right, left, 1);
        return may[0] && may[1] ? NULL : formula_integer(graph, may[1]);
    }
    return NULL;
}

static Formula fold_indices(Graph *graph, const char *name, Formula left, Formula right)
{
    static const struct {
        const char *name;
        Formula (*apply)(Graph *, Formula, Formula);
    } arithmetic[] = {{"+", formula_add},
                      {"-", formula_subtract},
                      {"*", formula_multiply},
                      {"/", formula_divide},
                      {"%", formula_modulo}};
    if (!right && same_text(name, "-"))
        return formula_subtract(graph, formula_integer(graph, 0), left);
    if (!right)
        return same_text(name, "abs") ? FORMULA(graph, "max(a, -a)", left) : NULL;
    for (int i = 0; i < COUNT(arithmetic); i++) {
        if (same_text(name, arithmetic[i].name))
            return arithmetic[i].apply(graph, left, right);
    }
    bool least = same_text(name, "min");
    if (!least && !same_text(name, "max"))
        return fold_comparison(graph, name, left, right);
    if (is_below(graph, left, right, 0))
        return least ? left : right;
    if (is_below(graph, right, left, 0))
        return least ? right : left;
    return formula_unfolded(graph, name, left, right, true);
}

/* The operands of `&&` and `||` are truths: 0 or 1. */
static Formula fold_logic(Graph *graph, const char *name, const Formula *operands, int count)
{
    bool decided = operands[0]->kind == FORMULA_INTEGER;
    if (same_text(name, "?:") && (decided || operands[1] == operands[2]))
        return operands[decided && !operands[0]->integer ? 2 : 1];
    if (same_text(name, "!") && decided)
        return formula_integer(graph, !operands[0]->integer);
    bool either = same_text(name, "||");
    for (int i = 0; i < count && (either || same_text(name, "&&")); i++) {
        if (operands[i]->kind == FORMULA_INTEGER)
            return (operands[i]->integer != 0) == either ? operands[i] : operands[1 - i];
    }
    return NULL;
}

Formula formula_call(Graph *graph, const char *name, const Formula *operands, int count)
{
    Formula folded = fold_logic(graph, name, operands, count);
    if (!folded && count <= 2 && operands[0]->is_index && operands[count - 1]->is_index)
        folded = fold_indices(graph, name, operands[0], count == 2 ? operands[1] : NULL);
    return folded ? folded : plain_call(graph, name, operands, count, false);
}

static Formula from_syntax(Graph *graph, const Syntax *syntax, const Formula *arguments)
{
    if (syntax->kind == SYNTAX_INTEGER)
        return formula_integer(graph, syntax->integer);
    if (syntax->kind == SYNTAX_FLOAT)
        return formula_real(graph, TYPE_F64, syntax->real);
    if (syntax->operands.count == 0)
        return arguments[syntax->name[0] - 'a'];
    Formula operands[3];
    for (int i = 0; i < syntax->operands.count; i++)
        operands[i] = from_syntax(graph, syntax->operands.items[i], arguments);
    return formula_call(graph, syntax->kind == SYNTAX_SELECT ? "?:" : syntax->name, operands,
                        syntax->operands.count);
}

Formula formula_parse(Graph *graph, const char *text, const Formula *arguments)
{
    SCOPED_ARENA(arena);
    Source source = {&arena, "formula", arena_format(&arena, "param value = %s", text),
                     .error = success()};
    SyntaxTree tree = syntax_parse(&source);
    if (source.error.failed) { /* the text is kiln's own */
        fprintf(stderr, "%s\n", source.error.message);
        abort();
    }
    return from_syntax(graph, tree.statements.items[0].value, arguments);
}

Shape indices_of(Formula read)
{
    Shape indices = {.rank = read->count};
    for (int i = 0; i < read->count; i++)
        indices.at[i] = read->operands[i];
    return indices;
}

Formula formula_map_operands(Graph *graph, Formula formula, FormulaMap *map, void *context)
{
    Shape mapped = {.rank = formula->count};
    bool changed = false;
    for (int i = 0; i < formula->count; i++) {
        mapped.at[i] = formula_map(graph, formula->operands[i], map, context);
        changed |= mapped.at[i] != formula->operands[i];
        /* The side that is not chosen may read out of range. */
        if (i == 0 && is_call(formula, "?:") && mapped.at[0]->kind == FORMULA_INTEGER)
            return formula_map(graph, formula->operands[mapped.at[0]->integer ? 1 : 2], map,
                               context);
    }
    if (!changed)
        return formula;
    if (formula->kind == FORMULA_AXIS)
        return formula_axis(graph, (int)formula->integer, mapped.at[0]);
    return formula->kind == FORMULA_READ
               ? formula_read(graph, formula->node, mapped)
               : formula_call(graph, formula->name, mapped.at, mapped.rank);
}

Formula formula_map(Graph *graph, Formula formula, FormulaMap *map, void *context)
{
    Formula mapped = map(graph, formula, context);
    return mapped ? mapped : formula_map_operands(graph, formula, map, context);
}

static Formula bind_axis(Graph *graph, Formula formula, void *values)
{
    (void)graph;
    if (!formula->axes)
        return formula;
    return formula->kind == FORMULA_AXIS ? ((const Formula *)values)[formula->integer] : NULL;
}

Formula formula_bind(Graph *graph, Formula formula, const Formula values[GRAPH_AXES])
{
    return formula_map(graph, formula, bind_axis, (void *)values);
}

Formula formula_at(Graph *graph, Formula formula, Shape indices)
{
    Formula values[GRAPH_AXES] = {0};
    for (int i = 0; i < indices.rank; i++)
        values[i] = indices.at[i];
    return formula_bind(graph, formula, values);
}

static Formula bind_size(Graph *graph, Formula formula, void *sizes)
{
    if (formula->kind != FORMULA_SIZE)
        return formula->sizes ? NULL : formula;
    int64_t value = ((const int64_t *)sizes)[formula->integer];
    return value == OPEN_SIZE ? formula : formula_integer(graph, value);
}

Formula formula_sized(Graph *graph, Formula formula, const int64_t *sizes)
{
    return formula_map(graph, formula, bind_size, (void *)sizes);
}

static void add_reads(Arena *arena, Formula formula, Formulas *reads)
{
    if (formula->kind == FORMULA_READ && !HOLDS(*reads, formula))
        PUSH(arena, *reads, formula);
    for (int i = 0; i < formula->count && !formula->is_index; i++)
        add_reads(arena, formula->operands[i], reads);
}

Formulas formula_reads(Arena *arena, Formula formula)
{
    Formulas reads = {0};
    if (formula)
        add_reads(arena, formula, &reads);
    return reads;
}

void formula_axes(Formula formula, Formula axes[GRAPH_AXES])
{
    if (formula->kind == FORMULA_AXIS)
        axes[formula->integer] = formula;
    for (int i = 0; i < formula->count && formula->axes; i++)
        formula_axes(formula->operands[i], axes);
}
