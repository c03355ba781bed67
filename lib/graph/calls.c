#include "graph/calls.h"

#include "base/integer.h"
#include "graph/access.h"
#include "record/record.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

typedef struct {
    Network *network;
    const TaskChoices *choices;
    Ir distinct; /* what tells tasks apart, numbered by ir_serial as they are */
} Lister;

static int by_value(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

static Error values_to_tune_for(Graph *graph, const TaskChoices *choices, SizeValues *values)
{
    for (int i = 0; i < choices->sizes.count; i++) {
        const NamedChoice *choice = &choices->sizes.items[i];
        int at = 0;
        while (at < graph->sizes.count && !same_text(graph->sizes.items[at].label, choice->name))
            at++;
        if (at == graph->sizes.count)
            return failure("--at %1$s needs a run-time size: give -D '%1$s<=N'", choice->name);
        const GraphSize *size = &graph->sizes.items[at];
        for (int j = 0; j < choice->values.count; j++) {
            int64_t value = choice->values.items[j];
            if (value < size->least || value > size->bound)
                return failure("cannot tune at %s = %" PRId64 ": it runs from %" PRId64
                               " to %" PRId64,
                               size->label, value, size->least, size->bound);
            PUSH(graph->arena, values[at], value);
        }
    }
    return success();
}

typedef struct {
    int64_t tuned, limit;
    bool is_fixed;
} SizeRange;

typedef LIST(SizeRange) SizeRanges;

/* Each value gets the sizes that are nearer to it than to its neighbours, by ratio. But one row is
 * another kind of work than several, so 1 gets only itself, and its tasks lack the size. */
static SizeRanges list_ranges(Arena *arena, const GraphSize *size, SizeValues values)
{
    SizeRanges ranges = {0};
    if (values.count == 0)
        PUSH(arena, values, size->bound);
    qsort(values.items, (size_t)values.count, sizeof *values.items, by_value);
    for (const int64_t *value = values.items; value < values.items + values.count - 1; value++) {
        if (value[0] == value[1])
            continue;
        if (*value == 1 && size->least == 0 && ranges.count == 0)
            PUSH(arena, ranges, (SizeRange){value[1], .limit = 0});
        int64_t limit = *value == 1 ? 1 : (int64_t)sqrt((double)value[0] * (double)value[1]);
        PUSH(arena, ranges, (SizeRange){*value, limit, *value == 1});
    }
    PUSH(arena, ranges, (SizeRange){values.items[values.count - 1], .limit = size->bound});
    return ranges;
}

static Error list_variants(Graph *graph, const TaskChoices *choices, Network *network)
{
    SizeValues values[MAX_SIZES] = {{0}};
    TRY(values_to_tune_for(graph, choices, values));
    PUSH(graph->arena, network->variants, (Variant){0});
    for (int size = 0; size < graph->sizes.count; size++) {
        SizeRanges ranges = list_ranges(graph->arena, &graph->sizes.items[size], values[size]);
        const Variant *old = network->variants.items;
        int count = network->variants.count;
        if ((int64_t)count * ranges.count > MAX_POINTS)
            return failure("too many combinations of sizes to tune at: the limit is %d",
                           MAX_POINTS);
        memset(&network->variants, 0, sizeof network->variants);
        for (int i = 0; i < count * ranges.count; i++) {
            Variant variant = old[i / ranges.count];
            const SizeRange *range = &ranges.items[i % ranges.count];
            variant.tuned[size] = range->tuned;
            variant.limits[size] = range->limit;
            variant.sizes[size] = smaller(range->tuned, range->limit);
            variant.fixed[size] = range->is_fixed ? range->tuned : OPEN_SIZE;
            PUSH(graph->arena, network->variants, variant);
        }
    }
    return success();
}

/* After its reductions and its result, as in "conv_relu_3". */
static const char *name_task(Graph *graph, Nodes members, int number)
{
    enum { MOST_WORDS = 3 };
    Strings words = {0};
    Text name = {.arena = graph->arena};
    for (int i = 0; i < members.count; i++) {
        const Node *member = members.items[i];
        bool tells =
            i == members.count - 1 || (member->definition.reducer && words.count < MOST_WORDS - 1);
        if (!tells || is_among(member->kind, &words))
            continue;
        PUSH(graph->arena, words, member->kind);
        text_add(&name, "%.18s_", member->kind);
    }
    text_add(&name, "%d", number);
    return text_string(&name);
}

/* `sizes` has a bit for each that the task has before any is fixed. */
static Packing packing_for(const Network *network, Nodes members, unsigned sizes)
{
    bool is_shared = false;
    for (int i = 0; i < network->graph->sizes.count; i++)
        is_shared |= (sizes >> i & 1) &&
                     network->variants.items[0].limits[i] < network->graph->sizes.items[i].bound;
    for (int i = 0; i < members.count; i++)
        is_shared |= members.items[i]->is_tied;
    Packing packing = PACKING_FREE;
    for (int i = 0; i < members.count; i++) {
        Formula weights = weights_of(members.items[i]);
        if (weights && (is_shared || type_only_stores(weights->node->type)))
            packing = is_shared ? PACKING_SHARED : PACKING_NARROW;
    }
    return packing;
}

/* Sets the form's task, which is added unless there is an equal one. */
static Error find_task(Lister *lister, Nodes members, const Variant *variant, Packing packing,
                       CallForm *form)
{
    Network *network = lister->network;
    Graph *graph = network->graph;
    SizeValues values[MAX_SIZES] = {{0}};
    /* The text tells the sizes that it has only by their names, which differ. */
    Text key = {.arena = graph->arena};
    text_add(&key, "%s%d", form->excerpt.source, packing);
    TensorSet cold = 0;
    for (int i = 0; i < form->excerpt.operands.count && network->is_cold; i++)
        cold |= (TensorSet)storage_of(form->excerpt.operands.items[i])->is_state << i;
    for (int size = 0, own = 0; size < graph->sizes.count; size++) {
        if (!(form->excerpt.sizes >> size & 1))
            continue;
        PUSH(graph->arena, values[own], variant->tuned[size] - graph->sizes.items[size].least);
        text_add(&key, " %" PRId64, variant->tuned[size]);
        own++;
    }
    form->task = ir_serial(ir_intern(&lister->distinct, key.data, key.length));
    if (form->task < network->tasks.count)
        return success();
    Task task = {.name = name_task(graph, members, network->tasks.count + 1),
                 .target = lister->choices->target,
                 .exact = lister->choices->exact,
                 .packing = packing,
                 .cold_inputs = cold};
    Workload *workload = NULL;
    Error error = workload_parse(graph->arena, task.name, form->excerpt.source, NULL, 0, &workload);
    task.workload = workload;
    error = error.failed ? error : task_finish(graph->arena, &task, values);
    if (error.failed)
        return failure("cannot make a task of %.100s: %s", members.items[members.count - 1]->label,
                       error.message);
    PUSH(graph->arena, network->tasks, (NetworkTask){task, 0});
    return success();
}

static Error add_call(Lister *lister, Nodes members)
{
    Network *network = lister->network;
    Graph *graph = network->graph;
    NetworkCall call = {members.items[members.count - 1],
                        NEW_ARRAY(graph->arena, CallForm, network->variants.count)};
    /* The last variant has no size fixed. */
    const GraphExcerpt open = graph_excerpt(
        graph, members, network->variants.items[network->variants.count - 1].fixed, false);
    Packing packing = packing_for(network, members, open.sizes);
    for (int i = 0; i < network->variants.count; i++) {
        const Variant *variant = &network->variants.items[i];
        bool fixes = false;
        for (int size = 0; size < graph->sizes.count; size++)
            fixes |= variant->fixed[size] != OPEN_SIZE && (open.sizes >> size & 1);
        CallForm *form = &call.forms[i];
        form->excerpt = fixes ? graph_excerpt(graph, members, variant->fixed, false) : open;
        TRY(find_task(lister, members, variant, packing, form));
        const CallForm *first = call.forms;
        while (first->task != form->task)
            first++;
        NetworkTask *task = &network->tasks.items[form->task];
        task->calls += first == form;
        task->task.weight = task->calls * lister->choices->weight;
    }
    PUSH(graph->arena, network->calls, call);
    return success();
}

/* Weights share the last cache with the activations, and with other programs. */
static bool outgrows_caches(Graph *graph, const Target *target)
{
    int64_t bytes = 0;
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        Formula weights = node->role >= ROLE_LET ? weights_of(node) : NULL;
        bytes += weights ? node_bytes(graph, weights->node, NULL) : 0;
        if (bytes > larger(target->caches[2], target->caches[1] * target->threads) / 2)
            return true;
    }
    return false;
}

Error list_calls(Graph *graph, const TaskChoices *choices, Network *network)
{
    *network = (Network){graph, choices->name, .is_cold = outgrows_caches(graph, &choices->target)};
    TRY(list_variants(graph, choices, network));
    Lister lister = {network, choices, .distinct.arena = graph->arena};
    Nodes *members = NEW_ARRAY(graph->arena, Nodes, graph->numbers);
    for (int i = 0; i < graph->nodes.count; i++) {
        Node *node = graph->nodes.items[i];
        if (!node->leader)
            continue;
        PUSH(graph->arena, members[node->leader->number], node);
        if (node->leader == node && node->parts.count == 0 && node_bytes(graph, node, NULL) > 0)
            TRY(add_call(&lister, members[node->number]));
    }
    return success();
}

json_t *network_task_record(const Network *network, const NetworkTask *task)
{
    Task whole = task->task;
    whole.cold_constants = network->is_cold;
    return json_pack("{s:i, s:o}", "v", RECORD_VERSION, "task", task_to_json(&whole));
}
