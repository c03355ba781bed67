#include "tvm/numbering.h"

const Annotation annotations[ANNOTATION_COUNT] = {
    {MARK_NONE, ""},
    {MARK_UNROLL, "unroll"},
    {MARK_VECTORIZE, "vectorize"},
    {MARK_PARALLEL, "parallel"},
    {MARK_BIND, "vthread"},
    {MARK_BIND, "blockIdx.x"},
    {MARK_BIND, "threadIdx.x"},
    {MARK_BIND, "blockIdx.y"},
    {MARK_BIND, "threadIdx.y"},
    {MARK_BIND, "blockIdx.z"},
    {MARK_BIND, "threadIdx.z"},
};

const char *const layout_modes[LAYOUT_COUNT] = {"none", "run", "create"};

typedef LIST(int) Tensors;

/* The workload as written is walked, since simplifying a value may reorder its reads. */
typedef struct {
    Arena *arena;
    const Workload *workload;
    Tensors inputs[MAX_TENSORS]; /* in order of first appearance */
    bool is_read[MAX_TENSORS];
} Graph;

static void add_inputs(Graph *graph, const Expr *expr, Tensors *inputs)
{
    for (int i = 0; i < expr->count; i++)
        add_inputs(graph, expr->operands[i], inputs);
    bool is_new = expr->kind == EXPR_READ;
    for (int i = 0; i < inputs->count; i++)
        is_new = is_new && inputs->items[i] != expr->index;
    if (is_new) {
        PUSH(graph->arena, *inputs, expr->index);
        graph->is_read[expr->index] = true;
    }
}

/* Numbers from 1 the tensors that the arguments need, as a stack of them is emptied. */
static void number_tensors(const Graph *graph, int numbers[MAX_TENSORS])
{
    Tensors stack = {0};
    for (int outputs = 0; outputs < 2; outputs++) {
        for (int i = 0; i < graph->workload->tensors.count; i++) {
            Role role = graph->workload->tensors.items[i].role;
            if (role != ROLE_LET && (role == ROLE_OUTPUT) == outputs)
                PUSH(graph->arena, stack, i);
        }
    }
    for (int next = 1; stack.count > 0;) {
        int tensor = stack.items[--stack.count];
        if (numbers[tensor])
            continue;
        numbers[tensor] = next++;
        for (int i = 0; i < graph->inputs[tensor].count; i++)
            PUSH(graph->arena, stack, graph->inputs[tensor].items[i]);
    }
}

/* Each time, of the tensors whose inputs are done, the one with the highest number. */
static Tensors sort_tensors(const Graph *graph)
{
    int numbers[MAX_TENSORS] = {0};
    bool done[MAX_TENSORS] = {0};
    number_tensors(graph, numbers);
    for (Tensors order = {0};;) {
        int best = -1;
        for (int i = 0; i < graph->workload->tensors.count; i++) {
            bool ready = numbers[i] && !done[i];
            for (int j = 0; j < graph->inputs[i].count; j++)
                ready = ready && done[graph->inputs[i].items[j]];
            best = ready && (best < 0 || numbers[i] > numbers[best]) ? i : best;
        }
        if (best < 0)
            return order;
        done[best] = true;
        PUSH(graph->arena, order, best);
    }
}

static void walk(const Graph *graph, int tensor, bool visited[MAX_TENSORS], Tensors *order)
{
    if (visited[tensor])
        return;
    visited[tensor] = true;
    for (int i = 0; i < graph->inputs[tensor].count; i++)
        walk(graph, graph->inputs[tensor].items[i], visited, order);
    PUSH(graph->arena, *order, tensor);
}

Stages ansor_stages(const Schedule *schedule, bool sorted)
{
    Graph graph = {.arena = schedule->ir->arena, .workload = schedule->task->workload};
    for (int i = 0; i < graph.workload->tensors.count; i++) {
        const Tensor *tensor = &graph.workload->tensors.items[i];
        for (int axis = 0; axis < tensor->reduce_rank; axis++)
            add_inputs(&graph, tensor->axes[tensor->rank + axis].extent, &graph.inputs[i]);
        if (tensor->body)
            add_inputs(&graph, tensor->body, &graph.inputs[i]);
    }
    Tensors by_sort = sort_tensors(&graph);
    Tensors by_walk = {0};
    bool visited[MAX_TENSORS] = {0};
    for (int pass = 0; pass < 2; pass++) { /* the second finds outputs that only dead code reads */
        for (int i = 0; i < by_sort.count; i++) {
            int tensor = by_sort.items[i];
            if (pass ? graph.workload->tensors.items[tensor].role == ROLE_OUTPUT
                     : !graph.is_read[tensor])
                walk(&graph, tensor, visited, &by_walk);
        }
    }
    const Tensors *order = sorted ? &by_sort : &by_walk;
    Stages stages = {0};
    for (int i = 0; i < order->count; i++)
        PUSH(graph.arena, stages, schedule->stages.items[order->items[i]]);
    return stages;
}

Loops ansor_partial_loops(Arena *arena, const Loops *loops, const Loop *factor)
{
    Loops reduced = {0};
    for (int related = 0; related < 2; related++) {
        for (int i = 0; i < loops->count; i++) {
            Loop *loop = loops->items[i];
            const Loop *like = loop ? loop : factor;
            if (like->reduces && loop != factor && ((like->axes & factor->axes) != 0) == related)
                PUSH(arena, reduced, loop);
        }
    }
    return reduced;
}
