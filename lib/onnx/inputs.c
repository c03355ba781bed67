/* The shapes of a network's inputs, from the file and the flags. */
#include "onnx/import.h"

#include "task/npy.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

typedef struct {
    const char *name;
    Formula extent; /* NULL if it is open */
} NamedExtent;

typedef struct {
    Graph *graph;
    const NetworkFlags *flags;
    GrownDimension grown;
    LIST(NamedExtent) named;
    Text lacking; /* the flags that would settle what is open */
} Shaper;

static const NamedChoice *choice_for(const NamedChoice *choices, int count, const char *name)
{
    while (count > 0 && !same_text(choices[count - 1].name, name))
        count--;
    return count > 0 ? &choices[count - 1] : NULL;
}

static Error declared_extent(Shaper *shaper, const Onnx__TensorShapeProto__Dimension *declared,
                             Formula otherwise, Formula *extent);

/* A bound that a flag gives it holds for the state. It is NULL while a term is open. */
static Error grown_extent(Shaper *shaper, const Dimension *given, Formula *extent)
{
    const GrownDimension grown = shaper->grown;
    Formula terms[2] = {0};
    shaper->grown.name = NULL; /* a term may have it too */
    TRY(declared_extent(shaper, grown.kept, NULL, &terms[0]));
    TRY(declared_extent(shaper, grown.added, NULL, &terms[1]));
    shaper->grown = grown;
    shaper->graph->most_rows = given ? given->value : shaper->graph->most_rows;
    *extent = terms[0] && terms[1] ? formula_add(shaper->graph, terms[0], terms[1]) : NULL;
    return success();
}

static bool is_grown(const Shaper *shaper, const char *name)
{
    return shaper->grown.name && same_text(shaper->grown.name, name);
}

/* What the name stands for. If nothing has settled it, it becomes `otherwise`, which may be NULL.
 */
static Error named_extent(Shaper *shaper, const char *name, Formula otherwise, Formula *extent)
{
    Graph *graph = shaper->graph;
    int at = 0;
    while (at < shaper->named.count && !same_text(shaper->named.items[at].name, name))
        at++;
    if (at == shaper->named.count)
        PUSH(graph->arena, shaper->named, (NamedExtent){name, NULL});
    const Dimension *given = NULL;
    for (int i = 0; i < shaper->flags->dimensions.count; i++) {
        if (same_text(shaper->flags->dimensions.items[i].name, name))
            given = &shaper->flags->dimensions.items[i];
    }
    *extent = shaper->named.items[at].extent;
    if (!*extent && is_grown(shaper, name) && (given ? given->is_bound : !otherwise)) {
        TRY(grown_extent(shaper, given, extent));
    } else if (!*extent && given) {
        if (given->is_bound && graph->sizes.count == MAX_SIZES)
            return failure("a network may have %d run-time sizes at most", MAX_SIZES);
        *extent = given->is_bound ? graph_add_size(graph, name, given->value)
                                  : formula_integer(graph, given->value);
    }
    *extent = shaper->named.items[at].extent = *extent ? *extent : otherwise;
    return success();
}

/* A number, a name, or a sum of those, as in "past_length + length". A flag may settle it whole.
 * "past_length + 1" is only a name, since exporters write it for any number of new tokens. */
static Error written_extent(Shaper *shaper, const char *text, Formula otherwise, Formula *extent)
{
    Graph *graph = shaper->graph;
    const char *last = strrchr(text, '+');
    bool is_whole = !last || last[strspn(last, "+ 0123456789")] == '\0';
    for (int i = 0; i < shaper->flags->dimensions.count; i++)
        is_whole = is_whole || same_text(shaper->flags->dimensions.items[i].name, text);
    Param value = {0};
    if (param_from_text(text, &value) && !value.is_float && value.integer >= 0 &&
        value.integer <= INT32_MAX) {
        *extent = formula_integer(graph, value.integer);
        return success();
    }
    if (is_whole)
        return named_extent(shaper, text, otherwise, extent);
    *extent = otherwise ? otherwise : formula_integer(graph, 0);
    for (char *rest = arena_text(graph->arena, text); rest && !otherwise;) {
        char *word = strsep(&rest, "+");
        word += strspn(word, " ");
        for (size_t end = strlen(word); end > 0 && word[end - 1] == ' '; end--)
            word[end - 1] = '\0';
        Formula term = NULL;
        TRY(written_extent(shaper, word, NULL, &term));
        *extent = *extent && term ? formula_add(graph, *extent, term) : NULL;
    }
    return success();
}

/* It stays as it is if the file says nothing. */
static Error declared_extent(Shaper *shaper, const Onnx__TensorShapeProto__Dimension *declared,
                             Formula otherwise, Formula *extent)
{
    if (*dimension_name(declared))
        return written_extent(shaper, declared->dim_param, otherwise, extent);
    if (declared->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE &&
        declared->dim_value >= 0)
        *extent = formula_integer(shaper->graph, declared->dim_value);
    return success();
}

static Error given_shape(Shaper *shaper, const NamedChoice *choice, Shape *shape)
{
    for (char *rest = arena_text(shaper->graph->arena, choice->text); rest;) {
        const char *word = strsep(&rest, ",");
        Param value = {0};
        bool is_numeric = param_from_text(word, &value);
        if (shape->rank == MAX_RANK || !*word ||
            (is_numeric && (value.is_float || value.integer < 0 || value.integer > INT32_MAX)))
            return failure(
                "--shape %s needs up to %d whole numbers or names between commas, not '%s'",
                choice->name, MAX_RANK, choice->text);
        TRY(written_extent(shaper, word, NULL, &shape->at[shape->rank++]));
    }
    return success();
}

static Error read_constant(Graph *graph, const NamedChoice *choice, Node *model)
{
    ArrayForm form = {choice->name, model->type, .rank = -1};
    void *elements = NULL;
    size_t bytes = 0;
    TRY(npy_read_array(choice->text, &form, &elements, &bytes));
    model->elements = arena_copy(graph->arena, elements, bytes);
    free(elements);
    for (model->shape.rank = 0; model->shape.rank < form.rank; model->shape.rank++)
        model->shape.at[model->shape.rank] = formula_integer(graph, form.shape[model->shape.rank]);
    return success();
}

/* Completes the shape from what the file declares, and holds it to that. */
static Error declared_shape(Shaper *shaper, const Onnx__TensorShapeProto *declared, bool is_given,
                            Node *model)
{
    Shape *shape = &model->shape;
    if (declared->n_dim > MAX_RANK)
        return failure("it has more than %d dimensions", MAX_RANK);
    if (is_given && shape->rank != (int)declared->n_dim)
        return failure("it has %zu dimensions, not %d", declared->n_dim, shape->rank);
    shape->rank = (int)declared->n_dim;
    for (int i = 0; i < shape->rank; i++) {
        const Onnx__TensorShapeProto__Dimension *own = declared->dim[i];
        Formula extent = NULL;
        TRY(declared_extent(shaper, own, shape->at[i], &extent));
        if (!extent && !*dimension_name(own) && !is_given)
            shape->rank = -1;
        if (extent && shape->at[i] && extent != shape->at[i])
            return failure("its dimension %d is %s, not %s", i, formula_text(shaper->graph, extent),
                           formula_text(shaper->graph, shape->at[i]));
        shape->at[i] = extent ? extent : shape->at[i];
    }
    return success();
}

/* A rank of -1, or an extent of NULL, is open. */
static Error describe_input(Shaper *shaper, const Onnx__ValueInfoProto *input, Node *model)
{
    const NetworkFlags *flags = shaper->flags;
    if (!input->type || input->type->value_case != ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE)
        return failure("it is no tensor");
    const Onnx__TypeProto__Tensor *tensor = input->type->tensor_type;
    TRY(onnx_type(tensor->elem_type, model));
    const NamedChoice *shape = choice_for(flags->shapes.items, flags->shapes.count, input->name);
    const NamedChoice *value =
        choice_for(flags->constants.items, flags->constants.count, input->name);
    if (value || shape)
        TRY(value ? read_constant(shaper->graph, value, model)
                  : given_shape(shaper, shape, &model->shape));
    if (tensor->shape)
        return declared_shape(shaper, tensor->shape, value || shape, model);
    model->shape.rank = value || shape ? model->shape.rank : -1;
    return success();
}

static Error check_names(const Shaper *shaper, const Strings *inputs)
{
    const NetworkFlags *flags = shaper->flags;
    Strings dimensions = {0};
    Text list = {.arena = shaper->graph->arena};
    for (int i = 0; i < shaper->named.count; i++) {
        PUSH(list.arena, dimensions, shaper->named.items[i].name);
        text_add(&list, "%s%s", i > 0 ? ", " : "", onnx_label(list.arena, dimensions.items[i]));
    }
    for (int i = 0; i < flags->dimensions.count; i++) {
        if (!is_among(flags->dimensions.items[i].name, &dimensions))
            return failure("-D %s: no input has a dimension of that name; they have %s",
                           flags->dimensions.items[i].name, list.length > 0 ? list.data : "none");
    }
    const struct {
        const char *flag;
        const NamedChoice *choices;
        int count;
    } groups[] = {{"--shape", flags->shapes.items, flags->shapes.count},
                  {"--const", flags->constants.items, flags->constants.count},
                  {"--input", flags->choices.inputs.items, flags->choices.inputs.count}};
    for (int g = 0; g < COUNT(groups); g++) {
        for (int i = 0; i < groups[g].count; i++) {
            const char *name = groups[g].choices[i].name;
            const char *meant = nearest_name(name, inputs);
            if (!is_among(name, inputs))
                return failure("%s %s: the network has no such input%s%s", groups[g].flag, name,
                               meant ? "; did you mean " : "", onnx_label(list.arena, meant));
        }
    }
    return success();
}

static Error add_input(Shaper *shaper, Node model, FileInput *input)
{
    Graph *graph = shaper->graph;
    double elements = 1;
    if (model.shape.rank < 0)
        text_add(&shaper->lacking, " --shape '%s=A,B,...'", model.label);
    for (int i = 0; i < model.shape.rank; i++)
        elements *= model.shape.at[i] ? fmax(formula_highest(graph, model.shape.at[i]), 1) : 0;
    if (elements >= (double)ELEMENT_LIMIT)
        return failure("the input '%s' is too large", model.label);
    if (model.shape.rank < 0 || elements == 0)
        return success();
    input->node = model.elements ? graph_constant(graph, model)
                                 : graph_input(graph, input->declared->name, model);
    input->node->is_state = input->partner != NULL;
    return success();
}

Error add_inputs(Graph *graph, const OnnxFile *file, const NetworkFlags *flags, FileInputs inputs)
{
    Shaper shaper = {graph, flags, find_grown_dimension(inputs), .lacking.arena = graph->arena};
    Node *models = NEW_ARRAY(graph->arena, Node, inputs.count);
    Strings names = {0};
    for (int i = 0; i < inputs.count; i++)
        PUSH(graph->arena, names, inputs.items[i].declared->name);
    /* Twice, since a later input's --shape may settle an earlier one's dimension. */
    for (int i = 0; i < 2 * inputs.count; i++) {
        int at = i % inputs.count;
        models[at] = (Node){.kind = "input",
                            .label = onnx_label(graph->arena, inputs.items[at].declared->name)};
        Error error = describe_input(&shaper, inputs.items[at].declared, &models[at]);
        if (error.failed)
            return failure("%s: the input '%s': %s", file->path, models[at].label, error.message);
    }
    TRY(check_names(&shaper, &names));
    for (int i = 0; i < shaper.named.count; i++) {
        if (!shaper.named.items[i].extent && !is_grown(&shaper, shaper.named.items[i].name))
            text_add(&shaper.lacking, " -D '%s=N'",
                     onnx_label(graph->arena, shaper.named.items[i].name));
    }
    for (int i = 0; i < inputs.count; i++)
        TRY(add_input(&shaper, models[i], &inputs.items[i]));
    return shaper.lacking.length == 0
               ? success()
               : failure("%s leaves dimensions open; give%s (or -D 'DIM<=N' for a run-time size)",
                         file->path, shaper.lacking.data);
}
