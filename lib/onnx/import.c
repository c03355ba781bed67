/* Walks a file's nodes, into the functions that they call and the branches that they take. A node
 * that is refused leaves its outputs without values, and the walk goes on, so that one error can
 * list all that is wrong. */
#include "onnx/import.h"

#include "onnx/operator.h"

#include <ctype.h>

/* Functions that call functions can stand for any number of nodes. */
enum { DEEPEST_CALL = 32, MOST_CALLED_NODES = 1 << 18 };

/* What a name stands for. One that is defined has no value if what was to give it was refused. */
typedef struct {
    Node *node;
    const Onnx__TensorProto *stored; /* until it is first read */
    bool is_defined;
    bool is_pending; /* a node that is yet to be read defines it */
    bool is_absent;  /* an input that a call of a function leaves out */
} Meaning;

/* The names of a graph and its branches, or of one call of a function. */
typedef struct {
    Ir names; /* numbered by ir_serial */
    LIST(Meaning) meanings;
    const Operation *call;
    int64_t opset;
    int depth;
} Names;

typedef struct {
    const char *what, *why, *first;
    int count;
} Refusal;

typedef struct {
    Graph *graph;
    const OnnxFile *file;
    FileInputs inputs;
    LIST(Refusal) refusals;
    int called_nodes;
} Importer;

static Meaning *meaning_of(Names *names, const char *name)
{
    int serial = ir_serial(ir_intern(&names->names, name, strlen(name)));
    while (names->meanings.count <= serial)
        PUSH(names->names.arena, names->meanings, (Meaning){0});
    return &names->meanings.items[serial];
}

static void note_refusal(Importer *importer, const char *what, const char *why, const char *where)
{
    enum { MOST_REASONS = 200 }; /* an unknown operator is always listed */
    Arena *arena = importer->graph->arena;
    for (int i = 0; i < importer->refusals.count; i++) {
        Refusal *known = &importer->refusals.items[i];
        if (same_text(known->what, what) && (same_text(known->why, why) || i >= MOST_REASONS)) {
            known->count++;
            return;
        }
    }
    PUSH(arena, importer->refusals, (Refusal){what, arena_text(arena, why), where, 1});
}

/* NULL if it has no value. */
static Node *value_of(Importer *importer, Names *names, const char *name, const char *what,
                      const char *where)
{
    Meaning *meaning = meaning_of(names, name);
    const char *label = onnx_label(importer->graph->arena, name);
    Error error = meaning->is_defined ? success()
                                      : failure(meaning->is_pending ? "it is in a cycle of nodes"
                                                                    : "nothing defines it");
    if (meaning->stored)
        error =
            onnx_tensor(importer->graph, importer->file, meaning->stored, label, &meaning->node);
    *meaning = (Meaning){meaning->node, .is_defined = true};
    if (error.failed)
        note_refusal(importer, what, error.message,
                     arena_format(importer->graph->arena, "'%s' of %s", label, where));
    return meaning->node;
}

static void bind_stored(Names *names, const Onnx__GraphProto *graph)
{
    for (size_t i = 0; i < graph->n_initializer; i++) {
        const Onnx__TensorProto *tensor = graph->initializer[i];
        *meaning_of(names, tensor->name ? tensor->name : "") =
            (Meaning){NULL, tensor, .is_defined = true};
    }
}

static int64_t own_opset(Onnx__OperatorSetIdProto *const *imports, size_t count, int64_t otherwise)
{
    for (size_t i = 0; i < count; i++)
        otherwise = onnx_is_own_domain(imports[i]->domain) ? imports[i]->version : otherwise;
    return otherwise;
}

/* In a function, an attribute may stand for one of the call's. */
static void gather_attributes(Operation *op, const Names *names, const Onnx__NodeProto *proto)
{
    for (size_t i = 0; i < proto->n_attribute; i++) {
        const Onnx__AttributeProto *own = proto->attribute[i];
        bool refers = own->ref_attr_name && *own->ref_attr_name;
        for (int j = 0; refers && names->call && j < names->call->attributes.count; j++) {
            const Onnx__AttributeProto *given = names->call->attributes.items[j];
            if (!given->name || !same_text(given->name, own->ref_attr_name))
                continue;
            Onnx__AttributeProto *renamed = arena_copy(op->graph->arena, given, sizeof *given);
            renamed->name = own->name;
            PUSH(op->graph->arena, op->attributes, renamed);
        }
        if (!refers)
            PUSH(op->graph->arena, op->attributes, own);
    }
}

/* f16 and bf16 only store, so arithmetic is done in f32 and its results are rounded. */
static void write_operator(Operation *op)
{
    const Node *narrow = NULL;
    for (int i = 0; i < op->inputs.count && !op->row->takes_nibbles; i++)
        NEED(!op->inputs.items[i] || !op->inputs.items[i]->nibbles,
             "kiln does not support int4 and uint4 here");
    for (int i = 0; i < op->inputs.count && !op->row->moves; i++) {
        Node *given = op->inputs.items[i];
        if (!given || !type_only_stores(given->type))
            continue;
        const Node *first = op->inputs.items[0];
        narrow = i == 0 || !first || !type_info[first->type].is_float ? given : narrow;
        op->inputs.items[i] = converted(op, given, &float_like);
    }
    op->row->write(op);
    for (int i = 0; i < op->outputs.count && narrow; i++) {
        if (op->outputs.items[i] && op->outputs.items[i]->type == TYPE_F32)
            op->outputs.items[i] = converted(op, op->outputs.items[i], narrow);
    }
    for (int i = 0; i < op->attributes.count; i++) {
        const char *name = onnx_label(op->graph->arena, op->attributes.items[i]->name);
        NEED(op->row->ignored &&
                 strstr(op->row->ignored, arena_format(op->graph->arena, " %s ", name)),
             "kiln does not support its attribute %s", name);
    }
}

static void import_nodes(Importer *importer, Names *names, Onnx__NodeProto *const *nodes,
                         size_t count);

static void take_branch(Importer *importer, Names *names, Operation *op)
{
    Formulas condition = known_values(op, input(op, 0));
    NEED(condition.count == 1 && names->depth < DEEPEST_CALL, "it needs one condition");
    const Onnx__AttributeProto *branch =
        attribute(op, fixed_value(op, condition.items[0]) ? "then_branch" : "else_branch");
    NEED(branch && branch->g, "it lacks a branch");
    int known = names->meanings.count;
    const Meaning *outer =
        arena_copy(op->graph->arena, names->meanings.items, (size_t)known * sizeof *outer);
    bind_stored(names, branch->g);
    names->depth++;
    import_nodes(importer, names, branch->g->node, branch->g->n_node);
    names->depth--;
    for (size_t i = 0; i < branch->g->n_output; i++) {
        const char *name = branch->g->output[i]->name;
        give(op, value_of(importer, names, name ? name : "", "If", op->label));
    }
    /* The branch's names end with it. */
    for (int i = 0; i < names->meanings.count; i++)
        names->meanings.items[i] = i < known ? outer[i] : (Meaning){0};
}

static void call_function(Importer *importer, const Names *caller,
                          const Onnx__FunctionProto *function, Operation *op)
{
    importer->called_nodes += (int)function->n_node + 1;
    NEED(caller->depth < DEEPEST_CALL && importer->called_nodes < MOST_CALLED_NODES,
         "it calls too many functions");
    Names names = {.names.arena = op->graph->arena,
                   .call = op,
                   .depth = caller->depth + 1,
                   .opset =
                       own_opset(function->opset_import, function->n_opset_import, caller->opset)};
    for (size_t i = 0; i < function->n_input; i++) {
        Node *given = optional_input(op, (int)i);
        *meaning_of(&names, function->input[i]) =
            (Meaning){given, .is_defined = true, .is_absent = !given};
    }
    import_nodes(importer, &names, function->node, function->n_node);
    for (size_t i = 0; i < function->n_output; i++)
        give(op, value_of(importer, &names, function->output[i], op->kind, op->label));
}

static const Onnx__FunctionProto *find_function(const Onnx__ModelProto *model, const char *domain,
                                                const char *name)
{
    for (size_t i = 0; i < model->n_functions; i++) {
        const Onnx__FunctionProto *function = model->functions[i];
        if (function->name && same_text(function->name, name) &&
            same_text(function->domain ? function->domain : "", domain))
            return function;
    }
    return NULL;
}

/* Without a row or a function, it is an If. */
static void attempt(Importer *importer, Names *names, const Onnx__FunctionProto *function,
                    Operation *op)
{
    if (setjmp(op->escape))
        return;
    if (op->row)
        write_operator(op);
    else if (function)
        call_function(importer, names, function, op);
    else
        take_branch(importer, names, op);
}

static void import_node(Importer *importer, Names *names, const Onnx__NodeProto *proto)
{
    Arena *arena = importer->graph->arena;
    const char *domain = proto->domain ? proto->domain : "";
    const char *type = proto->op_type ? proto->op_type : "";
    const char *what = onnx_label(
        arena, onnx_is_own_domain(domain) ? type : arena_format(arena, "%s.%s", domain, type));
    bool is_named = (proto->name && *proto->name) || proto->n_output == 0;
    char *kind = arena_text(arena, what);
    for (char *letter = kind; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    Operation op = {importer->graph,
                    find_operator(domain, type),
                    importer->file,
                    names->opset,
                    onnx_label(arena, is_named ? proto->name : proto->output[0]),
                    kind,
                    .wanted = (int)proto->n_output};
    const Onnx__FunctionProto *function =
        op.row ? NULL : find_function(importer->file->model, domain, type);
    bool is_ready = op.row || function || same_text(what, "If");
    if (!is_ready)
        note_refusal(importer, what, "kiln does not have this operator", op.label);
    for (size_t i = 0; i < proto->n_input && is_ready; i++) {
        bool is_absent = !*proto->input[i] || meaning_of(names, proto->input[i])->is_absent;
        PUSH(arena, op.inputs,
             is_absent ? NULL : value_of(importer, names, proto->input[i], what, op.label));
        is_ready = is_absent || op.inputs.items[i];
    }
    gather_attributes(&op, names, proto);
    if (is_ready)
        attempt(importer, names, function, &op);
    for (int i = 0; i < op.wanted; i++) {
        bool has_value = is_ready && !op.refusal.failed && i < op.outputs.count &&
                         (!op.row || op.outputs.items[i]);
        *meaning_of(names, proto->output[i]) =
            (Meaning){has_value ? op.outputs.items[i] : NULL, .is_defined = true};
        if (is_ready && !op.refusal.failed && !has_value && *proto->output[i])
            note_refusal(importer, what,
                         failure("kiln does not support its output %d", i + 1).message, op.label);
    }
    if (op.refusal.failed)
        note_refusal(importer, what, op.refusal.message, op.label);
}

static bool is_awaited(Names *names, const char *name)
{
    const Meaning *meaning = name && *name ? meaning_of(names, name) : NULL;
    return meaning && meaning->is_pending && !meaning->is_defined;
}

/* For an input, or for what a branch of its reads. */
static bool must_wait(Names *names, const Onnx__NodeProto *proto)
{
    bool waits = false;
    for (size_t i = 0; i < proto->n_input && !waits; i++)
        waits = is_awaited(names, proto->input[i]);
    for (size_t i = 0; i < proto->n_attribute; i++) {
        const Onnx__GraphProto *branch = proto->attribute[i]->g;
        for (size_t j = 0; branch && j < branch->n_node && !waits; j++)
            waits = must_wait(names, branch->node[j]);
        for (size_t j = 0; branch && j < branch->n_output && !waits; j++)
            waits = is_awaited(names, branch->output[j]->name);
    }
    return waits;
}

/* Converters to f16 put a cast after its readers, so a node waits for its inputs. Those that would
 * wait for ever are read in the last round. */
static void import_nodes(Importer *importer, Names *names, Onnx__NodeProto *const *nodes,
                         size_t count)
{
    bool *done = NEW_ARRAY(importer->graph->arena, bool, count);
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < nodes[i]->n_output; j++)
            meaning_of(names, nodes[i]->output[j])->is_pending = true;
    }
    for (bool moved = true, is_last = false; !is_last;) {
        is_last = !moved;
        moved = false;
        for (size_t i = 0; i < count; i++) {
            if (done[i] || (!is_last && must_wait(names, nodes[i])))
                continue;
            import_node(importer, names, nodes[i]);
            done[i] = moved = true;
        }
    }
}

/* The names go into a Python module. */
static Error check_port(const OnnxFile *file, const char *name, Strings *names, Arena *arena)
{
    json_auto_t *text = name && *name ? json_string(name) : NULL;
    if (!text)
        return failure("%s has an input or output whose name is empty, or not UTF-8", file->path);
    if (is_among(name, names) || names->count == MOST_PORTS)
        return failure("%s lists '%s' twice, or has over %d inputs or outputs", file->path,
                       onnx_label(arena, name), MOST_PORTS);
    PUSH(arena, *names, name);
    return success();
}

/* Older files list their weights among the inputs. */
static Error bind_inputs(Importer *importer, Names *names, const NetworkFlags *flags)
{
    const Onnx__GraphProto *proto = importer->file->model->graph;
    Arena *arena = importer->graph->arena;
    Strings listed = {0};
    FileInputs *inputs = &importer->inputs;
    for (size_t i = 0; i < proto->n_input; i++) {
        if (proto->input[i]->name && meaning_of(names, proto->input[i]->name)->stored)
            continue;
        TRY(check_port(importer->file, proto->input[i]->name, &listed, arena));
        PUSH(arena, *inputs, (FileInput){.declared = proto->input[i]});
    }
    Error error = pair_states(arena, importer->file, flags, *inputs);
    error = error.failed ? error : add_inputs(importer->graph, importer->file, flags, *inputs);
    for (int i = 0; i < inputs->count; i++)
        *meaning_of(names, listed.items[i]) = (Meaning){inputs->items[i].node, .is_defined = true};
    return error;
}

Error onnx_import(Graph *graph, const OnnxFile *file, const NetworkFlags *flags, Text *refusals)
{
    const Onnx__GraphProto *proto = file->model->graph;
    Importer importer = {graph, .file = file};
    Names names = {.names.arena = graph->arena,
                   .opset = own_opset(file->model->opset_import, file->model->n_opset_import, 1)};
    if (proto->n_sparse_initializer > 0 || proto->n_output == 0)
        return failure("%s has %s", file->path,
                       proto->n_output ? "sparse weights, which kiln does not read" : "no outputs");
    bind_stored(&names, proto);
    Error error = bind_inputs(&importer, &names, flags);
    import_nodes(&importer, &names, proto->node, proto->n_node);
    Strings listed = {0};
    bool is_whole = true;
    for (size_t i = 0; i < proto->n_output; i++) {
        const char *name = proto->output[i]->name;
        TRY(check_port(file, name, &listed, graph->arena));
        Node *node = value_of(&importer, &names, name, "output", "the graph");
        if (node && node->nibbles)
            return failure("%s has an output of int4 or uint4", file->path);
        is_whole = is_whole && node;
        if (node)
            graph_output(graph, name, node);
    }
    int refused = 0;
    for (int i = 0; i < importer.refusals.count && !is_whole; i++) {
        const Refusal *refusal = &importer.refusals.items[i];
        text_add(refusals, "  %s: %s (%d node%s %s)\n", refusal->what, refusal->why, refusal->count,
                 refusal->count > 1 ? "s, such as" : ":", refusal->first);
        refused += refusal->count;
    }
    TRY(error);
    return is_whole
               ? keep_states(graph, importer.inputs)
               : failure("%d in all; 'kiln help operators' lists what kiln can compile", refused);
}
