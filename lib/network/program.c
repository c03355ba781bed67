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
        if (node->is_state)
            continue;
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
        PUSH(arena, face->calls,
             network->tasks.items[network->calls.items[i].forms[0].task].task.name);
    Task task = {.name = network->name, .workload = workload, .target = assembly->choices->target};
    face->task = arena_copy(arena, &task, sizeof task);
    face->is_bool = is_bool;
    face->refuses_padding = graph->guards.count > 0;
    return workload;
}

typedef struct {
    Graph *graph;
    NetworkCode *code;
    const MemoryPlan *memory;
} ProgramWriter;

/* Of a formula that is a number plus multiples of sizes: that number, or one size's multiple. */
static int64_t term_of(Graph *graph, Formula formula, int64_t size)
{
    int64_t sizes[MAX_SIZES] = {0};
    int64_t constant = formula_sized(graph, formula, sizes)->integer;
    if (size < 0)
        return constant;
    sizes[size] = 1;
    return formula_sized(graph, formula, sizes)->integer - constant;
}

static void add_slot(const ProgramWriter *writer, int64_t slot, int64_t offset, int64_t per_row)
{
    PUSH(writer->graph->arena, writer->code->program, slot);
    PUSH(writer->graph->arena, writer->code->program, offset);
    PUSH(writer->graph->arena, writer->code->program, per_row);
}

static int64_t slot_of(const Graph *graph, const Node *owner)
{
    for (int i = 0; i < graph->states.count; i++) {
        const Node *old = graph->states.items[i].before->whole;
        const Node *new = graph->states.items[i].after->whole;
        if (owner == old || owner == new)
            return old == new ? FRAME_SCRATCH : (owner == old ? OLD_HALF_SLOT : NEW_HALF_SLOT);
    }
    if (owner->role == ROLE_CONST || owner->role == ROLE_LET)
        return owner->role == ROLE_LET ? FRAME_SCRATCH : NO_SLOT;
    int64_t slot = FRAME_SIZES + graph->sizes.count + 1;
    for (int i = 0;; i++) {
        int output = i - graph->inputs.count;
        const Node *node =
            (output < 0 ? graph->inputs.items[i] : graph->outputs.items[output]).node;
        if (node == owner)
            return slot;
        slot += !node->is_state;
    }
}

static void add_tensor(const ProgramWriter *writer, Node *node)
{
    Graph *graph = writer->graph;
    const Node *owner = storage_of(node);
    Formula offset = offset_of(graph, node);
    int64_t width = type_info[node->type].bytes;
    add_slot(writer, slot_of(graph, owner),
             writer->memory->results[owner->number] + (term_of(graph, offset, -1) * width),
             offset->sizes ? term_of(graph, offset, graph->length->integer) * width : 0);
}

static void add_call(const ProgramWriter *writer, Node *result, const GraphExcerpt *excerpt,
                     const Workload *workload, int64_t weights, int64_t scratch)
{
    const Graph *graph = writer->graph;
    PUSH(graph->arena, writer->code->program,
         FRAME_SIZES + workload->sizes.count + workload->tensors.count);
    add_slot(writer, FRAME_CONSTANTS, weights, 0);
    add_slot(writer, FRAME_SCRATCH, scratch, 0);
    add_slot(writer, NO_SLOT, 0, 0);
    for (int i = 0; i < graph->sizes.count; i++) {
        if (excerpt->sizes >> i & 1)
            add_slot(writer,
                     i == writer->code->facts.state.length_size ? LENGTH_SLOT : FRAME_SIZES + i,
                     -graph->sizes.items[i].least, 0);
    }
    for (int i = 0; i < workload->tensors.count - 1; i++) {
        if (i < excerpt->operands.count)
            add_tensor(writer, excerpt->operands.items[i]);
        else
            add_slot(writer, NO_SLOT, 0, 0);
    }
    add_tensor(writer, result);
}

static StateFacts describe_state(Graph *graph, const MemoryPlan *memory)
{
    StateFacts facts = {graph->states.count, .length_size = -1, .halves_at = memory->halves_at,
                        .half_bytes = memory->half_bytes};
    if (graph->length) {
        facts.length_size = graph->length->integer;
        facts.most_rows = graph->most_rows;
        facts.added = term_of(graph, graph->added, -1);
        for (int i = 0; i < graph->sizes.count; i++)
            facts.added_per_size[i] = term_of(graph, graph->added, i);
    }
    for (int i = 0; i < graph->states.count; i++) {
        const State *state = &graph->states.items[i];
        facts.rowless += state->axis < 0;
        for (int d = 0; d < state->before->shape.rank; d++)
            facts.kept_sizes |= d == state->axis ? 0 : state->before->shape.at[d]->sizes;
    }
    return facts;
}

void write_program(Assembly *assembly)
{
    const Network *network = &assembly->network;
    Graph *graph = network->graph;
    NetworkCode *code = &assembly->code;
    assembly->memory = plan_memory(network, assembly->scratch_bytes);
    code->facts.state = assembly->face.state = describe_state(graph, &assembly->memory);
    const ProgramWriter writer = {graph, code, &assembly->memory};
    const int64_t *weights = assembly->weights_at;
    for (int i = 0; i < graph->sizes.count; i++)
        PUSH(graph->arena, code->program, graph->sizes.items[i].least);
    for (int variant = 0; variant < network->variants.count; variant++) {
        int start = code->program.count;
        PUSH(graph->arena, code->program, 0);
        for (int i = 0; i < graph->sizes.count; i++)
            PUSH(graph->arena, code->program, network->variants.items[variant].limits[i]);
        for (int i = 0; i < network->calls.count; i++) {
            const NetworkCall *call = &network->calls.items[i];
            const CallForm *form = &call->forms[variant];
            PUSH(graph->arena, code->program, form->task);
            add_call(&writer, call->result, &form->excerpt,
                     network->tasks.items[form->task].task.workload, *weights++,
                     assembly->memory.scratch[i]);
        }
        code->program.items[start] = code->program.count - start;
    }
    code->facts.size_count = graph->sizes.count;
    code->facts.call_count = network->calls.count;
    code->arena_bytes = assembly->face.arena_bytes = assembly->memory.bytes;
    code->room_bytes = assembly->face.room_bytes = assembly->memory.room_bytes;
}
