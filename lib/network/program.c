/* A network's interface, and the table by which runtime/network.c calls its kernels. */
#include "network/assembly.h"

#include "graph/access.h"
#include "workload/tree.h"

_Static_assert(2 * MOST_PORTS < MOST_NETWORK_TENSORS, "a frame must hold every input and output");

static Expr *extent_of(Arena *arena, Formula formula)
{
    const Position nowhere = {1, 1};
    if (formula->kind == FORMULA_INTEGER)
        return tree_integer(arena, TYPE_I64, formula->integer, nowhere);
    if (formula->kind == FORMULA_SIZE) {
        Expr *size = tree_node(arena, EXPR_SIZE, TYPE_I64, 0, nowhere);
        size->index = (int)formula->integer;
        return size;
    }
    Op op = OP_ADD;
    while (!is_call(formula, op_name(op)))
        op++;
    return tree_apply(arena, op, TYPE_I64, extent_of(arena, formula->operands[0]),
                      extent_of(arena, formula->operands[1]), nowhere);
}

static void add_ports(Arena *arena, const Ports *ports, Workload *workload, bool *is_bool)
{
    for (int i = 0; i < ports->count; i++) {
        const Node *node = ports->items[i].node;
        Tensor tensor = {ports->items[i].name, node->role, node->type, node->shape.rank,
                         .over = -1};
        for (int d = 0; d < tensor.rank; d++)
            tensor.axes[d].extent = extent_of(arena, node->shape.at[d]);
        is_bool[workload->tensors.count] = node->is_bool;
        PUSH(arena, workload->tensors, tensor);
    }
}

Workload *describe_network(Assembly *assembly)
{
    const Network *network = &assembly->network;
    const Graph *graph = network->graph;
    Arena *arena = graph->arena;
    NetworkFace *face = &assembly->face;
    Workload *workload = NEW(arena, Workload);
    bool *is_bool = NEW_ARRAY(arena, bool, MOST_NETWORK_TENSORS);
    for (int i = 0; i < graph->sizes.count; i++) {
        PUSH(arena, workload->sizes,
             (Size){graph->sizes.items[i].name, graph->sizes.items[i].bound});
        face->least[i] = graph->sizes.items[i].least;
    }
    PUSH(arena, workload->tensors, (Tensor){"weights", ROLE_CONST, TYPE_U8, .over = -1});
    add_ports(arena, &graph->inputs, workload, is_bool);
    add_ports(arena, &graph->outputs, workload, is_bool);
    for (int i = 0; i < network->calls.count; i++)
        PUSH(arena, face->calls, network->tasks.items[network->calls.items[i].tasks[0]].task.name);
    Task task = {.name = network->name, .workload = workload, .target = assembly->choices->target};
    face->task = arena_copy(arena, &task, sizeof task);
    face->is_bool = is_bool;
    return workload;
}

typedef struct {
    const Graph *graph;
    NetworkCode *code;
    MemoryPlan memory;
} ProgramWriter;

static void add_slot(const ProgramWriter *writer, int64_t slot, int64_t offset)
{
    PUSH(writer->graph->arena, writer->code->program, slot);
    PUSH(writer->graph->arena, writer->code->program, offset);
}

static void add_tensor(const ProgramWriter *writer, Node *node)
{
    const Graph *graph = writer->graph;
    int64_t offset = 0;
    const Node *owner = storage_of(node, &offset);
    offset *= type_info[node->type].bytes;
    if (owner->role == ROLE_CONST || owner->role == ROLE_LET) {
        add_slot(writer, owner->role == ROLE_LET ? FRAME_SCRATCH : NO_SLOT,
                 offset + writer->memory.results[owner->number]);
        return;
    }
    const Ports *ports = owner->role == ROLE_INPUT ? &graph->inputs : &graph->outputs;
    int place = 0;
    while (ports->items[place].node != owner)
        place++;
    int before = 1 + (owner->role == ROLE_INPUT ? 0 : graph->inputs.count);
    add_slot(writer, FRAME_SIZES + graph->sizes.count + before + place, offset);
}

static void add_call(const ProgramWriter *writer, const NetworkCall *call, const Workload *workload,
                     int64_t weights, int64_t scratch)
{
    const Graph *graph = writer->graph;
    PUSH(graph->arena, writer->code->program,
         FRAME_SIZES + workload->sizes.count + workload->tensors.count);
    add_slot(writer, FRAME_CONSTANTS, weights);
    add_slot(writer, FRAME_SCRATCH, scratch);
    add_slot(writer, NO_SLOT, 0);
    for (int i = 0; i < graph->sizes.count; i++) {
        if (call->excerpt.sizes >> i & 1)
            add_slot(writer, FRAME_SIZES + i, -graph->sizes.items[i].least);
    }
    for (int i = 0; i < workload->tensors.count - 1; i++) {
        if (i < call->excerpt.operands.count)
            add_tensor(writer, call->excerpt.operands.items[i]);
        else
            add_slot(writer, NO_SLOT, 0);
    }
    add_tensor(writer, call->result);
}

void write_program(Assembly *assembly)
{
    const Network *network = &assembly->network;
    const Graph *graph = network->graph;
    NetworkCode *code = &assembly->code;
    const ProgramWriter writer = {graph, code, plan_memory(network, assembly->scratch_bytes)};
    const int64_t *weights = assembly->weights_at;
    for (int i = 0; i < graph->sizes.count; i++)
        PUSH(graph->arena, code->program, graph->sizes.items[i].least);
    for (int variant = 0; variant < network->variants.count; variant++) {
        for (int i = 0; i < graph->sizes.count; i++)
            PUSH(graph->arena, code->program, network->variants.items[variant].limits[i]);
        for (int i = 0; i < network->calls.count; i++) {
            const NetworkCall *call = &network->calls.items[i];
            PUSH(graph->arena, code->program, call->tasks[variant]);
            add_call(&writer, call, network->tasks.items[call->tasks[variant]].task.workload,
                     *weights++, writer.memory.scratch[i]);
        }
    }
    code->facts.size_count = graph->sizes.count;
    code->facts.call_count = network->calls.count;
    code->facts.variant_words =
        (code->program.count - graph->sizes.count) / network->variants.count;
    code->arena_bytes = assembly->face.arena_bytes = writer.memory.bytes;
}
