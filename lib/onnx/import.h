/* From an ONNX file and the flags that go with it, to a network of tasks. */
#pragma once

#include "base/options.h"
#include "graph/calls.h"
#include "onnx/file.h"

/* -D NAME=N, or -D 'NAME<=N' */
typedef struct {
    const char *name;
    int64_t value;
    bool is_bound;
} Dimension;

typedef struct {
    /* As the user typed them. */
    TaskFlags task;
    Strings defines, given_shapes, given_constants, given_states;
    const char *precision;
    /* Set by choose_network, but for what NETWORK_OPTIONS sets. */
    const char *path;
    TaskChoices choices;
    LIST(Dimension) dimensions;
    LIST(NamedChoice) shapes, constants, states;
} NetworkFlags;

#define NETWORK_DEFAULTS                                                                           \
    {.task = {.target = "host", .threads = -1}, .precision = "f32", .choices.weight = 1}

// clang-format off
#define NETWORK_OPTIONS(flags) \
    {"D", .texts = &(flags).defines, .value = "DIM=N", \
     .help = "fix a named dimension; or, as 'DIM<=N', make it a run-time size"}, \
    {"shape", .texts = &(flags).given_shapes, .value = "INPUT=1,3,224,224", \
     .help = "give an input's shape, in numbers or names of dimensions"}, \
    {"const", .texts = &(flags).given_constants, .value = "INPUT=FILE.npy", \
     .help = "fix an input's value"}, \
    {"state", .texts = &(flags).given_states, .value = "INPUT=OUTPUT", \
     .help = "keep an output in the plan, as the next call's input; a * in both is any text"}, \
    {"precision", .text = &(flags).precision, .value = "TYPE", \
     .help = "with bf16, products with weights round their factors to that (default f32)"}, \
    TASK_OPTIONS((flags).task, (flags).choices)
// clang-format on

/* flags.c. An error is one of usage. */
Error choose_network(Arena *arena, const Strings *operands, NetworkFlags *flags);

/* One of the file's inputs that is no weight. */
typedef struct {
    const Onnx__ValueInfoProto *declared;
    const Onnx__ValueInfoProto *partner; /* the output that --state pairs it with, or NULL */
    Node *node;                          /* NULL if its shape is left open */
} FileInput;

typedef LIST(FileInput) FileInputs;

/* A name that inputs have for the state's length after a call, as a decoder's mask does. */
typedef struct {
    const char *name;                                      /* or NULL */
    const Onnx__TensorShapeProto__Dimension *kept, *added; /* it is their sum */
} GrownDimension;

/* "" for one that has none, or is NULL. */
static inline const char *dimension_name(const Onnx__TensorShapeProto__Dimension *dimension)
{
    return dimension &&
                   dimension->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM
               ? dimension->dim_param
               : "";
}

/* state.c: sets each input's `partner`; and, once the graph has its outputs, keeps the pairs. */
Error pair_states(Arena *arena, const OnnxFile *file, const NetworkFlags *flags, FileInputs inputs);
GrownDimension find_grown_dimension(FileInputs inputs);
Error keep_states(Graph *graph, FileInputs inputs);

/* inputs.c: gives each its node. */
Error add_inputs(Graph *graph, const OnnxFile *file, const NetworkFlags *flags, FileInputs inputs);

/* import.c. If nodes are refused, `refusals` gets a line for each cause. */
Error onnx_import(Graph *graph, const OnnxFile *file, const NetworkFlags *flags, Text *refusals);

/* flags.c: all of it. `shown` and `text` are as for graph_run_passes. Refusals go to stderr. */
Error load_network(Arena *arena, const Command *command, const NetworkFlags *flags,
                   const Strings *shown, Text *text, Network *network);
