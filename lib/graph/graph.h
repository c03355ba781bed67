/* A network as one large workload without limits: each node is a tensor, given or defined by a
 * formula. No pass knows an operator. They read access patterns, as the sketch rules do.
 *
 *     let padded3: f32[i < 1, j < 64, k < 58, l < 58] = k >= 1 && ... ? x[...] : 0
 *     let conv4: f32[i < 1, j < 64, k < 56, l < 56] = sum over r < 64, s < 3, t < 3: ...
 */
#pragma once

#include "graph/formula.h"
#include "ir/ir.h"

typedef LIST(Node *) Nodes;

typedef struct {
    Reducer reducer;
    Shape over;   /* the reduction's extents, of which none is 1 */
    Formula body; /* NULL in what is given */
} Definition;

struct Node {
    int number;        /* it reads only lower numbers, until a pass changes it */
    const char *kind;  /* a word, such as "conv" */
    const char *name;  /* that and a number */
    const char *label; /* what the user's file calls it, or the node that it is a part of */
    Role role;         /* ROLE_CONST if it depends on no input and no size */
    Type type;
    bool is_bool; /* it is u8, and holds 0 or 1 */
    Shape shape;
    Definition definition;
    Definition unfused; /* as it was first defined */
    bool altered;       /* it no longer holds, or never held, a value of the unfused graph */
    bool is_inner;      /* it is a step of a product in blocks, and stays in that one's task */
    bool is_guard; /* nothing reads it, but it fails the call if an index of its is out of range */
    bool is_state; /* an input or output that the plan keeps, or the `whole` that has room for it */
    bool is_tied;  /* a product whose weights are also looked up */
    Node *narrowed; /* its elements in bf16, once a product has asked for them */

    /* Of a constant. One that is given has its elements, or a file that has them. */
    const void *elements;
    const char *file;
    int64_t file_offset;
    Node *nibbles;   /* if its elements have 4 bits, the list of bytes that they come from */
    bool is_learned; /* it may come from weights, so its values stay out of every task */
    double work;     /* the terms of the largest node that it is computed from */
    Formula *known;  /* each element of a short list of integers, such as a shape; or NULL */

    /* Set by graph_prune. A constant has no sources. */
    int position;
    Nodes sources, readers;

    /* Set by the passes. */
    int order[MAX_RANK]; /* its dimensions as they lie in memory, outermost first */
    Nodes parts;         /* if it has any, they compute it, each in its place */
    Node *whole;         /* of which it is a part, */
    Formula offset;      /* so many elements in; NULL for none */
    Node *leader;        /* the result of the task that computes it */
};

typedef struct {
    const char *label;    /* the user's */
    const char *name;     /* fit for a workload */
    int64_t least, bound; /* below `least`, some operator would lack an element that it reads */
} GraphSize;

typedef struct {
    const char *name;
    Node *node;
} Port;

typedef LIST(Port) Ports;

enum { MOST_PORTS = 180 }; /* inputs, and outputs */

/* An output that is the next call's input. Both are among the ports too. */
typedef struct {
    Node *before, *after;
    int axis; /* along which it gains rows, or -1 */
} State;

struct Graph {
    Arena *arena;
    Ir ir;
    LIST(GraphSize) sizes;
    int64_t first_least[MAX_SIZES]; /* what each starts with */
    Ports inputs, outputs;
    Nodes nodes;    /* each after those that it reads */
    int numbers;    /* given out so far */
    bool exact;     /* no pass may assume finite data */
    bool narrows;   /* products with weights take their factors in bf16 */
    int panel_rows; /* with PACKING_SHARED, on the target */
    LIST(State) states;
    Formula length, added; /* the size that counts their rows, and what a call adds; or NULL */
    int64_t most_rows;
    Nodes guards;
};

/* ---- graph.c */

Graph *graph_new(Arena *arena);
Formula graph_add_size(Graph *graph, const char *label, int64_t bound);
/* Raises the least values of sizes until index >= least. False if that cannot be done. */
bool graph_require(Graph *graph, Formula index, int64_t least);
/* The same, until two extents are one formula in a graph whose sizes start from there. */
void graph_equate(Graph *graph, Formula left, Formula right);

/* These add a node at the end. `model` gives its kind, label, type and shape. */
Node *graph_input(Graph *graph, const char *name, Node model);
/* `model` also has the elements, or their file. */
Node *graph_constant(Graph *graph, Node model);
Node *graph_define(Graph *graph, Node model, Definition definition);
/* A node for a part of the reader's formula, over the axes that it uses. Returns a read of it. */
Formula graph_set_apart(Graph *graph, const Node *reader, const char *kind, Type type,
                        Formula formula);
void graph_output(Graph *graph, const char *name, Node *node);

/* Drops what no output needs, and sets each node's position, sources and readers. */
void graph_prune(Graph *graph);

/* Calls `visit` on each node in order. The nodes that it adds come before that one. */
typedef void NodeVisitor(Graph *graph, Node *node);
void graph_rewrite(Graph *graph, NodeVisitor *visit);

/* Its axes, numbered from `first`; and a read of a node at its own. */
Shape shape_axes(Graph *graph, Shape shape, int first);
Formula node_read(Graph *graph, Node *node);
Formula shape_elements(Graph *graph, Shape shape);
bool shapes_equal(Shape left, Shape right);
/* At those sizes, or with NULL the most that it can have. */
int64_t node_bytes(Graph *graph, const Node *node, const int64_t *sizes);

/* ---- state.c */

/* Makes a state of an input that is marked as one, and an output. */
Error graph_keep(Graph *graph, Node *before, Node *after);
/* Has a call fail where `misfit` holds. It may use the axes of `shape`. */
void graph_guard(Graph *graph, const char *label, Shape shape, Formula misfit);

/* ---- narrow.c */

/* If it is a product with weights, the same with its factors rounded to bf16. */
Definition narrow_product(Graph *graph, Definition product);

/* ---- known.c */

enum { MOST_KNOWN = 64 };

/* Sets `known`, if the elements follow from constants and sizes. */
void find_known_elements(Graph *graph, Node *node);

/* The element of a read whose node is known and whose indices are numbers, or NULL. */
Formula known_element(Formula read);

/* ---- evaluate.c */

/* Gives these nodes their elements in `values`, which is indexed by a node's number, by the
 * reference evaluator and their unfused definitions. It goes back as far as nodes that have
 * values there. The caller frees them. A constant keeps its own elements instead. */
Error evaluate_nodes(Graph *graph, Nodes wanted, const int64_t *sizes, void **values);
Error evaluate_constant(Graph *graph, Node *node);
/* That is an order in which the unfused graph can be evaluated. */
void sort_by_number(Nodes nodes);
/* An element of a constant that has been evaluated. */
Formula constant_element(Graph *graph, const Node *node, int64_t at);

/* ---- print.c */

/* "f32[i < 8] stride [2] = sum over ...". `strides` may be NULL. */
const char *node_text(Graph *graph, const Node *node, const Shape *strides);
const char *graph_text(Graph *graph);
