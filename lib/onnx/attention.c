/* The transformer's operators of opset 23, and ONNX Runtime's. They are written as their parts,
 * which the passes fuse as they do any other spelling. */
#include "onnx/operator.h"

#include "base/integer.h"

#include <math.h>

enum { BATCH, HEAD, TOKEN, CHANNEL, HEADS_RANK };

/* Some of the `all` heads that a token has side by side, as [batch, head, token, channel]. */
static Node *some_heads(Operation *op, Node *x, int64_t first, int64_t count, int64_t all)
{
    NEED(x->shape.rank == 3 && count > 0 && all >= count &&
             fixed_value(op, x->shape.at[2]) % all == 0,
         "it needs four dimensions, or three and a number of heads that divides the last");
    Formula width = number(op, x->shape.at[2]->integer / all);
    Shape shape = {HEADS_RANK, {x->shape.at[0], number(op, count), x->shape.at[1], width}};
    Shape own = axes_of(op, shape);
    Formula channel =
        WRITE("(a + b) * c + d", own.at[HEAD], number(op, first), width, own.at[CHANNEL]);
    return stage(op, x, "heads", shape,
                 element_at(op, x, (Shape){3, {own.at[BATCH], own.at[TOKEN], channel}}));
}

static Node *by_heads(Operation *op, int place, int64_t heads)
{
    Node *x = like_input(op, place);
    return x->shape.rank == HEADS_RANK ? x : some_heads(op, x, 0, heads, heads);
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

/* Keys or values, after those of the cache that is the input at `past`, and kept in its type. */
static Node *with_past(Operation *op, Node *fresh, int past)
{
    if (!optional_input(op, past))
        return fresh;
    Node *cache = as_stored(like_input(op, past));
    return converted(op, concatenated(op, (Node *[]){cache, converted(op, fresh, cache)}, 2, TOKEN),
                     fresh);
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

/* What a query may see. Each part may be NULL. */
typedef struct {
    Node *mask;
    Formula earlier; /* in a causal one, how many keys come before that of the first query */
} Sight;

static void give_attention(Operation *op, Node *queries, Node *keys, Node *values, Sight sight)
{
    NEED(real_attribute(op, "softcap", 0)->real == 0, "kiln does not support softcap");
    Node *dots = head_product(op, queries, keys, CHANNEL);
    Shape shape = dots->shape;
    Shape own = axes_of(op, shape);
    Formula scale = real_attribute(op, "scale", 0);
    if (scale->real == 0)
        scale =
            formula_real(op->graph, TYPE_F32,
                         1 / sqrt(fmax((double)fixed_value(op, queries->shape.at[CHANNEL]), 1)));
    Formula score = WRITE("a * b", element(op, dots), scale);
    Formula never = formula_real(op->graph, TYPE_F64, -INFINITY);
    NEED(!sight.mask || sight.mask->is_bool || sight.mask->type == dots->type,
         "its mask has the wrong type");
    if (sight.mask)
        score = WRITE(sight.mask->is_bool ? "b != 0 ? a : c" : "a + b", score,
                      broadcast_element(op, sight.mask, shape), never);
    if (sight.earlier)
        score = WRITE("a <= b + c ? d : e", own.at[CHANNEL], own.at[TOKEN], sight.earlier, score,
                      never);
    Node *scores = stage(op, dots, "scores", shape, score);
    Formula share = with_exponentials(op, scores, 1U << CHANNEL, "a / b");
    if (sight.mask) /* a query that may see no key has a total of NaN, and gives 0 */
        share = WRITE("a != a ? 0 : b", share->operands[1], share);
    give_heads(op, head_product(op, stage(op, dots, "softmax", shape, share), values, TOKEN));
    give(op, keys);
    give(op, values);
}

void write_attention(Operation *op)
{
    enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_LENGTHS };
    NEED(!optional_input(op, KEY_LENGTHS), "kiln does not support nonpad_kv_seqlen");
    int64_t shared = whole_attribute(op, "kv_num_heads", 0);
    Node *queries = by_heads(op, QUERY, whole_attribute(op, "q_num_heads", 0));
    Node *keys = with_past(op, by_heads(op, KEY, shared), PAST_KEY);
    Node *values = with_past(op, by_heads(op, VALUE, shared), PAST_VALUE);
    Sight sight = {optional_input(op, MASK), NULL};
    if (whole_attribute(op, "is_causal", 0))
        sight.earlier =
            optional_input(op, PAST_KEY) ? input(op, PAST_KEY)->shape.at[TOKEN] : number(op, 0);
    give_attention(op, queries, keys, values, sight);
}

/* How each token's pairs of channels are turned. */
typedef struct {
    Node *tables[2]; /* of cosines and of sines, with a row for each token or for each position */
    Shape row;       /* in the axes of the heads */
    bool adjacent;   /* else a pair has one channel in each half of those that are turned */
} Turning;

static Node *turned(Operation *op, Node *x, const Turning *turning)
{
    Shape table = turning->tables[0]->shape;
    NEED(table.rank == turning->row.rank + 1 && shapes_fit(op, table, turning->tables[1]->shape) &&
             fixed_value(op, table.at[table.rank - 1]) > 0 &&
             table.at[table.rank - 1]->integer <= fixed_value(op, x->shape.at[CHANNEL]) / 2,
         "its tables do not suit its input");
    Formula pairs = table.at[table.rank - 1];
    Shape partner = axes_of(op, x->shape);
    Formula own = partner.at[CHANNEL];
    Formula pair = WRITE(turning->adjacent ? "a / 2 % b" : "a % b", own, pairs);
    Formula side = WRITE(turning->adjacent ? "a % 2" : "a / b % 2", own, pairs);
    partner.at[CHANNEL] =
        WRITE(turning->adjacent ? "2 * a + 1 - b" : "a + (1 - b) * c", pair, side, pairs);
    Shape place = turning->row;
    extend(op, &place, pair);
    return stage(op, x, "rotary", x->shape,
                 WRITE("a < 2 * b ? c * d + (e == 0 ? -f : f) * g : c", own, pairs, element(op, x),
                       element_at(op, turning->tables[0], place), side, element_at(op, x, partner),
                       element_at(op, turning->tables[1], place)));
}

void write_rotary_embedding(Operation *op)
{
    Node *x = by_heads(op, 0, whole_attribute(op, "num_heads", 0));
    Turning turning = {{like_input(op, 1), like_input(op, 2)},
                       .adjacent = whole_attribute(op, "interleaved", 0)};
    Node *positions = optional_input(op, 3);
    Shape table = turning.tables[0]->shape;
    Shape tokens = positions ? positions->shape : part_of(table, 0, table.rank - 1);
    int64_t width = whole_attribute(op, "rotary_embedding_dim", 0);
    NEED(table.rank >= 2 && tokens.rank == 2 && (!positions || positions->type == TYPE_I64) &&
             WRITE("2 * a", table.at[table.rank - 1]) ==
                 (width ? number(op, width) : x->shape.at[CHANNEL]) &&
             (is_integer(tokens.at[0], 1) || extents_fit(op, tokens.at[0], x->shape.at[BATCH])) &&
             extents_fit(op, tokens.at[1], x->shape.at[TOKEN]),
         "its tables or its positions do not suit its input");
    turning.row = (Shape){2,
                          {formula_axis(op->graph, BATCH, tokens.at[0]),
                           formula_axis(op->graph, TOKEN, tokens.at[1])}};
    if (positions)
        turning.row = (Shape){1, {element_at(op, positions, turning.row)}};
    give_heads(op, turned(op, x, &turning));
}

/* The new rows go after the `earlier` rows of each sequence, and zeros after those. */
static Node *written_after(Operation *op, Node *past, Node *fresh, Formula earlier)
{
    Shape shape = concatenated(op, (Node *[]){past, fresh}, 2, TOKEN)->shape;
    Shape own = axes_of(op, shape);
    Shape place = own;
    place.at[TOKEN] =
        WRITE("min(max(a - b, 0), c - 1)", own.at[TOKEN], earlier, fresh->shape.at[TOKEN]);
    if (is_integer(fresh->shape.at[TOKEN], 1))
        place.at[TOKEN] = number(op, 0);
    return stage(op, fresh, "cache", shape,
                 WRITE("a < b && a < c ? d : a < c + e ? f : 0", own.at[TOKEN],
                       past->shape.at[TOKEN], earlier, element_at(op, past, own),
                       fresh->shape.at[TOKEN], element_at(op, fresh, place)));
}

/* A batch's shorter sequences are padded at the end, so each has its own number of earlier rows. A
 * cache that only grows cannot take rows among those that it has, so there such a call fails. */
static Formula earlier_rows(Operation *op, Node *last_rows, Shape queries, Formula kept,
                            bool only_grows)
{
    Shape batch = part_of(queries, BATCH, BATCH + 1);
    last_rows = last_rows->shape.rank > 0 ? last_rows : reshaped(op, last_rows, batch);
    NEED(last_rows->type == TYPE_I32 && extents_fit(op, last_rows->shape.at[0], batch.at[0]) &&
             extents_fit(op, shape_elements(op->graph, last_rows->shape), batch.at[0]),
         "its lengths must be int32, one for each sequence");
    Formula earlier =
        WRITE("min(max(i64(a) + 1 - b, 0), c)", element(op, last_rows), queries.at[TOKEN], kept);
    if (only_grows)
        graph_guard(op->graph, op->label, batch, WRITE("a != b", earlier, kept));
    return only_grows || is_integer(kept, 0) ? kept : earlier;
}

void write_group_query_attention(Operation *op)
{
    enum { QUERY, KEY, VALUE, PAST_KEY, PAST_VALUE, LAST_ROWS, LENGTH, COSINES, SINES, OTHERS };
    for (int i = OTHERS; i < op->inputs.count; i++)
        NEED(!optional_input(op, i), "kiln does not support its input %d", i + 1);
    int64_t heads = smaller(larger(whole_attribute(op, "num_heads", 0), 0), INT32_MAX);
    int64_t shared = smaller(larger(whole_attribute(op, "kv_num_heads", 0), 0), INT32_MAX);
    const int64_t counts[] = {heads, shared, shared};
    Node *parts[3];
    for (int64_t i = 0, first = 0; i < COUNT(parts); first += counts[i++])
        parts[i] = optional_input(op, KEY)
                       ? by_heads(op, (int)i, counts[i])
                       : some_heads(op, input(op, QUERY), first, counts[i], heads + (2 * shared));
    Shape shape = parts[QUERY]->shape;
    Shape own = axes_of(op, shape);
    bool has_past = optional_input(op, PAST_KEY);
    NEED(!has_past || input(op, PAST_KEY)->shape.rank == HEADS_RANK,
         "its cache needs four dimensions");
    Formula kept = has_past ? input(op, PAST_KEY)->shape.at[TOKEN] : number(op, 0);
    Formula length = WRITE("a + b", kept, shape.at[TOKEN]);
    Formula given = known_values(op, reshaped(op, input(op, LENGTH), (Shape){0})).items[0];
    NEED(graph_require(op->graph, shape.at[TOKEN], 1) && extents_fit(op, given, length),
         "its total length is %s, and kiln needs that of the cache and the new tokens, %s",
         formula_text(op->graph, given), formula_text(op->graph, length));
    int64_t window = whole_attribute(op, "local_window_size", -1);
    NEED(window < 0 || (double)window >= formula_highest(op->graph, length),
         "kiln supports no window that is shorter than the longest sequence");
    bool only_grows = has_past && as_stored(input(op, PAST_KEY))->is_state;
    Formula earlier = earlier_rows(op, input(op, LAST_ROWS), shape, kept, only_grows);
    bool turns = whole_attribute(op, "do_rotary", 0);
    Turning turning = {.row = {1, {WRITE("a + b", earlier, own.at[TOKEN])}},
                       .adjacent = whole_attribute(op, "rotary_interleaved", 0)};
    for (int i = 0; turns && i < COUNT(turning.tables); i++)
        turning.tables[i] = like_input(op, COSINES + i);
    for (int i = QUERY; turns && i <= KEY; i++)
        parts[i] = turned(op, parts[i], &turning);
    for (int i = KEY; has_past && i <= VALUE; i++)
        parts[i] = earlier == kept
                       ? with_past(op, parts[i], PAST_KEY + i - KEY)
                       : written_after(op, like_input(op, PAST_KEY + i - KEY), parts[i], earlier);
    give_attention(op, parts[QUERY], parts[KEY], parts[VALUE], (Sight){.earlier = earlier});
}
