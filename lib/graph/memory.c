/* Each block takes the lowest gap that it fits, so that the same memory is used again while it is
 * still in a cache. */
#include "base/integer.h"
#include "graph/access.h"
#include "graph/calls.h"
#include "runtime/network.h"

typedef struct {
    int64_t start, end;
    int last; /* the last call that needs it */
} Block;

typedef struct {
    Arena *arena;
    LIST(Block) live; /* by their starts */
    int64_t bytes;
} Planner;

static int64_t take_block(Planner *planner, int64_t bytes, int now, int last)
{
    int kept = 0;
    for (int i = 0; i < planner->live.count; i++) {
        planner->live.items[kept] = planner->live.items[i];
        kept += planner->live.items[i].last >= now;
    }
    planner->live.count = kept;
    int64_t alignment = bytes >= PAGE_BYTES ? PAGE_BYTES : BLOCK_ALIGNMENT;
    int64_t start = round_up(sizeof(ArenaHeading), alignment);
    int at = 0;
    while (at < kept && start + bytes > planner->live.items[at].start)
        start = larger(start, round_up(planner->live.items[at++].end, alignment));
    PUSH(planner->arena, planner->live, (Block){0});
    Block *place = &planner->live.items[at];
    memmove(place + 1, place, (size_t)(kept - at) * sizeof *place);
    *place = (Block){start, start + bytes, last};
    planner->bytes = larger(planner->bytes, place->end);
    return start;
}

static void place_state(Graph *graph, MemoryPlan *plan)
{
    for (int i = 0; i < graph->states.count; i++) {
        const State *state = &graph->states.items[i];
        const Node *room = state->before->whole;
        if (state->after->whole == room)
            continue;
        plan->results[room->number] = plan->results[state->after->whole->number] = plan->half_bytes;
        plan->half_bytes += round_up(node_bytes(graph, room, NULL), BLOCK_ALIGNMENT);
    }
    plan->bytes = plan->halves_at + (2 * plan->half_bytes);
    for (int i = 0; i < graph->states.count; i++) {
        const State *state = &graph->states.items[i];
        const Node *room = state->before->whole;
        if (state->after->whole != room)
            continue;
        plan->results[room->number] = plan->bytes + plan->room_bytes;
        plan->room_bytes += round_up(node_bytes(graph, room, NULL), BLOCK_ALIGNMENT);
    }
}

MemoryPlan plan_memory(const Network *network, const int64_t *scratch_bytes)
{
    Graph *graph = network->graph;
    Planner planner = {graph->arena, .bytes = sizeof(ArenaHeading)};
    MemoryPlan plan = {NEW_ARRAY(graph->arena, int64_t, graph->numbers),
                       NEW_ARRAY(graph->arena, int64_t, network->calls.count), .bytes = 0};
    int *last = NEW_ARRAY(graph->arena, int, graph->numbers);
    for (int i = 0; i < network->calls.count; i++) {
        const NetworkCall *call = &network->calls.items[i];
        last[storage_of(call->result)->number] = i;
        for (int j = 0; j < network->variants.count; j++) {
            const Nodes *operands = &call->forms[j].excerpt.operands;
            for (int k = 0; k < operands->count; k++)
                last[storage_of(operands->items[k])->number] = i;
        }
    }
    for (int i = 0; i < network->calls.count; i++) {
        const NetworkCall *call = &network->calls.items[i];
        const Node *owner = storage_of(call->result);
        if (owner->role == ROLE_LET && !plan.results[owner->number])
            plan.results[owner->number] =
                take_block(&planner, node_bytes(graph, owner, NULL), i, last[owner->number]);
        int64_t most = 0;
        for (int j = 0; j < network->variants.count; j++)
            most = larger(most, scratch_bytes[call->forms[j].task]);
        plan.scratch[i] = take_block(&planner, most, i, i);
    }
    plan.halves_at = round_up(planner.bytes, BLOCK_ALIGNMENT);
    place_state(graph, &plan);
    return plan;
}
