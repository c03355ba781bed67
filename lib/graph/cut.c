/* Which nodes share a task. First each product or filter takes the elementwise nodes that follow
 * it, its epilogue. Then, from the outputs back, a node joins the task of its readers if they are
 * all in one and gain by it. So a norm is one task, and so is attention, however they are spelt. */
#include "graph/access.h"
#include "graph/passes.h"

/* With the tensors that its nodes read, a task stays well within a workload's limits. */
enum { MOST_READS = 48, LONGEST_EPILOGUE = 24 };

/* What a task holds so far. */
typedef struct {
    int reads;
    int counts[WORK_FILTER + 1]; /* of its reductions */
} TaskContents;

static bool must_be_stored(const Node *node)
{
    return node->role == ROLE_OUTPUT || node->is_guard || node->whole || node->parts.count > 0;
}

static bool follows_place_for_place(Graph *graph, const Node *node, Nodes members)
{
    Formulas reads = formula_reads(graph->arena, node->definition.body);
    bool follows = !node->definition.reducer && !node->leader && node->parts.count == 0;
    for (int i = 0; i < reads.count && follows; i++) {
        Formula read = reads.items[i];
        follows = !HOLDS(members, read->node) || reads_one_to_one(node, read);
        for (int d = 0; d < read->count; d++)
            follows = follows && read->operands[d]->is_index;
    }
    return follows;
}

/* The first reader of the first `count` members that is no member, or NULL. */
static Node *next_reader(Nodes members, int count)
{
    Node *next = NULL;
    for (int i = 0; i < count; i++) {
        const Nodes *readers = &members.items[i]->readers;
        for (int j = 0; j < readers->count; j++) {
            Node *reader = readers->items[j];
            if (!HOLDS(members, reader) && (!next || reader->position < next->position))
                next = reader;
        }
    }
    return next;
}

/* As far as the last node through which all the others' values pass. */
static void take_epilogue(Graph *graph, Node *sum)
{
    Nodes members = {0};
    int end = 0;
    for (Node *next = sum; next; next = next_reader(members, members.count)) {
        if (next != sum && !follows_place_for_place(graph, next, members))
            break;
        PUSH(graph->arena, members, next);
        end = next_reader(members, members.count - 1) ? end : members.count;
        if (must_be_stored(next) || members.count == LONGEST_EPILOGUE)
            break;
    }
    for (int i = 0; i < end; i++)
        members.items[i]->leader = members.items[end - 1];
}

static bool is_row_reduction(Graph *graph, const Node *node)
{
    return node->role >= ROLE_LET && node->definition.reducer && work_of(graph, node) == WORK_LIGHT;
}

static bool any_row_reduction(Graph *graph, Nodes nodes)
{
    bool found = false;
    for (int i = 0; i < nodes.count && !found; i++)
        found = is_row_reduction(graph, nodes.items[i]);
    return found;
}

/* Whether the reader can have the node computed a few rows at a time, or element by element. */
static bool suits_reader(Graph *graph, const Node *node, const Node *reader)
{
    WorkKind work = work_of(graph, reader);
    bool pads = is_padding(graph, node);
    if (reader->parts.count > 0 || reader->is_inner ||
        (!pads && (work == WORK_FILTER || is_padding(graph, reader))))
        return false;
    Formulas reads = formula_reads(graph->arena, reader->definition.body);
    for (int i = 0; i < reads.count; i++) {
        Formula read = reads.items[i];
        for (int d = 0; d < read->count; d++) {
            Formulas inner = formula_reads(graph->arena, read->operands[d]);
            for (int j = 0; j < inner.count; j++) {
                if (inner.items[j]->node == node) /* test data for an index need a range */
                    return false;
            }
        }
        if (read->node != node || pads)
            continue;
        /* A product's left operand lacks only the columns. */
        bool is_left = (long_axes(reader->shape) & ~read->axes) == (1U << reader->shape.rank) / 2;
        bool is_normalised =
            any_row_reduction(graph, node->readers) || any_row_reduction(graph, node->sources);
        if (!read_is_affine(graph, read) || (work == WORK_PRODUCT && !(is_left && is_normalised)))
            return false;
    }
    return true;
}

/* `own` is what comes with the node: itself, or the epilogue that it ends. */
static bool joins_readers(Graph *graph, const Node *node, const TaskContents *own,
                          const TaskContents *all)
{
    if (must_be_stored(node))
        return false;
    if (node->is_inner)
        return true;
    const Node *leader = node->readers.items[0]->leader;
    for (int i = 0; i < node->readers.count; i++) {
        const Node *reader = node->readers.items[i];
        if (reader->leader != leader || !suits_reader(graph, node, reader))
            return false;
    }
    const TaskContents *task = &all[leader->number];
    if (own->reads + task->reads > MOST_READS || own->counts[WORK_FILTER] > 0)
        return false;
    /* Products without weights lose nothing by going a few rows at a time through a norm. */
    if (own->counts[WORK_PRODUCT] > 0)
        return task->counts[WORK_FILTER] == 0 && task->counts[WORK_PRODUCT] < 2 &&
               any_row_reduction(graph, node->readers);
    return own->counts[WORK_LIGHT] == 0 || task->counts[WORK_FILTER] == 0;
}

static void add_contents(TaskContents *task, const TaskContents *more)
{
    task->reads += more->reads;
    for (int i = 0; i < COUNT(task->counts); i++)
        task->counts[i] += more->counts[i];
}

/* What is never stored takes the order of a reader that goes through it place for place. */
static void follow_reader(Graph *graph, Node *node)
{
    const Node *reader = node->readers.items[node->readers.count - 1];
    Formula read = reads_of(graph, reader, node).items[0];
    if (reader->definition.reducer || !reads_one_to_one(reader, read))
        return;
    int placed = 0;
    for (int i = -1; i < reader->shape.rank; i++) {
        for (int d = 0; d < read->count; d++) {
            if (read->operands[d]->axes == (i < 0 ? 0 : 1U << reader->order[i]))
                node->order[placed++] = d;
        }
    }
}

void cut_into_tasks(Graph *graph)
{
    Nodes nodes = graph->nodes;
    TaskContents *contents = NEW_ARRAY(graph->arena, TaskContents, graph->numbers);
    for (int i = nodes.count - 1; i >= 0; i--) {
        Node *node = nodes.items[i];
        if (node->role >= ROLE_LET && !node->is_inner && work_of(graph, node) != WORK_LIGHT)
            take_epilogue(graph, node);
    }
    for (int i = 0; i < nodes.count; i++) {
        Node *node = nodes.items[i];
        if (node->role < ROLE_LET)
            continue;
        node->leader = node->leader ? node->leader : node;
        TaskContents own = {1 + formula_reads(graph->arena, node->definition.body).count / 2, {0}};
        own.counts[work_of(graph, node)] = node->definition.reducer != REDUCE_NONE;
        add_contents(&contents[node->leader->number], &own);
    }
    for (int i = nodes.count - 1; i >= 0; i--) {
        Node *node = nodes.items[i];
        if (node->leader && node->leader != node) {
            node->leader = node->leader->leader;
        } else if (node->leader && joins_readers(graph, node, &contents[node->number], contents)) {
            node->leader = node->readers.items[0]->leader;
            add_contents(&contents[node->leader->number], &contents[node->number]);
        }
        if (node->leader && node->leader != node)
            follow_reader(graph, node);
    }
}
