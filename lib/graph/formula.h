/* The expressions of a graph: those of the workload language, before they have types. Each is
 * stored once, so two are equal exactly when their pointers are. */
#pragma once

#include "base/text.h"
#include "workload/workload.h"

typedef struct Graph Graph;
typedef struct Node Node;

typedef enum {
    FORMULA_INTEGER,
    FORMULA_REAL,
    FORMULA_AXIS, /* `integer` is its number, and the operand its extent */
    FORMULA_SIZE, /* `integer` is its place among the graph's sizes */
    FORMULA_READ,
    FORMULA_CALL, /* an operator, a function or a cast, by its spelling; "?:" is one too */
} FormulaKind;

/* A node's dimensions are the axes from 0, and those of its reduction start here. */
enum { FIRST_REDUCED = MAX_RANK, GRAPH_AXES = 2 * MAX_RANK };
enum { SPATIAL_AXES = (1 << FIRST_REDUCED) - 1 };

typedef const struct FormulaCell *Formula;

struct FormulaCell {
    FormulaKind kind;
    int32_t count;
    union {
        int64_t integer;
        double real;
        Node *node;
        char name[8];
    };
    uint16_t axes; /* a bit for each that it uses */
    uint8_t sizes; /* likewise */
    bool is_index; /* whole-number arithmetic on axes and sizes, which is kept in a normal form */
    int32_t cells; /* in its tree, up to a million */
    Formula operands[];
};

typedef LIST(Formula) Formulas;

/* The extents of a tensor, or one index for each of them. */
typedef struct {
    int rank;
    Formula at[MAX_RANK];
} Shape;

/* ---- formula.c */

Formula formula_integer(Graph *graph, int64_t value);
/* The shortest number that rounds to `value` in that type. */
Formula formula_real(Graph *graph, Type type, double value);
/* An axis of one step is just 0. */
Formula formula_axis(Graph *graph, int number, Formula extent);
Formula formula_size(Graph *graph, int number);
Formula formula_read(Graph *graph, Node *node, Shape indices);
Formula formula_cast(Graph *graph, Type type, Formula operand);
/* Folds what the ranges of axes and sizes decide. */
Formula formula_call(Graph *graph, const char *name, const Formula *operands, int count);
/* As it is given. */
Formula formula_unfolded(Graph *graph, const char *name, Formula left, Formula right,
                         bool is_index);

/* An expression of the workload language, in which `a`, `b` and so on stand for the arguments:
 *
 *     FORMULA(graph, "a < 0 ? a * b : a", x, slope)
 */
#define FORMULA(graph, text, ...) formula_parse(graph, text, (const Formula[]){__VA_ARGS__})
Formula formula_parse(Graph *graph, const char *text, const Formula *arguments);

static inline bool is_integer(Formula formula, int64_t value)
{
    return formula->kind == FORMULA_INTEGER && formula->integer == value;
}

static inline bool is_number(Formula formula)
{
    return formula->kind <= FORMULA_REAL;
}

static inline bool is_call(Formula formula, const char *name)
{
    return formula->kind == FORMULA_CALL && same_text(formula->name, name);
}

/* The operands of a read. */
Shape indices_of(Formula read);

/* Gives what is to stand for a formula, or NULL to go on into its operands. */
typedef Formula FormulaMap(Graph *graph, Formula formula, void *context);
Formula formula_map(Graph *graph, Formula formula, FormulaMap *map, void *context);
/* The same for its operands alone. */
Formula formula_map_operands(Graph *graph, Formula formula, FormulaMap *map, void *context);

/* Puts a value in the place of each axis that has one. */
Formula formula_bind(Graph *graph, Formula formula, const Formula values[GRAPH_AXES]);
/* The same, with the indices of a read for the dimensions. */
Formula formula_at(Graph *graph, Formula formula, Shape indices);
/* Puts numbers in the place of the sizes, but for any that is OPEN_SIZE. */
enum { OPEN_SIZE = -1 };
Formula formula_sized(Graph *graph, Formula formula, const int64_t *sizes);

/* Each distinct read, and each distinct axis by its number. */
Formulas formula_reads(Arena *arena, Formula formula);
void formula_axes(Formula formula, Formula axes[GRAPH_AXES]);

/* ---- algebra.c: the normal form of an index is a sum of products. */

Formula formula_add(Graph *graph, Formula left, Formula right);
Formula formula_subtract(Graph *graph, Formula left, Formula right);
Formula formula_multiply(Graph *graph, Formula left, Formula right);
Formula formula_divide(Graph *graph, Formula left, Formula right);
Formula formula_modulo(Graph *graph, Formula left, Formula right);

/* The least and the greatest value of an index, or bounds on them. */
double formula_lowest(Graph *graph, Formula index);
double formula_highest(Graph *graph, Formula index);
/* Whether it is proven for all axes and sizes. */
bool formula_at_least(Graph *graph, Formula index, int64_t least);

/* What an index gains with each step of an axis, or NULL if the steps differ. */
Formula formula_slope(Graph *graph, Formula index, int axis);
/* Whether it is an index whose slopes are all numbers. */
bool formula_is_affine(Graph *graph, Formula formula);
/* Its divisions and remainders of axes. */
int formula_divisions(Formula formula);

/* ---- print.c */

/* As the language spells it. Reads take their nodes' names. */
const char *formula_text(Graph *graph, Formula formula);
/* "[1, 3, 224, 224]" */
const char *extents_text(Graph *graph, Shape shape);
