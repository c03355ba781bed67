/* Resize, one axis at a time. Each result is a weighted sum of a few neighbours, whose places and
 * weights are worked out here, into tables. */
#include "onnx/operator.h"

#include <math.h>

enum { MODE_NEAREST, MODE_LINEAR, MODE_CUBIC };
enum {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    HALF_PIXEL_FOR_NN
};
enum { PREFER_FLOOR, PREFER_CEILING, ROUND_DOWN, ROUND_UP };
enum { MOST_TAPS = 4, LONGEST_RESIZED = 1 << 20 };

typedef struct {
    int mode, coordinates, rounding;
    double cubic;
    bool excludes_outside;
    bool is_pytorch_file;
    /* Of the axis at hand. */
    double from, to, scale;
} Resizing;

/* PyTorch and ONNX Runtime round it down. ONNX's own tests of shrinking do not. */
static float aligned_length(const Resizing *self)
{
    return (float)(self->scale > 1 || self->is_pytorch_file ? self->to : self->from * self->scale);
}

/* In f32, as the engines that run these files have it, so that a tie falls the same way. */
static double source_of(const Resizing *self, int64_t step)
{
    float place = (float)step;
    float scale = (float)self->scale;
    float centred = ((place + 0.5F) / scale) - 0.5F;
    switch (self->coordinates) {
    case HALF_PIXEL_SYMMETRIC:
        return centred + (self->from / 2 * (1 - (self->to / (self->scale * self->from))));
    case PYTORCH_HALF_PIXEL:
        return self->to > 1 ? centred : 0;
    case ALIGN_CORNERS:
        return self->to > 1 ? place * (float)(self->from - 1) / (aligned_length(self) - 1) : 0;
    case ASYMMETRIC:
        return place / scale;
    case HALF_PIXEL_FOR_NN:
        return (place + 0.5F) / scale;
    default:
        return centred;
    }
}

static double first_tap(const Resizing *self, double source)
{
    if (self->mode != MODE_NEAREST)
        return floor(source) - (self->mode == MODE_CUBIC);
    const double choices[] = {[PREFER_FLOOR] = ceil(source - 0.5),
                              [PREFER_CEILING] = floor(source + 0.5),
                              [ROUND_DOWN] = floor(source),
                              [ROUND_UP] = ceil(source)};
    return choices[self->rounding];
}

static double tap_weight(const Resizing *self, double source, double tap)
{
    double x = fabs(tap - source);
    double a = self->cubic;
    if (self->excludes_outside && (tap < 0 || tap >= self->from))
        return 0;
    if (self->mode != MODE_CUBIC)
        return 1 - x;
    return x <= 1 ? ((((a + 2) * x) - (a + 3)) * x * x) + 1 : a * (((((x - 5) * x) + 8) * x) - 4);
}

static Node *resize_axis(Operation *op, Node *x, int axis, Formula extent, const Resizing *self)
{
    Arena *arena = op->graph->arena;
    int taps = 1 << self->mode;
    int64_t count = (int64_t)self->to;
    int32_t *places = NEW_ARRAY(arena, int32_t, taps *count);
    float *weights = NEW_ARRAY(arena, float, taps *count);
    int64_t factor = (int64_t)fmax(self->scale, 1);
    bool repeats = self->to == self->from * (double)factor && (taps == 1 || factor == 1);
    for (int64_t step = 0; step < count; step++) {
        double source = source_of(self, step);
        double first = first_tap(self, source);
        double total = 0;
        for (int tap = 0; tap < taps; tap++)
            total += tap_weight(self, source, first + tap);
        for (int tap = 0; tap < taps; tap++) {
            places[(tap * count) + step] = (int32_t)fmax(fmin(first + tap, self->from - 1), 0);
            weights[(tap * count) + step] = (float)(tap_weight(self, source, first + tap) / total);
        }
        repeats = repeats && (taps == 1 ? places[step] == step / factor : source == (double)step);
    }
    Shape shape = x->shape;
    shape.at[axis] = extent;
    Shape indices = axes_of(op, shape);
    if (repeats && extent == WRITE("a * b", x->shape.at[axis], number(op, factor))) {
        indices.at[axis] = WRITE("a / b", indices.at[axis], number(op, factor));
        return stage(op, x, op->kind, shape, element_at(op, x, indices));
    }
    NEED(!extent->sizes && !x->shape.at[axis]->sizes,
         "along a run-time size, kiln can only repeat each element");
    NEED(taps == 1 || type_info[x->type].is_float, "kiln does not interpolate integers");
    Formula total = NULL;
    for (int tap = 0; tap < taps; tap++) {
        indices.at[axis] = element_along(
            op, constant_list(op, TYPE_I32, places + (tap * count), count), shape, axis);
        Formula term = element_at(op, x, indices);
        if (taps > 1) {
            Node *list =
                converted(op, constant_list(op, TYPE_F32, weights + (tap * count), count), x);
            term = WRITE("a * b", term, element_along(op, list, shape, axis));
        }
        total = total ? WRITE("a + b", total, term) : term;
    }
    return stage(op, x, op->kind, shape, total);
}

void write_resize(Operation *op)
{
    Node *x = input(op, 0);
    NEED(op->opset >= 11, "kiln reads it from opset 11 on");
    Resizing self = {
        word_attribute(op, "mode", "nearest linear cubic"),
        word_attribute(
            op, "coordinate_transformation_mode",
            "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric "
            "tf_half_pixel_for_nn"),
        word_attribute(op, "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil"),
        real_attribute(op, "cubic_coeff_a", -0.75F)->real,
        .excludes_outside = whole_attribute(op, "exclude_outside", 0),
        .is_pytorch_file =
            op->file->model->producer_name && same_text(op->file->model->producer_name, "pytorch")};
    word_attribute(op, "keep_aspect_ratio_policy", "stretch");
    NEED(!whole_attribute(op, "antialias", 0), "kiln does not support antialias");
    Formulas axes = list_operand(op, "axes", -1);
    Formulas sizes = list_operand(op, "sizes", 3);
    Formulas given = sizes.count > 0 ? sizes : known_values(op, input(op, 2));
    NEED(given.count == (axes.items ? axes.count : x->shape.rank),
         "it needs a scale or a size for each axis");
    /* From the last axis, so that a shape that is read with gathers is still small. */
    for (int i = given.count - 1; i >= 0; i--) {
        int axis = axis_within(op, axes.items ? axes.items[i]->integer : i, x->shape.rank);
        Formula from = x->shape.at[axis];
        Formula to = given.items[i];
        self.from = formula_highest(op->graph, from);
        NEED(sizes.count > 0 || to->kind == FORMULA_REAL, "its scales must be floats");
        self.scale = sizes.count > 0 ? formula_highest(op->graph, to) / self.from : (float)to->real;
        self.to = sizes.count > 0 ? formula_highest(op->graph, to)
                                  : floorf((float)(self.from * self.scale));
        if (to == from)
            continue;
        NEED(self.from > 0 && self.scale > 0 && fmax(self.from, self.to) <= LONGEST_RESIZED,
             "it cannot resize %s by %g", formula_text(op->graph, from), self.scale);
        if (sizes.count == 0)
            to = from->sizes && self.scale == floor(self.scale)
                     ? WRITE("a * b", from, number(op, (int64_t)self.scale))
                     : number(op, (int64_t)self.to);
        x = resize_axis(op, x, axis, to, &self);
    }
    give(op, x);
}
