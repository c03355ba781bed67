/* --precision bf16. It is done as the graph is built, so that the unfused graph rounds where the
 * kernels do, and they can be checked against it. */
#include "graph/access.h"

static Formula narrowed_read(Graph *graph, Formula read);

/* What only moves or pads elements does so after they are rounded, so that their producer's task
 * can round them, once for all the products that read them. */
static Node *narrowed(Graph *graph, Node *node)
{
    if (node->narrowed)
        return node->narrowed;
    Formula body = node->definition.reducer ? NULL : node->definition.body;
    if (body && body->kind == FORMULA_READ && read_is_affine(graph, body))
        body = narrowed_read(graph, body);
    else if (body && is_padding(graph, node) && is_integer(body->operands[2], 0))
        body =
            FORMULA(graph, "a ? b : 0", body->operands[0], narrowed_read(graph, body->operands[1]));
    else
        body = formula_cast(graph, TYPE_BF16, node_read(graph, node));
    Node model = *node;
    model.type = TYPE_BF16;
    model.kind = is_call(body, "bf16") ? "narrow" : node->kind;
    node->narrowed = graph_define(graph, model, (Definition){.body = body});
    return node->narrowed;
}

static Formula narrowed_read(Graph *graph, Formula read)
{
    return formula_read(graph, narrowed(graph, read->node), indices_of(read));
}

Definition narrow_product(Graph *graph, Definition product)
{
    /* Fewer would leave most of a dot instruction's work to its edges. */
    enum { SHORTEST_SUM = 8 };
    Formula term = product.body;
    if (product.reducer != REDUCE_SUM || !is_call(term, "*"))
        return product;
    for (int i = 0; i < term->count; i++) {
        if (term->operands[i]->kind != FORMULA_READ || term->operands[i]->node->type != TYPE_F32)
            return product;
    }
    bool is_first = term->operands[0]->node->role == ROLE_CONST;
    Formula weights = term->operands[!is_first];
    Formula data = term->operands[is_first];
    bool is_long = false;
    for (int i = 0; i < product.over.rank; i++)
        is_long |= formula_highest(graph, product.over.at[i]) >= SHORTEST_SUM;
    if (is_long && weights->node->role == ROLE_CONST && data->node->role != ROLE_CONST &&
        !is_dequantised(graph, weights->node))
        product.body = FORMULA(graph, "f32(a) * f32(b)", narrowed_read(graph, term->operands[0]),
                               narrowed_read(graph, term->operands[1]));
    return product;
}
