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
    Strings defines, given_shapes, given_constants;
    /* Set by choose_network, but for what NETWORK_OPTIONS sets. */
    const char *path;
    TaskChoices choices;
    LIST(Dimension) dimensions;
    LIST(NamedChoice) shapes, constants;
} NetworkFlags;

#define NETWORK_DEFAULTS {.task = {.target = "host", .threads = -1}, .choices.weight = 1}

// clang-format off
#define NETWORK_OPTIONS(flags) \
    {"D", .texts = &(flags).defines, .value = "DIM=N", \
     .help = "fix a named dimension; or, as 'DIM<=N', make it a run-time size"}, \
    {"shape", .texts = &(flags).given_shapes, .value = "INPUT=1,3,224,224", \
     .help = "give an input's shape, in numbers or names of dimensions"}, \
    {"const", .texts = &(flags).given_constants, .value = "INPUT=FILE.npy", \
     .help = "fix an input's value"}, \
    TASK_OPTIONS((flags).task, (flags).choices)
// clang-format on

/* flags.c. An error is one of usage. */
Error choose_network(Arena *arena, const Strings *operands, NetworkFlags *flags);

/* inputs.c: gives each of the inputs of these names its node, which is NULL if it is left open. */
Error add_inputs(Graph *graph, const OnnxFile *file, const NetworkFlags *flags,
                 const Strings *names, Onnx__ValueInfoProto *const *inputs, Node **nodes);

/* import.c. If nodes are refused, `refusals` gets a line for each cause. */
Error onnx_import(Graph *graph, const OnnxFile *file, const NetworkFlags *flags, Text *refusals);

/* flags.c: all of it. `shown` and `text` are as for graph_run_passes. Refusals go to stderr. */
Error load_network(Arena *arena, const Command *command, const NetworkFlags *flags,
                   const Strings *shown, Text *text, Network *network);
