/* For STAGE, `winograd STAGE M` adds, with a point axis p0, p1, ... for each window and one axis
 * `tile` over all tiles of M outputs:
 *   STAGE.filter        the transformed filter
 *   STAGE.data0, ...    the data, transformed along one more window each
 *   STAGE.product       their products, summed over the other reduction axes
 *   STAGE.back0, ...    the products, transformed back along one more window each
 * and STAGE itself does the last transform. Each transform selects a sum by a point axis, so it
 * folds to plain arithmetic once that axis is unrolled. */
#include "schedule/winograd.h"

#include "base/integer.h"
#include "schedule/step.h"

/* The rounding error grows with the points of all the windows together. */
enum { MOST_POINTS_IN_ALL = 64 };

/* By their number; one more is at infinity. Opposite points share most of their arithmetic, and
 * these give a quarter of the error of the usual 0, 1, -1, 2, -2. */
static const double finite_points[MOST_POINTS][MOST_POINTS - 1] = {
    [2] = {0, 1},
    [3] = {0, 1, -1},
    [4] = {0, 0.75, -0.75, 2},
    [5] = {0, 0.75, -0.75, 1.5, -1.5},
};

typedef struct {
    int points, taps;
    double data[MOST_POINTS][MOST_POINTS], filter[MOST_POINTS][MOST_POINTS],
        back[MOST_POINTS][MOST_POINTS];
} Transform;

/* The coefficients of the product of (x - point) over all `count` points but `skipped`. */
static void expand_roots(int count, int skipped, double *coefficients)
{
    coefficients[0] = 1;
    for (int i = 0; i < count; i++) {
        for (int power = MOST_POINTS - 1; power >= 0 && i != skipped; power--)
            coefficients[power] = (power ? coefficients[power - 1] : 0) -
                                  (finite_points[count][i] * coefficients[power]);
    }
}

/* Toom-Cook, transposed. */
static Transform make_transform(int outputs, int taps)
{
    Transform transform = {.points = outputs + taps - 1, .taps = taps};
    int last = transform.points - 1;
    for (int i = 0; i < last; i++) {
        expand_roots(last, i, transform.data[i]);
        double scale = 1;
        for (int j = 0; j < last; j++)
            scale *= j == i ? 1 : finite_points[last][i] - finite_points[last][j];
        double power = 1;
        for (int j = 0; j < MOST_POINTS; j++) {
            transform.filter[i][j] = power / scale;
            transform.back[j][i] = power;
            power *= finite_points[last][i];
        }
    }
    expand_roots(last, -1, transform.data[last]);
    transform.filter[last][taps - 1] = 1;
    transform.back[outputs - 1][last] = 1;
    return transform;
}

static bool slides_with(const Value *data, const Var *slide, const Var *tap)
{
    bool found = false;
    for (int i = 0; i < data->index_count; i++) {
        int64_t by_slide = 0;
        int64_t by_tap = 0;
        if (!index_stride(data->indices[i], slide, &by_slide) ||
            !index_stride(data->indices[i], tap, &by_tap) || by_slide != by_tap)
            return false;
        found = found || by_tap != 0;
    }
    return found;
}

static bool is_fixed(const StageAxis *axis)
{
    return index_is_constant(axis->extent) && axis->var->extent > 1;
}

static bool is_window_axis(const Windows *windows, int axis)
{
    bool found = false;
    for (int i = 0; i < windows->count; i++)
        found = found || windows->slides[i] == axis || windows->taps[i] == axis;
    return found;
}

static void pair_axes(const Stage *stage, Windows *windows)
{
    for (int slide = 0; slide < stage->rank; slide++) {
        const Var *var = stage->axes[slide].var;
        for (int tap = stage->rank; tap < stage->axis_count && windows->count < MAX_WINDOWS;
             tap++) {
            const StageAxis *axis = &stage->axes[tap];
            bool taken = is_window_axis(windows, slide) || is_window_axis(windows, tap);
            if (taken || !is_fixed(&stage->axes[slide]) || !is_fixed(axis) ||
                axis->var->extent >= MOST_POINTS || value_uses(windows->filter, var) ||
                !slides_with(windows->data, var, axis->var))
                continue;
            windows->slides[windows->count] = slide;
            windows->taps[windows->count++] = tap;
        }
    }
}

Error find_windows(const Schedule *schedule, const Stage *stage, Windows *windows)
{
    const Value *body = stage->body;
    if (schedule->task->exact)
        return failure("the task is exact, and Winograd assumes finite data");
    if (stage->reducer != REDUCE_SUM || stage->order.count || !value_applies(body, OP_MUL) ||
        stage->buffer->type != body->type || !type_is_float(body->type) ||
        (body->uses.traits & USES_OPAQUE) || stage->axis_count > MAX_RANK + 4)
        return failure("%s is not a sum of products of floats", stage->name);
    for (int i = stage->rank; i < stage->axis_count; i++) {
        if (!index_is_constant(stage->axes[i].extent))
            return failure("the extent of %s is not constant", stage->axes[i].var->name);
    }
    for (int side = 0; side < 2; side++) {
        *windows = (Windows){.data = body->operands[side], .filter = body->operands[!side]};
        if (windows->data->kind == VALUE_LOAD)
            pair_axes(stage, windows);
        if (windows->count > 0)
            return success();
    }
    return failure("%s slides no window of 2 to %d taps with stride 1", stage->name,
                   MOST_POINTS - 1);
}

bool may_read_infinity(const Schedule *schedule, const Stage *stage)
{
    for (int i = 0; i < schedule->stages.count; i++) {
        const Stage *source = schedule->stages.items[i];
        bool is_extreme = (source->reducer == REDUCE_MIN || source->reducer == REDUCE_MAX) &&
                          type_is_float(source->body->type);
        for (int axis = source->rank; is_extreme && axis < source->axis_count; axis++) {
            if (source->axes[axis].extent->range.low <= 0 && depends_on(schedule, stage, source))
                return true;
        }
    }
    return false;
}

typedef struct {
    Schedule *schedule;
    Ir *ir;
    Stage *stage;
    Windows windows;
    int outputs;
    Transform transforms[MAX_WINDOWS];
    const Var *tile, *points[MAX_WINDOWS], *offsets[MAX_WINDOWS];
    int64_t tiles[MAX_WINDOWS];
} Rewriter;

/* Its axes: a point or an offset for each window, the tile if asked for, and then those of the
 * original's other axes that `user` uses (all dimensions if it is NULL). */
static Error add_part(const Rewriter *self, const char *suffix, int number, int offsets, bool tiled,
                      const Value *user, Stage **part)
{
    const Stage *stage = self->stage;
    const char *name = arena_format(self->ir->arena, number < 0 ? "%s.%s" : "%s.%s%d", stage->name,
                                    suffix, number);
    TRY(add_stage(self->schedule, name, stage->buffer->type, stage_position(self->schedule, stage),
                  part));
    for (int i = 0; i < self->windows.count; i++)
        add_fixed_axis(self->schedule, *part, i < offsets ? self->offsets[i] : self->points[i],
                       false);
    if (tiled)
        add_fixed_axis(self->schedule, *part, self->tile, false);
    for (int i = 0; i < (user ? stage->axis_count : stage->rank); i++) {
        const StageAxis *axis = &stage->axes[i];
        if (!is_window_axis(&self->windows, i) && (!user || value_uses(user, axis->var)))
            add_axis(self->schedule, *part, axis->var, axis->extent, false);
    }
    return success();
}

static const Value *add_scaled(Ir *ir, const Value *sum, double scale, const Value *term)
{
    term = value_apply(ir, OP_MUL, value_real(ir, term->type, scale), term);
    return sum ? value_fused_sum(ir, sum, term) : term;
}

/* Which columns of a row to add up first, so that the rows of opposite points share those sums. */
static const int BY_PARITY[MOST_POINTS] = {0, 1, 0, 1, 0, 1};
static const int BY_OPPOSITE_POINTS[MOST_POINTS] = {0, 1, 1, 2, 2, 3};

static const Value *apply_row(Ir *ir, const double *row, const int *groups, const Value *value,
                              const Var *column)
{
    const Value *sum = NULL;
    for (int group = 0; group < MOST_POINTS; group++) {
        const Value *part = NULL;
        double scale = 0;
        for (int j = (int)column->extent - 1; j >= 0; j--) {
            if (groups[j] != group || row[j] == 0)
                continue;
            scale = part ? scale : row[j];
            part = add_scaled(ir, part, row[j] / scale, value_at_step(ir, value, column, j));
        }
        sum = part ? add_scaled(ir, sum, scale, part) : sum;
    }
    return sum ? sum : value_real(ir, value->type, 0);
}

/* The sum over j of matrix[row][j] x `value` at `column` = j. */
static const Value *apply_matrix(Ir *ir, const double (*matrix)[MOST_POINTS], const int *groups,
                                 const Var *row, const Value *value, const Var *column)
{
    const Value *chosen = NULL;
    for (int64_t i = row->extent - 1; i >= 0; i--) {
        const Value *sum = apply_row(ir, matrix[i], groups, value, column);
        chosen =
            chosen ? value_select(ir, value_at_most(ir, index_var(ir, row), i), sum, chosen) : sum;
    }
    return chosen;
}

static bool depends_on_sizes(const Rewriter *self, const Value *value)
{
    Values loads = {0};
    collect_loads(self->ir->arena, value, &loads);
    bool depends = false;
    for (int i = 0; i < loads.count; i++) {
        for (int j = 0; j < loads.items[i]->index_count; j++)
            depends = depends || !index_is_constant(loads.items[i]->buffer->stage->axes[j].extent);
    }
    for (int i = 0; i < self->schedule->task->workload->sizes.count; i++)
        depends = depends || value_uses(value, self->schedule->sizes[i]);
    return depends;
}

/* A factor's reads are proven in bounds only if no axis is empty, even one that it does not use. */
static const Value *unless_empty(const Rewriter *self, const Value *factor)
{
    Ir *ir = self->ir;
    bool varies = depends_on_sizes(self, factor);
    const Value *filled = value_bool(ir, true);
    for (int i = 0; i < self->stage->axis_count; i++) {
        const StageAxis *axis = &self->stage->axes[i];
        if ((varies || axis->var->extent == 0) && !value_uses(factor, axis->var))
            filled = value_apply(ir, OP_BOTH, filled,
                                 value_test(ir, index_affine(ir, axis->extent, 1, -1)));
    }
    return value_select(ir, filled, factor, value_real(ir, factor->type, 0));
}

/* In f64, and with the coefficients selected rather than the sums: it runs once, and rolled. */
static Error transform_filter(const Rewriter *self, const Value **element)
{
    Ir *ir = self->ir;
    const Value *value = value_cast(ir, TYPE_F64, unless_empty(self, self->windows.filter));
    for (int w = 0; w < self->windows.count; w++) {
        const Transform *transform = &self->transforms[w];
        const Value *sum = value_real(ir, TYPE_F64, 0);
        for (int tap = 0; tap < transform->taps; tap++) {
            const Value *weight =
                value_real(ir, TYPE_F64, transform->filter[transform->points - 1][tap]);
            for (int i = transform->points - 2; i >= 0; i--)
                weight = value_select(ir, value_at_most(ir, index_var(ir, self->points[w]), i),
                                      value_real(ir, TYPE_F64, transform->filter[i][tap]), weight);
            const Var *var = self->stage->axes[self->windows.taps[w]].var;
            const Value *at_tap = value_at_step(ir, value, var, tap);
            sum = value_fused_sum(ir, sum, value_apply(ir, OP_MUL, weight, at_tap));
        }
        value = sum;
    }
    Stage *filter = NULL;
    TRY(add_part(self, "filter", -1, 0, false, self->windows.filter, &filter));
    filter->body = value_cast(ir, filter->buffer->type, value);
    *element = stage_element(ir, filter, filter->buffer);
    return success();
}

/* The data under point `p` of each window of a tile; 0 past what any output reads. */
static const Value *data_of_tile(const Rewriter *self)
{
    Ir *ir = self->ir;
    const Value *value = unless_empty(self, self->windows.data);
    const Value *inside = value_bool(ir, true);
    const Index *rest = index_var(ir, self->tile);
    for (int w = self->windows.count - 1; w >= 0; w--) {
        const Var *slide = self->stage->axes[self->windows.slides[w]].var;
        const Var *tap = self->stage->axes[self->windows.taps[w]].var;
        const Index *place =
            index_add_scaled(ir, index_var(ir, self->points[w]),
                             index_modulo(ir, rest, self->tiles[w]), self->outputs);
        rest = index_divide(ir, rest, self->tiles[w]);
        value = value_substitute(ir, value_at_step(ir, value, tap, 0), slide, place);
        inside = value_apply(ir, OP_BOTH, inside,
                             value_at_most(ir, place, slide->extent + tap->extent - 2));
    }
    return value_select(ir, inside, value, value_real(ir, value->type, 0));
}

static Error transform_data(const Rewriter *self, const Value **element)
{
    *element = data_of_tile(self);
    for (int w = 0; w < self->windows.count; w++) {
        Stage *data = NULL;
        TRY(add_part(self, "data", w, 0, true, self->windows.data, &data));
        data->body = apply_matrix(self->ir, self->transforms[w].data, BY_PARITY, self->points[w],
                                  *element, self->points[w]);
        *element = stage_element(self->ir, data, data->buffer);
    }
    return success();
}

static Error multiply(const Rewriter *self, const Value **element)
{
    const Value *data = NULL;
    const Value *filter = NULL;
    Stage *product = NULL;
    TRY(transform_filter(self, &filter));
    TRY(transform_data(self, &data));
    TRY(add_part(self, "product", -1, 0, true, NULL, &product));
    for (int i = self->stage->rank; i < self->stage->axis_count; i++) {
        if (!is_window_axis(&self->windows, i))
            add_axis(self->schedule, product, self->stage->axes[i].var, self->stage->axes[i].extent,
                     true);
    }
    product->reducer = product->axis_count > product->rank ? REDUCE_SUM : REDUCE_NONE;
    product->body = value_apply(self->ir, OP_MUL, data, filter);
    if (product->reducer)
        product->body = value_fusing(self->ir, product->body);
    *element = stage_element(self->ir, product, product->buffer);
    return success();
}

static Error transform_back(const Rewriter *self, const Value *element)
{
    Ir *ir = self->ir;
    Stage *stage = self->stage;
    const Index *tile = index_constant(ir, 0);
    for (int w = 0; w < self->windows.count; w++) {
        element = apply_matrix(ir, self->transforms[w].back, BY_OPPOSITE_POINTS, self->offsets[w],
                               element, self->points[w]);
        Stage *back = NULL;
        if (w + 1 < self->windows.count) {
            TRY(add_part(self, "back", w, w + 1, true, NULL, &back));
            back->body = element;
            element = stage_element(ir, back, back->buffer);
        }
    }
    for (int w = 0; w < self->windows.count; w++) {
        const Index *slide = index_var(ir, stage->axes[self->windows.slides[w]].var);
        element =
            value_substitute(ir, element, self->offsets[w], index_modulo(ir, slide, self->outputs));
        tile = index_add_scaled(ir, index_divide(ir, slide, self->outputs), tile, self->tiles[w]);
    }
    stage->body = value_substitute(ir, element, self->tile, tile);
    stage->reducer = REDUCE_NONE;
    stage->axis_count = stage->loops.count = stage->rank;
    return success();
}

static bool is_untouched(const Schedule *schedule, const Stage *stage)
{
    bool untouched = stage->relations.count == 0;
    for (int i = 0; i < stage->loops.count && untouched; i++)
        untouched = stage->loops.items[i] == stage->axes[i].loop;
    for (int i = 0; i < schedule->stages.count; i++)
        untouched = untouched && schedule->stages.items[i]->host != stage;
    return untouched;
}

Error step_winograd(Step *step)
{
    Ir *ir = step->schedule->ir;
    Rewriter self = {step->schedule, ir, step->stage, .outputs = 0};
    int64_t outputs = 0;
    TRY(step_number(step, 0, 2, &outputs));
    TRY(find_windows(step->schedule, step->stage, &self.windows));
    if (!is_untouched(step->schedule, step->stage))
        return failure("it must come before any step on the loops of %s", step->stage->name);
    int64_t tiles = 1;
    int64_t points = 1;
    for (int w = 0; w < self.windows.count; w++) {
        int64_t taps = step->stage->axes[self.windows.taps[w]].var->extent;
        points *= outputs + taps - 1;
        if (outputs + taps - 1 > MOST_POINTS || points > MOST_POINTS_IN_ALL)
            return failure("so large a tile would lose too much precision");
        self.outputs = (int)outputs;
        self.transforms[w] = make_transform(self.outputs, (int)taps);
        self.points[w] =
            ir_variable(ir, arena_format(ir->arena, "point.%d", w), outputs + taps - 1, 1);
        self.offsets[w] = ir_variable(ir, arena_format(ir->arena, "offset.%d", w), outputs, 1);
        self.tiles[w] = ceil_divide(step->stage->axes[self.windows.slides[w]].var->extent, outputs);
        tiles *= self.tiles[w];
    }
    self.tile = ir_variable(ir, "tile.all", tiles, 1);
    const Value *product = NULL;
    TRY(multiply(&self, &product));
    return transform_back(&self, product);
}
