/* A graph that has been cut, as tasks and the order in which they are called. */
#pragma once

#include "graph/excerpt.h"
#include "task/flags.h"

typedef struct {
    Task task;
    int calls; /* in a pass through the network */
} NetworkTask;

typedef struct {
    GraphExcerpt excerpt;
    int task;
} CallForm;

typedef struct {
    Node *result;
    CallForm *forms; /* for each variant */
} NetworkCall;

/* The network has a variant for each combination of the sizes to tune for. A call takes the first
 * whose limits hold all its sizes. */
typedef struct {
    int64_t tuned[MAX_SIZES], limits[MAX_SIZES];
    int64_t sizes[MAX_SIZES]; /* the nearest to those tuned for that it holds */
    int64_t fixed[MAX_SIZES]; /* the number that its tasks have for a size, or OPEN_SIZE */
} Variant;

typedef struct {
    Graph *graph;
    const char *name;
    LIST(Variant) variants;
    LIST(NetworkTask) tasks; /* each distinct one once */
    LIST(NetworkCall) calls;
    Graph *unrounded; /* if `graph` narrows its products, the same as the file has it */
    bool is_cold;     /* its weights are too many to stay in the caches from one pass to the next */
} Network;

/* Needs the passes to have run. `choices` gives the target, the weight and the sizes to tune for.
 */
Error list_calls(Graph *graph, const TaskChoices *choices, Network *network);

/* As `kiln task` would write it, with `task.cold_constants` if the network is cold. */
json_t *network_task_record(const Network *network, const NetworkTask *task);

/* memory.c: where each result and each call's scratch lie in one arena. Two share memory only if
 * no call needs both. */
typedef struct {
    int64_t *results; /* by a node's number, for those that own their memory */
    int64_t *scratch; /* by call */
    int64_t bytes;
    /* runtime/network.h describes the state. A tensor in its halves has its place within one. */
    int64_t halves_at, half_bytes, room_bytes;
} MemoryPlan;

/* `scratch_bytes` is by task. */
MemoryPlan plan_memory(const Network *network, const int64_t *scratch_bytes);
