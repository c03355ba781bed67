/* ONNX Runtime's weights in blocks: each row is cut into runs that share a scale and a zero point,
 * and the codes of a run are packed into bytes from the low bits up. */
#include "onnx/operator.h"

#include "base/integer.h"

typedef struct {
    int64_t bits, per_byte, length; /* of a block */
    Formula rows, blocks;
    Node *scales;       /* [row, block] */
    Node *zeros;        /* the same, a byte each; or NULL */
    int64_t usual_zero; /* without those */
    bool is_signed;
} Blocks;

static Formula unpacked(Operation *op, const Blocks *self, Formula byte, Formula part)
{
    Formula code = WRITE(self->per_byte == 1 ? "i32(a)" : "i32((a >> b * c) & d)", byte, part,
                         number(op, self->bits), number(op, (1 << self->bits) - 1));
    return self->is_signed ? WRITE("(a ^ 8) - 8", code) : code;
}

/* Of the code at `place` in a row of a matrix of bytes. */
static Formula code_at(Operation *op, const Blocks *self, Node *bytes, Formula row, Formula place)
{
    Formula per_byte = number(op, self->per_byte);
    return unpacked(op, self,
                    element_at(op, bytes, (Shape){2, {row, WRITE("a / b", place, per_byte)}}),
                    WRITE("a % b", place, per_byte));
}

static Node *bytes_input(Operation *op, int place, Shape shape)
{
    NEED(input(op, place)->type == TYPE_U8, "kiln needs its codes and zero points in uint8");
    return reshaped(op, learned_input(op, place), shape);
}

static Blocks read_packing(Operation *op, int64_t usual_length)
{
    Blocks self = {whole_attribute(op, "bits", 4),
                   .length = whole_attribute(op, "block_size", usual_length)};
    NEED(self.bits == 2 || self.bits == 4 || self.bits == 8, "it needs 2, 4 or 8 bits");
    NEED(self.length >= 16 && self.length % 8 == 0 && self.length <= INT16_MAX,
         "its block size is out of range");
    self.per_byte = 8 / self.bits;
    self.usual_zero = 1 << (self.bits - 1);
    return self;
}

/* They are the third and fourth inputs. */
static void read_scales(Operation *op, Blocks *self, int64_t rows, int64_t depth)
{
    NEED(rows > 0 && depth > 0 && larger(rows, depth) <= INT32_MAX &&
             input(op, 2)->type == TYPE_F32,
         "it needs a matrix of weights, and floats for scales");
    int64_t blocks = ceil_divide(depth, self->length);
    self->rows = number(op, rows);
    self->blocks = number(op, blocks);
    Shape shape = {2, {self->rows, self->blocks}};
    self->scales = reshaped(op, learned_input(op, 2), shape);
    if (!optional_input(op, 3))
        return;
    if (input(op, 3)->nibbles) {
        self->zeros = reshaped(op, learned_input(op, 3), shape);
        return;
    }
    Node *packed = bytes_input(
        op, 3, (Shape){2, {self->rows, number(op, ceil_divide(blocks, self->per_byte))}});
    Shape own = axes_of(op, shape);
    self->zeros = stage(op, packed, "zeros", shape,
                        WRITE("u8(a)", code_at(op, self, packed, own.at[0], own.at[1])));
}

static Formula zero_at(Operation *op, const Blocks *self, Shape block)
{
    return self->zeros ? WRITE("i32(a)", element_at(op, self->zeros, block))
                       : number(op, self->usual_zero);
}

void write_gather_blocks(Operation *op)
{
    Blocks self = read_packing(op, 128);
    Shape table = input(op, 0)->shape;
    Node *picks = index_input(op);
    NEED(table.rank == 2 && axis_within(op, whole_attribute(op, "gather_axis", 0), 2) == 0 &&
             axis_within(op, whole_attribute(op, "quantize_axis", 1), 2) == 1,
         "kiln gathers only rows of a matrix, with the blocks along them");
    Node *nibbles = input(op, 0)->nibbles;
    int64_t width = fixed_value(op, table.at[1]) * (nibbles ? 1 : self.per_byte);
    if (nibbles) {
        NEED(self.bits == 4 && width % 2 == 0, "it needs rows of whole bytes, and 4 for its bits");
        self.is_signed = input(op, 0)->type == TYPE_I8;
        self.usual_zero = 0;
        table.at[1] = number(op, width / 2);
        op->inputs.items[0] = nibbles;
    }
    read_scales(op, &self, fixed_value(op, table.at[0]), width);
    Shape shape = picks->shape;
    extend(op, &shape, number(op, width));
    Formula place = axes_of(op, shape).at[shape.rank - 1];
    Formula row = wrapped_index(op, element(op, picks), self.rows);
    Shape block = {2, {row, WRITE("a / b", place, number(op, self.length))}};
    give(op,
         stage(op, self.scales, "gather", shape,
               WRITE("f32(a - b) * c", code_at(op, &self, bytes_input(op, 0, table), row, place),
                     zero_at(op, &self, block), element_at(op, self.scales, block))));
}

/* ---- MatMulNBits: an inner sum over each block, and an outer one that scales and adds those. */

static Node *inner(Node *node)
{
    node->is_inner = true;
    return node;
}

/* Those of the rows, and `count` more. */
static Shape with_more(Operation *op, Shape rows, const Formula *more, int count)
{
    for (int i = 0; i < count; i++)
        extend(op, &rows, more[i]);
    return rows;
}

#define ROWS_AND(rows, ...)                                                                        \
    with_more(op, rows, (Formula[]){__VA_ARGS__}, COUNT(((Formula[]){__VA_ARGS__})))

/* The last block may be short. */
static Formula activation(Operation *op, const Blocks *self, Formula block, Formula place)
{
    Node *x = input(op, 0);
    Shape indices = axes_of(op, x->shape);
    Formula *last = &indices.at[indices.rank - 1];
    *last = WRITE("a * b + c", block, number(op, self->length), place);
    return WRITE("a < b ? c : 0", *last, x->shape.at[indices.rank - 1], element_at(op, x, indices));
}

/* The activations of each block as bytes, in the order in which the weights' bytes are taken apart.
 */
typedef struct {
    Node *largest; /* [rows, block] */
    Node *codes;   /* [rows, block, part of a byte, byte] */
    Node *total;   /* [rows, block] */
} Narrowed;

static Narrowed narrow_activations(Operation *op, const Blocks *self, Shape rows, Shape over)
{
    static const Node byte_like = {.type = TYPE_I8};
    Shape blocks = ROWS_AND(rows, self->blocks);
    Shape own = axes_of(op, blocks);
    Formula block = own.at[rows.rank];
    Formula length = number(op, self->length);
    Formula size = WRITE(
        "abs(a)", activation(op, self, block, formula_axis(op->graph, FIRST_REDUCED, length)));
    Narrowed narrowed = {.largest =
                             inner(reduction(op, self->scales, "largest", blocks,
                                             (Definition){REDUCE_MAX, {1, {length}}, size}))};
    Shape shape = ROWS_AND(blocks, over.at[0], over.at[1]);
    Shape within = part_of(axes_of(op, shape), blocks.rank, shape.rank);
    Formula value =
        activation(op, self, block, WRITE("a + b * c", within.at[0], within.at[1], over.at[0]));
    narrowed.codes = inner(
        stage(op, &byte_like, "codes", shape,
              WRITE("i8(round(a * (127 / max(b, 1e-30))))", value, element(op, narrowed.largest))));
    Shape terms = shape_axes(op->graph, over, FIRST_REDUCED);
    Formula code = element_at(op, narrowed.codes, ROWS_AND(own, terms.at[0], terms.at[1]));
    narrowed.total = inner(reduction(op, &sum_like, "total", blocks,
                                     (Definition){REDUCE_SUM, over, WRITE("i32(a)", code)}));
    return narrowed;
}

void write_block_matmul(Operation *op)
{
    enum { BIAS = 5, BYTES_WILL_DO = 4 };
    Node *x = input(op, 0);
    Blocks self = read_packing(op, 0);
    int64_t depth = whole_attribute(op, "K", 0);
    read_scales(op, &self, whole_attribute(op, "N", 0), depth);
    NEED(x->type == TYPE_F32 && x->shape.rank > 0 &&
             is_integer(x->shape.at[x->shape.rank - 1], depth),
         "its input must be floats, in rows of K");
    NEED(!optional_input(op, BIAS - 1), "kiln does not support g_idx");
    bool narrows = whole_attribute(op, "accuracy_level", 0) == BYTES_WILL_DO;
    Shape over = {2, {number(op, self.per_byte), number(op, self.length / self.per_byte)}};
    Node *weights = bytes_input(op, 1, (Shape){3, {self.rows, self.blocks, over.at[1]}});
    Shape rows = part_of(x->shape, 0, x->shape.rank - 1);
    Narrowed narrowed = narrows ? narrow_activations(op, &self, rows, over) : (Narrowed){0};

    Shape shape = ROWS_AND(rows, self.rows, self.blocks);
    Shape row = axes_of(op, rows);
    Shape block = part_of(axes_of(op, shape), rows.rank, shape.rank);
    Shape terms = shape_axes(op->graph, over, FIRST_REDUCED);
    Formula code =
        unpacked(op, &self, element_at(op, weights, ROWS_AND(block, terms.at[1])), terms.at[0]);
    Formula term =
        narrows ? WRITE("a * i32(b)", code,
                        element_at(op, narrowed.codes,
                                   ROWS_AND(row, block.at[1], terms.at[0], terms.at[1])))
                : WRITE("f32(a - b) * c", code, zero_at(op, &self, block),
                        activation(op, &self, block.at[1],
                                   WRITE("a + b * c", terms.at[0], terms.at[1], over.at[0])));
    Node *dots = inner(
        reduction(op, narrows ? &sum_like : x, "dot", shape, (Definition){REDUCE_SUM, over, term}));

    block.at[1] = formula_axis(op->graph, FIRST_REDUCED, self.blocks);
    Formula dot = element_at(op, dots, ROWS_AND(row, block.at[0], block.at[1]));
    Formula scale = element_at(op, self.scales, block);
    term = narrows ? WRITE("f32(a - b * c) * d * e", dot, zero_at(op, &self, block),
                           element_at(op, narrowed.total, ROWS_AND(row, block.at[1])), scale,
                           element_at(op, narrowed.largest, ROWS_AND(row, block.at[1])))
                   : WRITE("a * b", dot, scale);
    shape.rank--;
    Node *sum =
        reduction(op, x, "matmul", shape, (Definition){REDUCE_SUM, {1, {self.blocks}}, term});
    if (narrows)
        sum = stage(op, x, "scaled", shape, WRITE("a * (1.0 / 127)", element(op, sum)));
    if (optional_input(op, BIAS))
        sum = stage(op, x, "add", shape,
                    WRITE("a + b", element(op, sum),
                          element_along(op, like_input(op, BIAS), shape, rows.rank)));
    give(op, sum);
}
