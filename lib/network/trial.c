#include "network/trial.h"

#include "base/integer.h"
#include "graph/access.h"
#include "measure/child.h"
#include "task/npy.h"
#include "workload/reference/reference.h"

#include <dlfcn.h>
#include <inttypes.h>

_Static_assert(MOST_NETWORK_WORDS > MAX_SIZES + MOST_NETWORK_TENSORS,
               "a call must hold every argument");

Error trial_open(Assembly *assembly, bool timing, NetworkTrial *trial)
{
    Arena *arena = assembly->network.graph->arena;
    const char *name = assembly->network.name;
    set_threads(arena, assembly->choices->target.threads, timing);
    void *library = dlopen(assembly->library, RTLD_NOW);
    if (!library)
        return failure("cannot load the library: %s", dlerror());
    void *(*create)(const char *) = dlsym(library, arena_format(arena, "%s_create", name));
    *trial = (NetworkTrial){assembly,
                            create(arena_format(arena, "/proc/self/fd/%d", assembly->weights_file)),
                            dlsym(library, arena_format(arena, "%s_run", name)),
                            .observe = dlsym(library, arena_format(arena, "%s_observe", name))};
    return trial->plan ? success() : failure("there is no memory for a plan");
}

/* An integer that is not itself an index is most likely a mask, or leads to an index. */
static Tensor test_tensor(const Network *network, const Node *input)
{
    Tensor tensor = {input->label, .type = input->type, .high = 1};
    tensor.has_range =
        input->is_bool || (!type_info[input->type].is_float && type_info[input->type].bytes > 1);
    bool found = false;
    for (int i = 0; i < network->calls.count; i++) {
        const CallForm *call = network->calls.items[i].forms;
        const Tensor *own = network->tasks.items[call->task].task.workload->tensors.items;
        for (int j = 0; j < call->excerpt.operands.count; j++) {
            if (call->excerpt.operands.items[j] != input || !own[j].has_range)
                continue;
            tensor.high = found ? fmin(tensor.high, own[j].high) : own[j].high;
            tensor.has_range = found = true;
        }
    }
    if (tensor.has_range && !found && network->graph->guards.count > 0)
        tensor.low = 1; /* a mask without padding */
    return tensor;
}

void trial_copy(const NetworkTrial *trial, Node *node, char *dense, char *stored, bool stores)
{
    Graph *graph = trial->assembly->network.graph;
    Shape strides = strides_of(graph, node, false);
    int64_t extents[MAX_RANK] = {0};
    int64_t steps[MAX_RANK] = {0};
    int64_t at[MAX_RANK] = {0};
    int64_t width = type_info[node->type].bytes;
    for (int d = 0; d < strides.rank; d++) {
        extents[d] = formula_sized(graph, node->shape.at[d], trial->sizes)->integer;
        steps[d] = formula_sized(graph, strides.at[d], trial->sizes)->integer * width;
    }
    int64_t bytes = node_bytes(graph, node, trial->sizes);
    for (int64_t done = 0, offset = 0; done < bytes; done += width) {
        memcpy(stores ? stored + offset : dense + done, stores ? dense + done : stored + offset,
               (size_t)width);
        for (int d = strides.rank - 1; d >= 0; d--) {
            offset += steps[d];
            if (++at[d] < extents[d])
                break;
            offset -= steps[d] * extents[d];
            at[d] = 0;
        }
    }
}

void trial_copy_state(const NetworkTrial *trial, bool stores)
{
    const Graph *graph = trial->assembly->network.graph;
    const MemoryPlan *memory = &trial->assembly->memory;
    for (int i = 0; i < graph->states.count; i++) {
        const State *state = &graph->states.items[i];
        Node *node = stores ? state->before : state->after;
        int64_t at = memory->results[node->whole->number];
        if (state->before->whole != state->after->whole)
            at += memory->halves_at + (stores ? 0 : memory->half_bytes);
        trial_copy(trial, node, trial->values[node->number], (char *)trial->plan->scratch + at,
                   stores);
    }
}

static bool has_sum(Shape shape)
{
    while (shape.rank > 0 && shape.at[shape.rank - 1]->kind != FORMULA_CALL)
        shape.rank--;
    return shape.rank > 0;
}

/* The one unsettled size that the extent has, if it is that plus settled ones; or -1. */
static int size_to_settle(Graph *graph, Formula extent, unsigned settled)
{
    int size = __builtin_ffs((int)(extent->sizes & ~settled)) - 1;
    return size >= 0 &&
                   !(formula_subtract(graph, extent, formula_size(graph, size))->sizes & ~settled)
               ? size
               : -1;
}

static Error read_input(NetworkTrial *trial, const Node *input, const char *path, unsigned *settled)
{
    Graph *graph = trial->assembly->network.graph;
    ArrayForm form = {input->label, input->type, .rank = input->shape.rank};
    int open[MAX_RANK] = {0};
    for (int d = 0; d < form.rank; d++) {
        Formula extent = input->shape.at[d];
        open[d] = size_to_settle(graph, extent, *settled);
        if (__builtin_popcount(extent->sizes & ~*settled) > 1)
            return failure(
                "%s does not settle the sizes in %s: give --input for another input that "
                "has one of them",
                path, formula_text(graph, extent));
        form.shape[d] = open[d] >= 0 ? -1 : formula_sized(graph, extent, trial->sizes)->integer;
    }
    size_t bytes = 0;
    TRY(npy_read_array(path, &form, &trial->values[input->number], &bytes));
    for (int d = 0; d < form.rank; d++) {
        if (open[d] < 0)
            continue;
        const GraphSize *size = &graph->sizes.items[open[d]];
        int64_t *known = &trial->sizes[open[d]];
        int64_t value = *known + form.shape[d] -
                        formula_sized(graph, input->shape.at[d], trial->sizes)->integer;
        if (value < size->least || value > size->bound ||
            ((*settled >> open[d] & 1) && *known != value))
            return failure("%s has the wrong shape: it makes %s %" PRId64
                           ", which must be one number from %" PRId64 " to %" PRId64,
                           path, size->label, value, size->least, size->bound);
        *known = value;
        *settled |= 1U << open[d];
    }
    return success();
}

/* It ends at a guard page, and is filled so that what is not written shows. */
static Error add_tensor(NetworkTrial *trial, const Node *node, int draw, Word **next)
{
    const Network *network = &trial->assembly->network;
    size_t bytes = (size_t)node_bytes(network->graph, node, trial->sizes);
    Region region = {0};
    if (!region_map(&region, bytes, false))
        return failure("there is no memory for '%s'", node->label);
    void *elements = memset(region.start + region.bytes - bytes, 0xF5, bytes);
    void **value = &trial->values[node->number];
    if (*value) {
        memcpy(elements, *value, bytes);
    } else if (node->role == ROLE_INPUT) {
        Tensor tensor = test_tensor(network, node);
        draw_test_data(&tensor, draw, REDUCE_NONE, elements,
                       (int64_t)bytes / type_info[node->type].bytes);
    }
    *value = elements;
    if (!node->is_state)
        *(*next)++ = (Word)elements;
    return success();
}

Error trial_fill(NetworkTrial *trial, const int64_t *sizes, int draw)
{
    const Network *network = &trial->assembly->network;
    Graph *graph = network->graph;
    const TaskChoices *choices = trial->assembly->choices;
    memcpy(trial->sizes, sizes, sizeof trial->sizes);
    trial->values = NEW_ARRAY(graph->arena, void *, graph->numbers);
    unsigned settled = 0;
    /* A sum of sizes settles only the last of them, so the inputs that have one are read last. */
    for (int i = 0; i < 2 * choices->inputs.count; i++) {
        const NamedChoice *given = &choices->inputs.items[i % choices->inputs.count];
        for (const Port *port = graph->inputs.items;
             port < graph->inputs.items + graph->inputs.count; port++) {
            if (same_text(port->name, given->name) &&
                has_sum(port->node->shape) == (i >= choices->inputs.count))
                TRY(read_input(trial, port->node, given->text, &settled));
        }
    }
    int64_t length_size = trial->assembly->code.facts.state.length_size;
    if (graph->length && !(settled & graph->length->sizes))
        trial->sizes[length_size] =
            smaller(trial->sizes[length_size],
                    graph->most_rows - formula_sized(graph, graph->added, trial->sizes)->integer);
    Word *next = trial->words;
    *next++ = (Word)trial->plan;
    trial->variant = 0;
    for (int i = 0; i < graph->sizes.count; i++) {
        if (i != length_size)
            *next++ = trial->sizes[i];
        while (trial->sizes[i] > network->variants.items[trial->variant].limits[i])
            trial->variant++;
    }
    for (int i = 0; i < graph->inputs.count; i++)
        TRY(add_tensor(trial, graph->inputs.items[i].node, draw, &next));
    for (int i = 0; i < graph->outputs.count; i++)
        TRY(add_tensor(trial, graph->outputs.items[i].node, draw, &next));
    trial_copy_state(trial, true);
    return success();
}

Error trial_run(NetworkTrial *trial, void (*observer)(void *, int64_t, const void *), void *context)
{
    typedef void Observe(void *, void (*)(void *, int64_t, const void *), void *);
    typedef int RunNetwork(WORDS_144, WORDS_144, WORDS_144);
    const Word *words = trial->words;
    int64_t length_size = trial->assembly->code.facts.state.length_size;
    *(ArenaHeading *)trial->plan->scratch =
        (ArenaHeading){.length = length_size < 0 ? 0 : trial->sizes[length_size]};
    ((Observe *)trial->observe)(trial->plan, observer, context);
    int status =
        ((RunNetwork *)trial->run)(PASS_144(words), PASS_144(words + 144), PASS_144(words + 288));
    if (status == STATUS_BAD_INDEX)
        return failure(
            "the test data lead an index out of range; give real data, with --input NAME=FILE.npy");
    if (status == STATUS_BAD_SIZE && length_size >= 0)
        return failure("the files of --input would take the state past its bound");
    return status == STATUS_OK ? success() : failure("the library returned %d", status);
}
