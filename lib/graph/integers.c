/* The pass multiply_integers. passes.h has its contract. */
#include "graph/access.h"
#include "graph/passes.h"

/* A factor that is (codes - zero) x scale. The last two may be NULL. */
typedef struct {
    Formula codes; /* a read of bytes */
    Formula zero, scale;
} Quantised;

static bool take_apart(Graph *graph, Formula factor, Quantised *parts);

static Formula read_alike(Graph *graph, Formula read, Node model, Type type, Formula body)
{
    model.type = type;
    Node *node = graph_define(graph, model, (Definition){.body = body});
    node->altered = true;
    return formula_read(graph, node, indices_of(read));
}

/* Padding with 0 is padding the codes with their zero point. */
static bool take_padding_apart(Graph *graph, Formula read, Quantised *parts)
{
    const Formula *choice = read->node->definition.body->operands;
    Quantised own = {0};
    if (!is_integer(choice[2], 0) || !take_apart(graph, choice[1], &own) ||
        (own.zero && own.zero->axes) || (own.scale && (own.scale->axes || parts->scale)))
        return false;
    Type type = own.codes->node->type;
    Formula zero = own.zero ? formula_cast(graph, type, own.zero) : choice[2];
    *parts = (Quantised){read_alike(graph, read, *read->node, type,
                                    FORMULA(graph, "a ? b : c", choice[0], own.codes, zero)),
                         own.zero, own.scale ? own.scale : parts->scale};
    return true;
}

static bool take_apart(Graph *graph, Formula factor, Quantised *parts)
{
    const Formula *operands = factor->operands;
    if (factor->kind == FORMULA_READ) {
        const Definition *definition = &factor->node->definition;
        if (type_info[factor->node->type].bytes == 1) {
            parts->codes = factor;
            return true;
        }
        if (is_padding(graph, factor->node))
            return !parts->zero && take_padding_apart(graph, factor, parts);
        return definition->body && !definition->reducer && !type_only_stores(factor->node->type) &&
               take_apart(graph, formula_at(graph, definition->body, indices_of(factor)), parts);
    }
    /* In this order from the outside, so that no cast rounds and no difference wraps. */
    if (is_call(factor, "*") && is_call(operands[0], "f32") && !parts->scale && !parts->zero) {
        parts->scale = operands[1];
        Formula whole = operands[0]->operands[0];
        return whole->kind == FORMULA_READ && !type_info[whole->node->type].is_float &&
               take_apart(graph, whole, parts);
    }
    if (is_call(factor, "-") && factor->count == 2 && is_call(operands[0], "i32") &&
        is_call(operands[1], "i32") && !parts->zero) {
        parts->zero = operands[1];
        return take_apart(graph, operands[0], parts);
    }
    return is_call(factor, "i32") && operands[0]->kind == FORMULA_READ &&
           type_info[operands[0]->node->type].bytes == 1 && take_apart(graph, operands[0], parts);
}

static bool is_steady(Formula formula)
{
    return !formula || formula->axes <= SPATIAL_AXES;
}

static bool is_all_zero(Graph *graph, Formula read)
{
    if (read->kind != FORMULA_READ || read->node->role != ROLE_CONST ||
        evaluate_constant(graph, read->node).failed)
        return false;
    int64_t count = node_bytes(graph, read->node, NULL) / type_info[read->node->type].bytes;
    while (count > 0 && is_integer(constant_element(graph, read->node, count - 1), 0))
        count--;
    return count == 0;
}

/* The same numbers, with codes of the other sign if need be. A zero point of 0 becomes NULL. */
static void recode(Graph *graph, const Node *sum, Quantised *parts, Type type)
{
    Node *source = parts->codes->node;
    if (source->type != type) {
        Formula shift = formula_integer(graph, type == TYPE_U8 ? 128 : -128);
        Formula shifted = FORMULA(graph, "i32(a) + b", node_read(graph, source), shift);
        Node model = *source;
        model.kind = "codes";
        parts->codes =
            read_alike(graph, parts->codes, model, type, formula_cast(graph, type, shifted));
        parts->zero = parts->zero ? FORMULA(graph, "a + b", parts->zero, shift) : shift;
    }
    Formulas reads = formula_reads(graph->arena, parts->zero);
    if (reads.count == 1 && reads.items[0]->node->role == ROLE_CONST)
        parts->zero = graph_set_apart(graph, sum, "zero", TYPE_I32, parts->zero);
    parts->zero = parts->zero && is_all_zero(graph, parts->zero) ? NULL : parts->zero;
}

/* Over the sum's axes, and for those of its dimensions that the term has. */
static Formula sum_alike(Graph *graph, const Node *sum, const char *kind, Formula term)
{
    Node model = {.kind = kind, .label = sum->label, .type = TYPE_I32, .shape = sum->shape};
    for (int i = 0; i < model.shape.rank; i++)
        model.shape.at[i] = term->axes >> i & 1 ? model.shape.at[i] : formula_integer(graph, 1);
    Node *node = graph_define(graph, model, (Definition){REDUCE_SUM, sum->definition.over, term});
    node->altered = true;
    return node_read(graph, node);
}

static void multiply_codes(Graph *graph, Node *node)
{
    /* So many products of two differences of bytes fit in an i32. */
    enum { MOST_TERMS = INT32_MAX / (255 * 255) };
    Definition sum = node->definition;
    Quantised sides[2] = {{0}};
    if (node->role == ROLE_CONST || node->is_inner || sum.reducer != REDUCE_SUM ||
        !is_call(sum.body, "*") || (node->type != TYPE_I32 && node->type != TYPE_F32))
        return;
    Formula terms = shape_elements(graph, sum.over);
    bool is_real = node->type == TYPE_F32;
    for (int i = 0; i < COUNT(sides); i++) {
        if (!take_apart(graph, sum.body->operands[i], &sides[i]) || !is_steady(sides[i].zero) ||
            !is_steady(sides[i].scale) || is_real != (sides[i].scale != NULL) ||
            (is_real && formula_highest(graph, terms) > MOST_TERMS))
            return;
    }
    bool swapped = sides[0].codes->node->role == ROLE_CONST;
    Quantised *x = &sides[swapped];
    Quantised *w = &sides[!swapped];
    recode(graph, node, x, TYPE_U8);
    recode(graph, node, w, TYPE_I8);
    Formula body =
        sum_alike(graph, node, node->kind, FORMULA(graph, "i32(a) * i32(b)", x->codes, w->codes));
    if (x->zero)
        body = FORMULA(graph, "a - b * c", body, x->zero,
                       sum_alike(graph, node, "total", FORMULA(graph, "i32(a)", w->codes)));
    if (w->zero) {
        Formula total = sum_alike(graph, node, "total", FORMULA(graph, "i32(a)", x->codes));
        total = x->zero ? FORMULA(graph, "a - i32(b) * c", total, terms, x->zero) : total;
        body = FORMULA(graph, "a - b * c", body, w->zero, total);
    }
    node->kind = "centred";
    node->definition = (Definition){
        .body = is_real ? FORMULA(graph, "f32(a) * (b * c)", body, x->scale, w->scale) : body};
}

void multiply_integers(Graph *graph)
{
    graph_rewrite(graph, multiply_codes);
}
