/* --state: which inputs and outputs go together. */
#include "onnx/import.h"

/* The output's name for an input that fits the pattern, or NULL. */
static const char *partner_name(Arena *arena, const NamedChoice *pair, const char *name)
{
    int head = (int)strcspn(pair->name, "*");
    int star = (int)strcspn(pair->text, "*");
    if (!pair->name[head])
        return same_text(pair->name, name) ? pair->text : NULL;
    const char *tail = pair->name + head + 1;
    int middle = (int)strlen(name) - head - (int)strlen(tail);
    if (middle < 0 || strncmp(name, pair->name, (size_t)head) != 0 ||
        !same_text(name + head + middle, tail))
        return NULL;
    return arena_format(arena, "%.*s%.*s%s", star, pair->text, middle, name + head,
                        pair->text + star + 1);
}

static Error pair_input(Arena *arena, const Onnx__GraphProto *proto, FileInputs inputs,
                        FileInput *input, const char *name)
{
    const char *label = onnx_label(arena, input->declared->name);
    size_t at = 0;
    while (at < proto->n_output &&
           !(proto->output[at]->name && same_text(proto->output[at]->name, name)))
        at++;
    if (at == proto->n_output)
        return failure("the input '%s' has no output '%s'", label, onnx_label(arena, name));
    for (int i = 0; i < inputs.count; i++) {
        const FileInput *other = &inputs.items[i];
        if (other->partner && (other == input) != (other->partner == proto->output[at]))
            return failure("'%s' or '%s' is in another pair already", label,
                           onnx_label(arena, name));
    }
    input->partner = proto->output[at];
    return success();
}

Error pair_states(Arena *arena, const OnnxFile *file, const NetworkFlags *flags, FileInputs inputs)
{
    for (int i = 0; i < flags->states.count; i++) {
        const NamedChoice *pair = &flags->states.items[i];
        Error error = failure("the network has no such input");
        for (int j = 0; j < inputs.count; j++) {
            const char *name = partner_name(arena, pair, inputs.items[j].declared->name);
            error = name ? pair_input(arena, file->model->graph, inputs, &inputs.items[j], name)
                         : error;
            if (name && error.failed)
                break;
        }
        if (error.failed)
            return failure("--state %s=%s: %s", pair->name, pair->text, error.message);
    }
    return success();
}

typedef const Onnx__TensorShapeProto__Dimension *Declared;

/* NULL if the file does not give so many. */
static Declared dimension_at(const Onnx__ValueInfoProto *value, size_t place)
{
    bool is_tensor =
        value && value->type && value->type->value_case == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    const Onnx__TensorShapeProto *shape = is_tensor ? value->type->tensor_type->shape : NULL;
    return shape && place < shape->n_dim ? shape->dim[place] : NULL;
}

/* Where a mask has the name, as in [batch, total], the tokens have their number: [batch, length].
 */
static Declared find_added(FileInputs inputs, const char *name)
{
    for (size_t place = 0; place < MAX_RANK; place++) {
        bool has_name = false;
        Declared added = NULL;
        for (int i = 0; i < inputs.count; i++) {
            const FileInput *input = &inputs.items[i];
            Declared own = input->partner ? NULL : dimension_at(input->declared, place);
            if (same_text(dimension_name(own), name))
                has_name = true;
            else if (own && own->value_case && !added)
                added = own;
        }
        if (has_name && added)
            return added;
    }
    return NULL;
}

GrownDimension find_grown_dimension(FileInputs inputs)
{
    for (int i = 0; i < inputs.count; i++) {
        const FileInput *input = &inputs.items[i];
        for (size_t place = 0; dimension_at(input->partner, place); place++) {
            const char *name = dimension_name(dimension_at(input->partner, place));
            Declared kept = dimension_at(input->declared, place);
            bool grows = *name && *dimension_name(kept) && !same_text(dimension_name(kept), name);
            Declared added = grows ? find_added(inputs, name) : NULL;
            if (added)
                return (GrownDimension){name, kept, added};
        }
    }
    return (GrownDimension){0};
}

Error keep_states(Graph *graph, FileInputs inputs)
{
    for (int i = 0; i < inputs.count; i++) {
        const FileInput *input = &inputs.items[i];
        if (!input->partner)
            continue;
        const Port *port = graph->outputs.items;
        while (!same_text(port->name, input->partner->name))
            port++;
        Error error = input->node->role == ROLE_CONST ? failure("--const fixes the input")
                                                      : graph_keep(graph, input->node, port->node);
        if (error.failed)
            return failure("--state cannot keep %s %s for %s %s: %s",
                           onnx_label(graph->arena, port->name),
                           extents_text(graph, port->node->shape), input->node->label,
                           extents_text(graph, input->node->shape), error.message);
    }
    return success();
}
