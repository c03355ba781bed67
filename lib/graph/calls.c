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
    Ir sources;           /* the distinct ones, numbered by ir_serial */
    LIST(int *) tasks_of; /* by that number */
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

/* Each value gets the sizes that are nearer to it than to its neighbours, by ratio. */
static Error list_variants(Graph *graph, const TaskChoices *choices, Network *network)
{
    SizeValues values[MAX_SIZES] = {{0}};
    TRY(values_to_tune_for(graph, choices, values));
    PUSH(graph->arena, network->variants, (Variant){0});
    for (int size = 0; size < graph->sizes.count; size++) {
        SizeValues *own = &values[size];
        int64_t bound = graph->sizes.items[size].bound;
        if (own->count == 0)
            PUSH(graph->arena, *own, bound);
        qsort(own->items, (size_t)own->count, sizeof *own->items, by_value);
        const Variant *old = network->variants.items;
        int count = network->variants.count;
        if ((int64_t)count * own->count > MAX_POINTS)
            return failure("too many combinations of sizes to tune at: the limit is %d",
                           MAX_POINTS);
        memset(&network->variants, 0, sizeof network->variants);
        for (int i = 0; i < count * own->count; i++) {
            Variant variant = old[i / own->count];
            const int64_t *value = &own->items[i % own->count];
            bool is_last = i % own->count == own->count - 1;
            variant.sizes[size] = *value;
            variant.limits[size] =
                is_last ? bound : (int64_t)sqrt((double)value[0] * (double)value[1]);
            if (is_last || value[0] != value[1])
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

static Packing packing_for(const Network *network, Nodes members, const GraphExcerpt *excerpt)
{
    bool has_weights = false;
    for (int i = 0; i < members.count; i++)
        has_weights |= weights_of(members.items[i]) != NULL;
    const Variant *first = network->variants.items;
    for (int i = 0; i < network->graph->sizes.count && has_weights; i++) {
        if ((excerpt->sizes >> i & 1) && first->sizes[i] != first[network->variants.count - 1].sizes[i])
            return PACKING_SHARED;
    }
    for (int i = 0; i < excerpt->operands.count; i++) {
        const Node *operand = excerpt->operands.items[i];
        if (operand->role == ROLE_CONST && type_only_stores(operand->type))
            return PACKING_NARROW;
    }
    return PACKING_FREE;
}

static Error add_task(Lister *lister, Nodes members, const GraphExcerpt *excerpt, int variant,
                      int *tasks)
{
    Network *network = lister->network;
    Graph *graph = network->graph;
    Task task = {.name = name_task(graph, members, network->tasks.count + 1),
                 .target = lister->choices->target,
                 .exact = lister->choices->exact,
 .packing = packing_for(network, members, excerpt)};
    Workload *workload = NULL;
    Error error = workload_parse(graph->arena, task.name, excerpt->source, NULL, 0, &workload);
    task.workload = workload;
    SizeValues values[MAX_SIZES] = {{0}};
    for (int size = 0, own = 0; size < graph->sizes.count; size++) {
        int64_t value = network->variants.items[variant].sizes[size];
        if (!(excerpt->sizes >> size & 1))
            continue;
        PUSH(graph->arena, values[own], value - graph->sizes.items[size].least);
        own++;
    }
    error = error.failed ? error : task_finish(graph->arena, &task, values);
    if (error.failed)
        return failure("cannot make a task of %.100s: %s", members.items[members.count - 1]->label,
                       error.message);
    for (int i = 0; i < variant; i++) {
        tasks[variant] = tasks[i];
        if (same_text(network->tasks.items[tasks[i]].task.id.hex, task.id.hex))
            return success();
    }
    tasks[variant] = network->tasks.count;
    PUSH(graph->arena, network->tasks, (NetworkTask){task, 0});
    return success();
}

static Error add_call(Lister *lister, Nodes members)
{
    Network *network = lister->network;
    Graph *graph = network->graph;
    NetworkCall call = {members.items[members.count - 1], graph_excerpt(graph, members, NULL),
                        NULL};
    /* The text tells the sizes that it has only by their names, which differ. */
    int number =
        ir_serial(ir_intern(&lister->sources, call.excerpt.source, strlen(call.excerpt.source)));
    if (number == lister->tasks_of.count) {
        PUSH(graph->arena, lister->tasks_of, NEW_ARRAY(graph->arena, int, network->variants.count));
        for (int i = 0; i < network->variants.count; i++)
            TRY(add_task(lister, members, &call.excerpt, i, lister->tasks_of.items[number]));
    }
    call.tasks = lister->tasks_of.items[number];
    for (int i = 0, highest = -1; i < network->variants.count; i++) {
        NetworkTask *task = &network->tasks.items[call.tasks[i]];
        task->calls += call.tasks[i] > highest;
        task->task.weight = task->calls * lister->choices->weight;
        highest = (int)larger(highest, call.tasks[i]);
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
    Lister lister = {network, choices, .sources.arena = graph->arena};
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
