/* The transformer's operators of opset 23. They are written as their parts, which the passes fuse
 * as they do any other spelling. */
#include "onnx/operator.h"

#include <math.h>

enum { BATCH, HEAD, TOKEN, CHANNEL, HEADS_RANK };

/* As [batch, head, token, channel]. With three dimensions, the last has all of a token's heads. */
static Node *by_heads(Operation *op, int place, int64_t heads)
{
    Node *x = like_input(op, place);
    if (x->shape.rank == HEADS_RANK)
        return x;
    NEED(x->shape.rank == 3 && heads > 0 && fixed_value(op, x->shape.at[2]) % heads == 0,
         "it needs four dimensions, or three and a number of heads that divides the last");
    Formula width = number(op, x->shape.at[2]->integer / heads);
    Shape shape = {HEADS_RANK, {x->shape.at[0], number(op, heads), x->shape.at[1], width}};
    Shape own = axes_of(op, shape);
    Formula channel = WRITE("a * b + c", own.at[HEAD], width, own.at[CHANNEL]);
    return stage(op, x, "heads", shape,
                 element_at(op, x, (Shape){3, {own.at[BATCH], own.at[TOKEN], channel}}));
}

/* With as many dimensions as the first input. */
static void give_heads(Operation *op, Node *result)
{
    const Formula *from = result->shape.at;
    if (input(op, 0)->shape.rank != HEADS_RANK) {
        Shape shape = {3, {from[BATCH], from[TOKEN], WRITE("a * b", from[HEAD], from[CHANNEL])}};
        Shape own = axes_of(op, shape);
        Shape indices = {HEADS_RANK,
                         {own.at[0], WRITE("a / b", own.at[2], from[CHANNEL]), own.at[1],
                          WRITE("a % b", own.at[2], from[CHANNEL])}};
        result = stage(op, result, "joined", shape, element_at(op, result, indices));
    }
    give(op, result);
}

/* Keys or values, after those of the cache that is the input at `past`. */
static Node *with_past(Operation *op, int place, int past, int64_t heads)
{
    Node *fresh = by_heads(op, place, heads);
    return optional_input(op, past)
               ? concatenated(op, (Node *[]){like_input(op, past), fresh}, 2, TOKEN)
               : fresh;
}

/* Sums `left`'s channels times the dimension `along` of `right`, whose heads each serve several. */
static Node *head_product(Operation *op, Node *left, Node *right, int along)
{
    int kept = TOKEN + CHANNEL - along;
    int64_t heads = fixed_value(op, left->shape.at[HEAD]);
    int64_t shared = fixed_value(op, right->shape.at[HEAD]);
    NEED(shared > 0 && heads >= shared && heads % shared == 0 &&
             extents_fit(op, left->shape.at[BATCH], right->shape.at[BATCH]) &&
             extents_fit(op, left->shape.at[CHANNEL], right->shape.at[along]),
         "its queries, keys and values do not fit");
    Shape shape = left->shape;
    shape.at[CHANNEL] = right->shape.at[kept];
    Shape a = axes_of(op, shape);
    Shape b = a;
    b.at[HEAD] = WRITE("a / b", a.at[HEAD], number(op, heads / shared));
    b.at[kept] = a.at[CHANNEL];
    a.at[CHANNEL] = b.at[along] = formula_axis(op->graph, FIRST_REDUCED, left->shape.at[CHANNEL]);
    Formula term = WRITE("a * b", element_at(op, left, a), element_at(op, right, b));
    return reduction(op, left, "matmul", shape,
                     (Definition){REDUCE_SUM, {1, {left->shape.at[CHANNEL]}}, term});
}

void write_attention(Operation *op)
{
    enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_LENGTHS };
    NEED(real_attribute(op, "softcap", 0)->real == 0 && !optional_input(op, KEY_LENGTHS),
         "kiln supports neither softcap nor nonpad_kv_seqlen");
    int64_t shared = whole_attribute(op, "kv_num_heads", 0);
    Node *queries = by_heads(op, QUERY, whole_attribute(op, "q_num_heads", 0));
    Node *keys = with_past(op, KEY, PAST_KEY, shared);
    Node *values = with_past(op, VALUE, PAST_VALUE, shared);
    Node *dots = head_product(op, queries, keys, CHANNEL);
    Shape shape = dots->shape;
    Shape own = axes_of(op, shape);
    float width = fmaxf((float)fixed_value(op, queries->shape.at[CHANNEL]), 1);
    Formula score =
        WRITE("a * b", element(op, dots), real_attribute(op, "scale", 1 / sqrtf(width)));
    Node *mask = optional_input(op, MASK);
    if (mask)
        score = mask->is_bool
                    ? WRITE("b != 0 ? a : -c", score, broadcast_element(op, mask, shape),
                            formula_real(op->graph, TYPE_F64, INFINITY))
                    : WRITE("a + b", score, broadcast_element(op, like_input(op, MASK), shape));
    if (whole_attribute(op, "is_causal", 0)) {
        const Node *past = optional_input(op, PAST_KEY);
        score = WRITE("a <= b + c ? d : -e", own.at[CHANNEL], own.at[TOKEN],
                      past ? past->shape.at[TOKEN] : number(op, 0), score,
                      formula_real(op->graph, TYPE_F64, INFINITY));
    }
    Node *scores = stage(op, dots, "scores", shape, score);
    Formula share = with_exponentials(op, scores, 1U << CHANNEL, "a / b");
    if (mask) /* a query that may see no key has a total of NaN, and gives 0 */
        share = WRITE("a != a ? 0 : b", share->operands[1], share);
    Node *shares = stage(op, dots, "softmax", shape, share);
    give_heads(op, head_product(op, shares, values, TOKEN));
    give(op, keys);
    give(op, values);
}

/* The cosine or the sine, from the input at `place`, of a pair of channels of each token. */
static Formula turn_of(Operation *op, int place, Shape shape, int64_t pairs, Formula pair)
{
    Node *table = like_input(op, place);
    Node *positions = optional_input(op, 3);
    Shape own = axes_of(op, shape);
    Shape tokens = {2, {shape.at[BATCH], shape.at[TOKEN]}};
    NEED(table->shape.rank == 3 - !!positions &&
             is_integer(table->shape.at[table->shape.rank - 1], pairs) &&
             (!positions || positions->type == TYPE_I64) &&
             shapes_fit(op, positions ? positions->shape : part_of(table->shape, 0, 2), tokens),
         "its tables or its positions do not suit its input");
    tokens = (Shape){2, {own.at[BATCH], own.at[TOKEN]}};
    Shape indices = positions ? (Shape){1, {element_at(op, positions, tokens)}} : tokens;
    extend(op, &indices, pair);
    return element_at(op, table, indices);
}

void write_rotary_embedding(Operation *op)
{
    Node *x = by_heads(op, 0, whole_attribute(op, "num_heads", 0));
    int64_t width = fixed_value(op, x->shape.at[CHANNEL]);
    int64_t turned = whole_attribute(op, "rotary_embedding_dim", 0);
    turned = turned ? turned : width;
    NEED(turned > 0 && turned <= width && turned % 2 == 0, "it turns no whole number of pairs");
    bool adjacent = whole_attribute(op, "interleaved", 0);
    Shape partner = axes_of(op, x->shape);
    Formula own = partner.at[CHANNEL];
    Formula pairs = number(op, turned / 2);
    Formula pair = WRITE(adjacent ? "a / 2 % b" : "a % b", own, pairs);
    Formula side = WRITE(adjacent ? "a % 2" : "a / b % 2", own, pairs);
    partner.at[CHANNEL] = WRITE(adjacent ? "2 * a + 1 - b" : "a + (1 - b) * c", pair, side, pairs);
    Formula body = WRITE("a < 2 * b ? c * d + (e == 0 ? -f : f) * g : c", own, pairs,
                         element(op, x), turn_of(op, 1, x->shape, turned / 2, pair), side,
                         element_at(op, x, partner), turn_of(op, 2, x->shape, turned / 2, pair));
    give_heads(op, stage(op, x, "rotary", x->shape, body));
}
