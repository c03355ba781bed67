/* Operators that slide a window over the dimensions after the batch and the channels. */
#include "onnx/operator.h"

#include <math.h>

enum { FIRST_SLID = 2 };
enum { PADS_GIVEN, PADS_SAME_UPPER, PADS_SAME_LOWER, PADS_VALID };

/* How one dimension is slid over. */
typedef struct {
    Formula extent, taps, stride, dilation;
    Formula span;          /* of a window, with its gaps */
    Formula before, after; /* padding */
    Formula steps;
} Slide;

typedef struct {
    int count, padding;
    Slide at[MAX_RANK];
} Slides;

static Formulas list_for_each(Operation *op, const char *name, int count, int64_t otherwise,
                              int64_t least)
{
    Formulas values = list_operand(op, name, -1);
    NEED(values.count == 0 || values.count == count, "its %s must be %d numbers", name, count);
    while (values.count < count)
        PUSH(op->graph->arena, values, number(op, otherwise));
    for (int i = 0; i < count; i++)
        NEED(values.items[i]->integer >= least && values.items[i]->integer <= INT32_MAX,
             "it lacks its %s, or they are out of range", name);
    return values;
}

/* `filter` gives the taps, if there is one. */
static Slides read_slides(Operation *op, const Node *filter)
{
    Shape shape = input(op, 0)->shape;
    NEED(shape.rank > FIRST_SLID && (!filter || filter->shape.rank == shape.rank),
         "its inputs have the wrong number of dimensions");
    Slides slides = {shape.rank - FIRST_SLID,
                     .padding =
                         word_attribute(op, "auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID")};
    Formulas taps = list_for_each(op, "kernel_shape", slides.count, 0, !filter);
    Formulas strides = list_for_each(op, "strides", slides.count, 1, 1);
    Formulas dilations = list_for_each(op, "dilations", slides.count, 1, 1);
    Formulas pads = list_for_each(op, "pads", 2 * slides.count, 0, -INT32_MAX);
    for (int i = 0; i < slides.count; i++) {
        Slide *slide = &slides.at[i];
        *slide = (Slide){
            shape.at[FIRST_SLID + i], filter ? filter->shape.at[FIRST_SLID + i] : taps.items[i],
            strides.items[i],         dilations.items[i],
            .before = pads.items[i],  .after = pads.items[slides.count + i]};
        NEED(fixed_value(op, slide->taps) > 0, "its window is empty");
        slide->span = WRITE("(a - 1) * b + 1", slide->taps, slide->dilation);
        if (slides.padding == PADS_VALID)
            slide->before = slide->after = number(op, 0);
    }
    return slides;
}

static void share_padding(Operation *op, Slide *slide, Formula total, bool more_after)
{
    slide->before = WRITE(more_after ? "a / 2" : "a - a / 2", total);
    slide->after = WRITE("a - b", total, slide->before);
}

/* A last window that is not whole must start before the padding at the end. */
static void count_steps(Operation *op, Slides *slides, bool rounds_up)
{
    bool same = slides->padding == PADS_SAME_UPPER || slides->padding == PADS_SAME_LOWER;
    for (Slide *slide = slides->at; slide < slides->at + slides->count; slide++) {
        if (same)
            share_padding(
                op, slide,
                WRITE("max((a - 1) / b * b + c - a, 0)", slide->extent, slide->stride, slide->span),
                slides->padding == PADS_SAME_UPPER);
        slide->steps =
            WRITE(same        ? "(a + e - 1) / e"
                  : rounds_up ? "min((a + b + c - d + e - 1) / e, (a + b - 1) / e) + 1"
                              : "(a + b + c - d) / e + 1",
                  slide->extent, slide->before, slide->after, slide->span, slide->stride);
        NEED(graph_require(op->graph, slide->steps, 1),
             "its window is larger than its padded input");
    }
}

/* As far as the windows reach. */
static Node *padded(Operation *op, Node *x, const Slides *slides, Formula value)
{
    Shape shape = x->shape;
    Shape indices = axes_of(op, shape);
    Formula inside = number(op, 1);
    for (int i = 0; i < slides->count; i++) {
        const Slide *slide = &slides->at[i];
        int axis = FIRST_SLID + i;
        shape.at[axis] = WRITE("(a - 1) * b + c", slide->steps, slide->stride, slide->span);
        Formula own = formula_axis(op->graph, axis, shape.at[axis]);
        indices.at[axis] = WRITE("a - b", own, slide->before);
        inside = WRITE("a && b >= c && b < c + d", inside, own, slide->before, slide->extent);
    }
    return stage(op, x, "padded", shape,
                 WRITE("a ? b : c", inside, element_at(op, x, indices), value));
}

/* A reduction over windows that is being written. */
typedef struct {
    Shape shape, over;
    Shape places, taps; /* its indices into the padded input, and into the filter */
} Sliding;

static Sliding slide_over(Operation *op, const Slides *slides, Formula channels)
{
    Sliding sliding = {.shape = {FIRST_SLID, {input(op, 0)->shape.at[0], channels}}};
    sliding.places = sliding.taps = axes_of(op, sliding.shape);
    for (int i = 0; i < slides->count; i++) {
        const Slide *slide = &slides->at[i];
        Formula tap = formula_axis(op->graph, FIRST_REDUCED + i, slide->taps);
        extend(op, &sliding.shape, slide->steps);
        extend(op, &sliding.over, slide->taps);
        extend(op, &sliding.taps, tap);
        extend(op, &sliding.places,
               WRITE("a * b + c * d", formula_axis(op->graph, FIRST_SLID + i, slide->steps),
                     slide->stride, tap, slide->dilation));
    }
    return sliding;
}

/* Adds the sum over the channels of a group, and returns its axis. */
static Formula sum_channels(Operation *op, Sliding *sliding, Formula groups)
{
    Formula channels = input(op, 0)->shape.at[1];
    Formula depth = WRITE("a / b", channels, groups);
    Formula width = WRITE("a / b", sliding->shape.at[1], groups);
    NEED(WRITE("a * b", depth, groups) == channels &&
             WRITE("a * b", width, groups) == sliding->shape.at[1],
         "its groups do not divide its channels");
    Formula channel = formula_axis(op->graph, FIRST_REDUCED + sliding->over.rank, depth);
    extend(op, &sliding->over, depth);
    sliding->places.at[1] = WRITE("a / b * c + d", sliding->places.at[1], width, depth, channel);
    return channel;
}

static void give_convolution(Operation *op, Node *data, const Sliding *sliding)
{
    Formula term = WRITE("a * b", element_at(op, data, sliding->places),
                         element_at(op, input(op, 1), sliding->taps));
    Node *sum =
        reduction(op, data, "conv", sliding->shape, (Definition){REDUCE_SUM, sliding->over, term});
    if (optional_input(op, 2))
        sum = stage(
            op, sum, "biased", sum->shape,
            WRITE("a + b", element(op, sum), element_along(op, like_input(op, 2), sum->shape, 1)));
    give(op, sum);
}

void write_conv(Operation *op)
{
    Node *x = input(op, 0);
    const Node *filter = like_input(op, 1);
    Slides slides = read_slides(op, filter);
    count_steps(op, &slides, false);
    Sliding sliding = slide_over(op, &slides, filter->shape.at[0]);
    sliding.taps.at[0] = sliding.taps.at[1];
    sliding.taps.at[1] = sum_channels(op, &sliding, number(op, whole_attribute(op, "group", 1)));
    NEED(filter->shape.at[1] == sliding.over.at[slides.count],
         "the filter %s does not suit the input %s", extents_text(op->graph, filter->shape),
         extents_text(op->graph, x->shape));
    give_convolution(op, padded(op, x, &slides, number(op, 0)), &sliding);
}

static void count_transposed_steps(Operation *op, Slides *slides)
{
    Formulas extra = list_for_each(op, "output_padding", slides->count, 0, 0);
    Formulas wanted = list_operand(op, "output_shape", -1);
    NEED(wanted.count == 0 || wanted.count >= slides->count, "its output_shape is too short");
    for (int i = 0; i < slides->count; i++) {
        Slide *slide = &slides->at[i];
        graph_require(op->graph, slide->extent, 1);
        Formula full =
            WRITE("(a - 1) * b + c + d", slide->extent, slide->stride, slide->span, extra.items[i]);
        bool same = slides->padding == PADS_SAME_UPPER || slides->padding == PADS_SAME_LOWER;
        slide->steps = wanted.count > 0 ? wanted.items[wanted.count - slides->count + i]
                       : same           ? WRITE("a * b", slide->extent, slide->stride)
                                        : WRITE("a - b - c", full, slide->before, slide->after);
        if (wanted.count > 0 || same)
            share_padding(op, slide, WRITE("max(a - b, 0)", full, slide->steps),
                          slides->padding == PADS_SAME_UPPER);
    }
}

/* A convolution with the filter turned round, of the input with zeros between its elements. */
void write_conv_transpose(Operation *op)
{
    Node *x = input(op, 0);
    const Node *filter = like_input(op, 1);
    Slides slides = read_slides(op, filter);
    NEED(filter->shape.at[0] == x->shape.at[1], "the filter %s does not suit the input %s",
         extents_text(op->graph, filter->shape), extents_text(op->graph, x->shape));
    count_transposed_steps(op, &slides);
    Shape shape = x->shape;
    Shape indices = axes_of(op, shape);
    Formula inside = number(op, 1);
    for (int i = 0; i < slides.count; i++) {
        Slide *slide = &slides.at[i];
        int axis = FIRST_SLID + i;
        shape.at[axis] = WRITE("a + b - 1", slide->steps, slide->span);
        Formula own = formula_axis(op->graph, axis, shape.at[axis]);
        Formula edge = WRITE("a - 1 - b", slide->span, slide->before);
        indices.at[axis] = WRITE("(a - b) / c", own, edge, slide->stride);
        inside = WRITE("a && b >= c && b <= c + (d - 1) * e && (b - c) % e == 0", inside, own, edge,
                       slide->extent, slide->stride);
        slide->stride = number(op, 1);
    }
    Node *spread =
        stage(op, x, "spread", shape, WRITE("a ? b : 0", inside, element_at(op, x, indices)));
    Formula groups = number(op, whole_attribute(op, "group", 1));
    Sliding sliding = slide_over(op, &slides, WRITE("a * b", filter->shape.at[1], groups));
    sum_channels(op, &sliding, groups);
    sliding.taps.at[0] = sliding.places.at[1];
    sliding.taps.at[1] = WRITE("a % b", sliding.taps.at[1], filter->shape.at[1]);
    for (int i = 0; i < slides.count; i++)
        sliding.taps.at[FIRST_SLID + i] =
            WRITE("a - 1 - b", slides.at[i].taps, sliding.taps.at[FIRST_SLID + i]);
    give_convolution(op, spread, &sliding);
}

static Node *pool(Operation *op, Reducer reducer, Formula padding, Slides *slides, Sliding *sliding)
{
    Node *x = input(op, 0);
    *slides = read_slides(op, NULL);
    count_steps(op, slides, whole_attribute(op, "ceil_mode", 0));
    *sliding = slide_over(op, slides, x->shape.at[1]);
    Formula term = element_at(op, padded(op, x, slides, padding), sliding->places);
    return reduction(op, x, "pool", sliding->shape, (Definition){reducer, sliding->over, term});
}

void write_max_pool(Operation *op)
{
    const TypeInfo *type = &type_info[input(op, 0)->type];
    Formula least =
        type->is_float ? formula_real(op->graph, TYPE_F64, -INFINITY) : number(op, type->lowest);
    give(op, pool(op, REDUCE_MAX, least, &(Slides){0}, &(Sliding){0}));
}

void write_average_pool(Operation *op)
{
    Slides slides;
    Sliding sliding;
    Node *total = pool(op, REDUCE_SUM, number(op, 0), &slides, &sliding);
    const char *text = whole_attribute(op, "count_include_pad", 0) ? "a && b < c + d + e"
                                                                   : "a && b >= c && b < c + d";
    Formula counted = number(op, 1);
    for (int i = 0; i < slides.count; i++)
        counted = WRITE(text, counted, sliding.places.at[FIRST_SLID + i], slides.at[i].before,
                        slides.at[i].extent, slides.at[i].after);
    Formula count = shape_elements(op->graph, sliding.over);
    Shape places = total->shape;
    places.at[0] = places.at[1] = number(op, 1);
    if (!is_integer(counted, 1))
        count = element(
            op, reduction(op, total, "count", places,
                          (Definition){REDUCE_SUM, sliding.over, WRITE("a ? 1.0 : 0.0", counted)}));
    give(op, stage(op, total, "mean", total->shape, WRITE("a / b", element(op, total), count)));
}

void write_lrn(Operation *op)
{
    Node *x = input(op, 0);
    Formula size = number(op, whole_attribute(op, "size", 0));
    NEED(x->shape.rank >= FIRST_SLID && size->integer > 0, "it needs channels and a size");
    Shape indices = axes_of(op, x->shape);
    indices.at[1] = WRITE("a + b - (c - 1) / 2", indices.at[1],
                          formula_axis(op->graph, FIRST_REDUCED, size), size);
    Formula term = WRITE("a >= 0 && a < b ? c * c : 0", indices.at[1], x->shape.at[1],
                         element_at(op, x, indices));
    Node *squares =
        reduction(op, x, "squares", x->shape, (Definition){REDUCE_SUM, {1, {size}}, term});
    give(op, stage(op, x, op->kind, x->shape,
                   WRITE("a / pow(b + c / d * e, f)", element(op, x), real_attribute(op, "bias", 1),
                         real_attribute(op, "alpha", 1e-4F), size, element(op, squares),
                         real_attribute(op, "beta", 0.75F))));
}
