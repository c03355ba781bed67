#include "graph/passes.h"
#include "onnx/import.h"

#include <stdio.h>

/* A dimension's name may hold anything, such as "past + 1". */
static Error choose_dimension(Arena *arena, const char *text, NetworkFlags *flags)
{
    const char *sign = strrchr(text, '=');
    bool is_bound = sign && sign > text && sign[-1] == '<';
    Param value = {0};
    if (!sign || sign - is_bound == text || !param_from_text(sign + 1, &value) || value.is_float ||
        value.integer < 0 || value.integer > INT32_MAX)
        return failure("-D needs DIM=N or 'DIM<=N', with N from 0 to 2^31 - 1, not '%s'", text);
    PUSH(arena, flags->dimensions,
         (Dimension){arena_string(arena, text, (size_t)(sign - is_bound - text)), value.integer,
                     is_bound});
    return success();
}

static Error choose_state(Arena *arena, const char *text, NetworkFlags *flags)
{
    NamedChoice pair = {0};
    TRY(split_pair(arena, "--state", "INPUT=OUTPUT", text, &pair));
    const char *stars[] = {strchr(pair.name, '*'), strchr(pair.text, '*')};
    if (!stars[0] != !stars[1] || stars[0] != strrchr(pair.name, '*') ||
        stars[1] != strrchr(pair.text, '*'))
        return failure("--state needs one * on each side or none, not '%s'", text);
    PUSH(arena, flags->states, pair);
    return success();
}

Error choose_network(Arena *arena, const Strings *operands, NetworkFlags *flags)
{
    if (operands->count != 1)
        return failure("name one ONNX file");
    flags->path = operands->items[0];
    NamedChoice pair = {0};
    for (int i = 0; i < flags->defines.count; i++)
        TRY(choose_dimension(arena, flags->defines.items[i], flags));
    for (int i = 0; i < flags->given_shapes.count; i++) {
        TRY(split_pair(arena, "--shape", "INPUT=1,3,224,224", flags->given_shapes.items[i], &pair));
        PUSH(arena, flags->shapes, pair);
    }
    for (int i = 0; i < flags->given_constants.count; i++) {
        TRY(split_pair(arena, "--const", "INPUT=FILE.npy", flags->given_constants.items[i], &pair));
        PUSH(arena, flags->constants, pair);
    }
    for (int i = 0; i < flags->given_states.count; i++)
        TRY(choose_state(arena, flags->given_states.items[i], flags));
    if (!same_text(flags->precision, "f32") && !same_text(flags->precision, "bf16"))
        return failure("--precision needs f32 or bf16, not '%s'", flags->precision);
    TRY(choose_task(arena, &flags->task, operands, &flags->choices));
    if (target_is_gpu(&flags->choices.target))
        return failure("kiln compiles networks for CPUs only");
    if (!flags->choices.name)
        flags->choices.name = name_from_path(arena, flags->path);
    return success();
}

/* Whether a size's least value has risen. Shapes that did not fit may do so from there. */
static bool start_again(const Graph *graph, Graph *next)
{
    for (int i = 0; i < graph->sizes.count; i++)
        next->first_least[i] = graph->sizes.items[i].least;
    return memcmp(next->first_least, graph->first_least, sizeof next->first_least) != 0;
}

static Error read_graph(Arena *arena, const Command *command, const OnnxFile *file,
                        const NetworkFlags *flags, bool narrows, Graph **result)
{
    enum { MOST_ATTEMPTS = 32 };
    Graph *graph = NULL;
    Graph *next = graph_new(arena);
    Text refusals;
    Error error;
    int attempts = 0;
    do {
        graph = next;
        next = graph_new(arena);
        graph->exact = flags->choices.exact;
        graph->narrows = narrows;
        graph->panel_rows =
            SHARED_PANEL_VECTORS * flags->choices.target.vector_bytes / (int)sizeof(float);
        refusals = (Text){.arena = arena};
        error = onnx_import(graph, file, flags, &refusals);
        attempts++;
    } while (error.failed && attempts < MOST_ATTEMPTS && start_again(graph, next));
    if (refusals.length > 0)
        fprintf(stderr, "kiln %s: %s has nodes that kiln cannot compile:\n%s", command->name,
                flags->path, refusals.data);
    *result = graph;
    return error;
}

Error load_network(Arena *arena, const Command *command, const NetworkFlags *flags,
                   const Strings *shown, Text *text, Network *network)
{
    OnnxFile file;
    Graph *graph = NULL;
    TRY(onnx_read(arena, flags->path, &file));
    TRY(read_graph(arena, command, &file, flags, same_text(flags->precision, "bf16"), &graph));
    TRY(graph_run_passes(graph, shown, text));
    TRY(list_calls(graph, &flags->choices, network));
    return graph->narrows ? read_graph(arena, command, &file, flags, false, &network->unrounded)
                          : success();
}
