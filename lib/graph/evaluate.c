/* The values of nodes, by the reference evaluator: each node is a workload of one stage. */
#include "base/integer.h"
#include "graph/access.h"
#include "graph/excerpt.h"
#include "target/host.h"
#include "workload/reference/element.h"
#include "workload/reference/reference.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

/* A node with fewer terms is not worth threads, and a slice with more elements takes much memory.
 */
enum { SHARED_WORK = 1 << 15, LARGEST_SLICE = 1 << 22, MOST_EVALUATORS = 64 };

typedef struct {
    Workload *workload;
    const void **given;
    void *elements;
    Error error;
} Slice;

typedef struct {
    Slice *slices;
    int count;
    atomic_int next;
} Slices;

static void *work_off(void *context)
{
    Slices *all = context;
    for (int next; (next = all->next++) < all->count;) {
        Slice *slice = &all->slices[next];
        slice->error = reference_compute(slice->workload, slice->given, slice->elements);
    }
    return NULL;
}

static Error compute_slices(Slices *all)
{
    pthread_t threads[MOST_EVALUATORS];
    int started = 0;
    while (started < smaller(smaller(all->count, host_threads()), MOST_EVALUATORS) - 1 &&
           pthread_create(&threads[started], NULL, work_off, all) == 0)
        started++;
    work_off(all);
    while (started > 0)
        pthread_join(threads[--started], NULL);
    for (int i = 0; i < all->count; i++)
        TRY(all->slices[i].error);
    return success();
}

static Error prepare_slice(Graph *graph, Arena *arena, Node *part, const int64_t *sizes,
                           void *const *values, Slice *slice)
{
    GraphExcerpt excerpt = graph_excerpt(graph, (Nodes){&part, 1, 1}, sizes, true);
    slice->given = NEW_ARRAY(arena, const void *, MAX_TENSORS);
    TRY(workload_parse(arena, part->kind, excerpt.source, NULL, 0, &slice->workload));
    for (int i = 0; i < excerpt.operands.count; i++) {
        const Node *source = excerpt.operands.items[i];
        slice->given[i] = source->role == ROLE_CONST ? source->elements : values[source->number];
    }
    return success();
}

/* In slices along its first long dimension. */
static Error compute(Graph *graph, Node *node, const int64_t *sizes, void *const *values,
                     char *elements)
{
    SCOPED_ARENA(arena);
    Node whole = *node;
    for (int i = 0; i < whole.shape.rank; i++)
        whole.shape.at[i] = formula_sized(graph, whole.shape.at[i], sizes);
    int axis = __builtin_ffs((int)long_axes(whole.shape)) - 1;
    int64_t extent = axis < 0 ? 1 : whole.shape.at[axis]->integer;
    int64_t bytes = node_bytes(graph, node, sizes);
    int64_t count = bytes / type_info[node->type].bytes;
    double terms = formula_highest(graph, shape_elements(graph, node->unfused.over));
    int64_t pieces = (double)count * terms < SHARED_WORK ? 1 : host_threads();
    pieces = count ? smaller(larger(pieces, ceil_divide(count, LARGEST_SLICE)), extent) : 0;
    Slices all = {NEW_ARRAY(&arena, Slice, pieces), (int)pieces, 0};
    for (int i = 0; i < all.count; i++) {
        Node part = whole;
        int64_t start = extent * i / pieces;
        if (pieces > 1) {
            Formula shifted[GRAPH_AXES] = {0};
            part.shape.at[axis] = formula_integer(graph, (extent * (i + 1) / pieces) - start);
            shifted[axis] = formula_add(graph, formula_axis(graph, axis, part.shape.at[axis]),
                                        formula_integer(graph, start));
            part.unfused.body = formula_bind(graph, part.unfused.body, shifted);
        }
        all.slices[i].elements = elements + (bytes / extent * start);
        TRY(prepare_slice(graph, &arena, &part, sizes, values, &all.slices[i]));
    }
    return compute_slices(&all);
}

static Error load_elements(const Node *node, void *elements, size_t bytes)
{
    FILE *file = fopen(node->file, "rbe");
    bool whole = file && fseeko(file, node->file_offset, SEEK_SET) == 0 &&
                 fread(elements, 1, bytes, file) == bytes;
    const char *cause = file && feof(file) ? "it is cut short" : strerror(errno);
    if (file)
        fclose(file);
    return whole ? success() : failure("cannot read %s: %s", node->file, cause);
}

static Error evaluate_one(Graph *graph, Node *node, const int64_t *sizes, void **values)
{
    size_t bytes = (size_t)node_bytes(graph, node, sizes);
    if (bytes > (size_t)host_machine_bytes())
        return failure("it is larger than this machine's memory");
    if (node->role != ROLE_CONST) {
        values[node->number] = allocate_or_exit(bytes + 1);
        return compute(graph, node, sizes, values, values[node->number]);
    }
    void *elements = arena_alloc(graph->arena, bytes);
    TRY(node->file ? load_elements(node, elements, bytes)
                   : compute(graph, node, sizes, values, elements));
    node->elements = elements;
    return success();
}

static int by_number(const void *left, const void *right)
{
    return COMPARE((*(Node *const *)left)->number, (*(Node *const *)right)->number);
}

void sort_by_number(Nodes nodes)
{
    if (nodes.count > 0)
        qsort((void *)nodes.items, (size_t)nodes.count, sizeof(Node *), by_number);
}

static void need(Arena *arena, Nodes *needed, Ir *seen, Node *node, void *const *values)
{
    int before = seen->count;
    ir_intern(seen, &node->number, sizeof node->number);
    if (seen->count > before && !(node->role == ROLE_CONST ? node->elements : values[node->number]))
        PUSH(arena, *needed, node);
}

Error evaluate_nodes(Graph *graph, Nodes wanted, const int64_t *sizes, void **values)
{
    SCOPED_ARENA(arena);
    Ir seen = {.arena = &arena};
    Nodes needed = {0};
    for (int i = 0; i < wanted.count; i++)
        need(&arena, &needed, &seen, wanted.items[i], values);
    int kept = seen.count;
    for (int i = 0; i < needed.count; i++) {
        Formulas reads = formula_reads(&arena, needed.items[i]->unfused.body);
        for (int j = 0; j < reads.count; j++)
            need(&arena, &needed, &seen, reads.items[j]->node, values);
    }
    sort_by_number(needed);
    /* By the order in which they were seen: the last reader of each that is not to be kept. */
    const Node **last = NEW_ARRAY(&arena, const Node *, seen.count);
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < needed.count; i++) {
            Node *node = needed.items[i];
            Error error = pass ? evaluate_one(graph, node, sizes, values) : success();
            if (error.failed)
                return failure("%s: %s", node->label, error.message);
            Formulas reads = formula_reads(&arena, node->unfused.body);
            for (int j = 0; j < reads.count; j++) {
                const Node *source = reads.items[j]->node;
                int serial = ir_serial(ir_intern(&seen, &source->number, sizeof source->number));
                if (pass == 0 && serial >= kept && source->role != ROLE_CONST &&
                    !values[source->number])
                    last[serial] = node;
                if (pass == 1 && last[serial] == node) {
                    free(values[source->number]);
                    values[source->number] = NULL;
                }
            }
        }
    }
    return success();
}

Error evaluate_constant(Graph *graph, Node *node)
{
    const int64_t no_sizes[MAX_SIZES] = {0};
    void *no_values[1] = {0}; /* a constant reads only constants, which keep their own */
    return node->elements ? success()
                          : evaluate_nodes(graph, (Nodes){&node, 1, 1}, no_sizes, no_values);
}

Formula constant_element(Graph *graph, const Node *node, int64_t at)
{
    return type_info[node->type].is_float
               ? formula_real(graph, node->type, load_real(node->type, node->elements, at))
               : formula_integer(graph, load_whole(node->type, node->elements, at));
}
