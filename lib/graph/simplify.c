/* The passes that rewrite formulas. passes.h has their contracts. */
#include "graph/access.h"
#include "graph/passes.h"

/* In cells. A view with longer indices is worked out once, and stored. */
enum { LARGEST_VIEW = 160 };

static Formula fold_scalar(Graph *graph, Formula formula, void *context)
{
    if (formula->kind != FORMULA_READ)
        return NULL;
    Formula read = formula_map_operands(graph, formula, fold_scalar, context);
    Node *node = read->node;
    Formula element = known_element(read);
    if (element)
        return is_number(element) || node->type == TYPE_I64
                   ? element
                   : formula_cast(graph, node->type, element);
    /* One number times another is how quantised files join their scales, which layers do not share.
     */
    const Node *reader = context;
    bool is_scale = long_axes(reader->shape) == 0 && is_call(reader->definition.body, "*") &&
                    !reader->definition.reducer;
    bool single = !is_scale && node->role == ROLE_CONST && !node->is_learned &&
                  node_read(graph, node) == read && long_axes(node->shape) == 0;
    return single && !evaluate_constant(graph, node).failed ? constant_element(graph, node, 0)
                                                            : read;
}

static bool is_view(const Node *node)
{
    Formula body = node->definition.body;
    if (!body || node->definition.reducer || body->cells > LARGEST_VIEW)
        return false;
    body = widened_read(node) ? widened_read(node) : body;
    bool moves = body->kind == FORMULA_READ;
    for (int i = 0; i < body->count && moves; i++)
        moves = body->operands[i]->is_index;
    return moves || is_number(body);
}

/* A constant is evaluated as it was first defined, so only one that can be inlined matters. */
static void map_body(Graph *graph, Node *node, FormulaMap *map)
{
    if (node->role == ROLE_CONST ? is_view(node) : node->role != ROLE_INPUT)
        node->definition.body = formula_map(graph, node->definition.body, map, node);
}

void fold_scalars(Graph *graph)
{
    for (int i = 0; i < graph->nodes.count; i++)
        map_body(graph, graph->nodes.items[i], fold_scalar);
}

/* The same constant, in the type that it is widened from. */
static Node *stored_constant(Graph *graph, Node *widened)
{
    Formula read = widened_read(widened);
    if (read == node_read(graph, read->node) && shapes_equal(read->node->shape, widened->shape))
        return read->node;
    Node model = *widened;
    model.type = read->node->type;
    return graph_define(graph, model, (Definition){.body = read});
}

static Formula inline_view(Graph *graph, Formula formula, void *context)
{
    if (formula->kind != FORMULA_READ)
        return NULL;
    Formula read = formula_map_operands(graph, formula, inline_view, context);
    const Node *view = read->node;
    if (view->role == ROLE_CONST && widened_read(view) && is_view(view))
        return formula_cast(
            graph, TYPE_F32,
            formula_read(graph, stored_constant(graph, read->node), indices_of(read)));
    /* A constant is packed for its reader anyway, and an index from the data must be checked. */
    bool suits = view->role != ROLE_CONST && is_view(view);
    for (int i = 0; i < read->count && suits; i++)
        suits = read->operands[i]->is_index;
    if (!suits && !(is_view(view) && is_number(view->definition.body) && !view->is_learned &&
                    read_is_affine(graph, read)))
        return read;
    Formula inlined = formula_at(graph, view->definition.body, indices_of(read));
    return inlined->cells <= LARGEST_VIEW ? inlined : read;
}

static void inline_views_in(Graph *graph, Node *node)
{
    map_body(graph, node, inline_view);
}

void inline_views(Graph *graph)
{
    graph_rewrite(graph, inline_views_in);
}

static bool is_fixed(Formula formula)
{
    return is_number(formula) ||
           (formula->kind == FORMULA_READ && formula->node->role == ROLE_CONST && !formula->sizes);
}

/* If the node is `source OPERATOR constant`, place for place, and the source's only reader, returns
 * the source and sets the constant. */
static Node *operand_with_constant(Graph *graph, const Node *node, const char *operator,
                                   Formula * constant)
{
    Formula body = node->definition.body;
    if (node->role < ROLE_LET || node->definition.reducer || !is_call(body, operator))
        return NULL;
    for (int i = 0; i < body->count; i++) {
        Formula read = body->operands[i];
        *constant = body->operands[1 - i];
        if (read->kind == FORMULA_READ && read->node->role == ROLE_LET &&
            read->node->readers.count == 1 && shapes_equal(read->node->shape, node->shape) &&
            read == node_read(graph, read->node) && is_fixed(*constant))
            return read->node;
    }
    return NULL;
}

static Formula fold_constants(Graph *graph, const Node *reader, const char *text, Formula left,
                              Formula right)
{
    return graph_set_apart(graph, reader, "folded", reader->type,
                           FORMULA(graph, text, left, right));
}

static void fold_scale(Graph *graph, Node *node)
{
    Formula factor = NULL;
    Formula bias = NULL;
    Node *scaled = operand_with_constant(graph, node, "*", &factor);
    Node *shifted = scaled ? scaled : operand_with_constant(graph, node, "+", &factor);
    if (!shifted || !type_info[node->type].is_float)
        return;
    Node *biased = operand_with_constant(graph, shifted, "+", &bias);
    const Node *sum = biased ? biased : scaled;
    Formula weights = sum ? weights_of(sum) : NULL;
    if (!weights || weights->sizes || (factor->axes & ~weights->axes) ||
        (biased && (bias->axes & ~weights->axes)))
        return;
    if (!scaled) {
        node->definition.body = FORMULA(graph, "a + b", node_read(graph, biased),
                                        fold_constants(graph, node, "a + b", bias, factor));
        return;
    }
    Formula term = sum->definition.body;
    if (term->operands[0] != weights && term->operands[1] != weights)
        return;
    Node model = *sum;
    Definition product = sum->definition;
    product.body = FORMULA(graph, "a * b", term->operands[term->operands[0] == weights],
                           fold_constants(graph, sum, "a * b", weights, factor));
    if (!biased) {
        node->kind = sum->kind;
        node->definition = product;
        return;
    }
    Node *rescaled = graph_define(graph, model, product);
    rescaled->altered = true;
    PUSH(graph->arena, rescaled->readers, node);
    node->kind = shifted->kind;
    node->definition.body = FORMULA(graph, "a + b", node_read(graph, rescaled),
                                    fold_constants(graph, node, "a * b", bias, factor));
}

void fold_scales(Graph *graph)
{
    if (!graph->exact)
        graph_rewrite(graph, fold_scale);
}

/* One step from a factor of a product towards its source. */
typedef struct {
    Formula inner;    /* the factor that remains */
    const char *text; /* what is done to the sum `a` instead, with `b` */
    Formula outer;
} Hoist;

static bool find_hoist(Graph *graph, Formula factor, Hoist *hoist)
{
    const Node *node = factor->kind == FORMULA_READ ? factor->node : NULL;
    if (!node || node->role != ROLE_LET || node->definition.reducer || node->readers.count > 1)
        return false;
    Formula body = formula_at(graph, node->definition.body, indices_of(factor));
    const Formula *operands = body->operands;
    if (is_call(body, "*") || is_call(body, "/")) {
        bool second = is_call(body, "*") && operands[0]->axes <= SPATIAL_AXES;
        *hoist =
            (Hoist){operands[second], is_call(body, "*") ? "a * b" : "a / b", operands[!second]};
    } else if (is_call(body, "?:") && operands[1]->kind == FORMULA_REAL && operands[1]->real == 0) {
        *hoist = (Hoist){operands[2], "b ? 0.0 : a", operands[0]};
    } else {
        return false;
    }
    return hoist->inner->kind == FORMULA_READ && hoist->outer->axes <= SPATIAL_AXES;
}

static void hoist_factor(Graph *graph, Node *node)
{
    enum { MOST_HOISTS = 8 };
    Definition sum = node->definition;
    if (node->role == ROLE_CONST || sum.reducer != REDUCE_SUM || !is_call(sum.body, "*") ||
        !type_info[node->type].is_float || work_of(graph, node) != WORK_PRODUCT)
        return;
    Formula factors[] = {sum.body->operands[0], sum.body->operands[1]};
    Hoist hoists[MOST_HOISTS];
    int count = 0;
    for (int i = 0; i < COUNT(factors); i++) {
        while (count < MOST_HOISTS && find_hoist(graph, factors[i], &hoists[count]))
            factors[i] = hoists[count++].inner;
    }
    if (count == 0)
        return;
    sum.body = formula_call(graph, "*", factors, 2);
    Node *bare = graph_define(graph, *node, sum);
    bare->altered = true;
    Formula body = node_read(graph, bare);
    while (count-- > 0)
        body = FORMULA(graph, hoists[count].text, body, hoists[count].outer);
    node->kind = "scaled";
    node->definition = (Definition){.body = body};
}

void hoist_factors(Graph *graph)
{
    if (!graph->exact)
        graph_rewrite(graph, hoist_factor);
}
