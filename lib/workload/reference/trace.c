/* Evaluates a recurrence on plain numbers, twice over: in f64, and as a kernel might, with its
 * roundings and with noise wherever it is free to differ. An element is accepted within some
 * multiples of the furthest that the two have drifted apart so far. */
#include "base/integer.h"
#include "base/random.h"
#include "workload/reference/element.h"
#include "workload/reference/evaluator.h"

#include <stdlib.h>

static const double DRIFTS_ALLOWED = 8, FUNCTION_NOISE = 4;
/* Of the largest value so far. An interval that is no wider is sure, and tells enough. */
static const double NARROW = 1e-4;

enum { PRECISE, STRAYED };
enum { NOISES = 1 << 14 };

typedef double Pair __attribute__((vector_size(2 * sizeof(double))));

typedef union {
    Pair real;
    int64_t whole;
} Number;

/* Unless they are VARIED, only the first lane is set. A RAMP's rise by 1 from there. */
typedef struct {
    enum { UNIFORM, RAMP, VARIED } shape;
    const Number *items;
} Lanes;

typedef struct {
    Number *numbers;
    int64_t count, strides[MAX_RANK];
    double drift, peak; /* the largest so far */
} Traced;

typedef struct {
    Evaluator *evaluator;
    Traced stages[MAX_TENSORS];
    float noises[NOISES + LANES]; /* 1 or -1 */
    Random random;
    int count;   /* of lanes */
    Number *top; /* of a stack of rows */
} Tracer;

static bool has_check(const Expr *expr)
{
    bool has = expr->checked;
    for (int i = 0; i < expr->count && !has; i++)
        has = has_check(expr->operands[i]);
    return has;
}

bool is_traceable(const Tensor *tensor, const StagePlan *stage)
{
    bool traceable = !stage->jumps && !finds_index(tensor->reducer) && !has_check(tensor->body);
    for (int r = tensor->rank; r < tensor->rank + tensor->reduce_rank; r++)
        traceable = traceable && !has_check(tensor->axes[r].extent);
    return traceable;
}

static Number *new_row(Tracer *tracer)
{
    return (tracer->top += LANES) - LANES;
}

static Lanes spread(const Tracer *tracer, Lanes lanes, Number *room)
{
    if (lanes.shape == VARIED)
        return lanes;
    Number first = lanes.items[0];
    for (int lane = 0; lane < tracer->count; lane++) {
        room[lane] = first;
        room[lane].whole += lanes.shape == RAMP ? lane : 0;
    }
    return (Lanes){VARIED, room};
}

static Number number_of(Type type, int64_t whole)
{
    return type_info[type].is_float ? (Number){.real = {(double)whole, (double)whole}}
                                    : (Number){.whole = whole};
}

/* An f32 sum is rounded as it is in a kernel, so that errors which lean one way add up. */
static void stray(Tracer *tracer, Op op, Type type, Number *numbers, int count)
{
    if (type == TYPE_F32 && op <= OP_SUB) {
        for (int lane = 0; lane < count; lane++)
            numbers[lane].real[STRAYED] = (float)numbers[lane].real[STRAYED];
        return;
    }
    const float *noises = tracer->noises + (random_bits(&tracer->random) % NOISES);
    double ulp = type == TYPE_F32 ? 0x1p-23 : 0x1p-52;
    for (int lane = 0; lane < count; lane++)
        numbers[lane].real *= (Pair){1, 1 + (ulp * noises[lane])};
}

/* A function's error follows from its argument, so it too may lean one way. */
static Pair apply_function(Op op, Type type, Pair left, Pair right)
{
    Pair result = {constant_real(op, left[PRECISE], right[PRECISE]),
                   constant_real(op, left[STRAYED], right[STRAYED])};
    if (op == OP_NEG || op == OP_ABS)
        return result;
    uint64_t bits = 0;
    memcpy(&bits, &left, sizeof bits);
    double ulps = derive_name(bits, op) >> 63 ? FUNCTION_NOISE : -FUNCTION_NOISE;
    return result * (Pair){1, 1 + (ulps * precision_of(type).epsilon)};
}

static inline Pair extreme(Op op, Pair left, Pair right)
{
    if (isunordered(left[PRECISE], right[PRECISE])) /* either may be the result */
        return (Pair){NAN, NAN};
    return op == OP_MIN ? (Pair){lesser(left[0], right[0]), lesser(left[1], right[1])}
                        : (Pair){greater(left[0], right[0]), greater(left[1], right[1])};
}

#define EACH_LANE(field, value)                                                                    \
    for (int lane = 0; lane < count; lane++, a += a_step, b += b_step)                             \
    out[lane].field = (value)

static Lanes apply_reals(Tracer *tracer, Op op, Type type, Lanes left, Lanes right, Number *out)
{
    const Number *a = left.items;
    const Number *b = right.items;
    int a_step = left.shape == VARIED;
    int b_step = right.shape == VARIED;
    int count = a_step || b_step ? tracer->count : 1;
    if (op == OP_ADD)
        EACH_LANE(real, a->real + b->real);
    else if (op == OP_SUB)
        EACH_LANE(real, a->real - b->real);
    else if (op == OP_MUL)
        EACH_LANE(real, a->real * b->real);
    else if (op == OP_DIV)
        EACH_LANE(real, a->real / b->real);
    else if (op == OP_MIN)
        EACH_LANE(real, extreme(OP_MIN, a->real, b->real));
    else if (op == OP_MAX)
        EACH_LANE(real, extreme(OP_MAX, a->real, b->real));
    else
        EACH_LANE(real, apply_function(op, type, a->real, b->real));
    if (op <= OP_DIV)
        stray(tracer, op, type, out, count);
    return (Lanes){a_step || b_step ? VARIED : UNIFORM, out};
}

static Span ends_of(const Tracer *tracer, Lanes lanes)
{
    int64_t first = lanes.items->whole;
    return (Span){first,
                  constant_integer(OP_ADD, first, lanes.shape == RAMP ? tracer->count - 1 : 0)};
}

static Lanes apply_wholes(Tracer *tracer, Op op, Type type, Lanes left, Lanes right, Number *out)
{
    if (left.shape + right.shape == RAMP && left.shape != VARIED && right.shape != VARIED) {
        Span first = ends_of(tracer, left);
        Span second = ends_of(tracer, right);
        if (type == TYPE_I64 && (op == OP_ADD || (op == OP_SUB && left.shape == RAMP))) {
            out->whole = constant_integer(op, first.low, second.low);
            return (Lanes){RAMP, out};
        }
        bool unwrapped = first.low <= first.high && second.low <= second.high;
        if (unwrapped && op_compares(op) &&
            compare_orders(op, POSSIBLE_ORDERS(first, second)) != PERHAPS)
            left.shape = right.shape = UNIFORM;
    }
    const Number *a = (left.shape == RAMP ? spread(tracer, left, new_row(tracer)) : left).items;
    const Number *b = (right.shape == RAMP ? spread(tracer, right, new_row(tracer)) : right).items;
    int a_step = left.shape != UNIFORM;
    int b_step = right.shape != UNIFORM;
    int count = a_step || b_step ? tracer->count : 1;
    if (type_info[type].is_float) /* a comparison */
        EACH_LANE(real, number_of(type, constant_truth(op, a->whole, b->whole)).real);
    else
        EACH_LANE(whole, type_wrap(type, constant_integer(op, a->whole, b->whole)));
    return (Lanes){a_step || b_step ? VARIED : UNIFORM, out};
}

static Lanes apply(Tracer *tracer, Op op, Type from, Type to, Lanes left, Lanes right, Number *out)
{
    return (type_info[from].is_float ? apply_reals : apply_wholes)(tracer, op, to, left, right,
                                                                   out);
}

static Lanes cast(Tracer *tracer, Type from, Type to, Lanes operand, Number *out)
{
    operand = operand.shape == RAMP ? spread(tracer, operand, out) : operand;
    for (int lane = 0; lane < (operand.shape == VARIED ? tracer->count : 1); lane++) {
        Number number = operand.items[lane];
        if (!type_info[from].is_float)
            number =
                number_of(to, type_info[to].is_float ? number.whole : type_wrap(to, number.whole));
        if (to == TYPE_F32)
            number.real[STRAYED] = (float)number.real[STRAYED];
        out[lane] = number;
    }
    return (Lanes){operand.shape, out};
}

static Lanes trace(Tracer *tracer, const Lanes *axes, const Expr *expr, Number *out);

static Lanes trace_select(Tracer *tracer, const Lanes *axes, const Expr *expr, Number *out)
{
    Lanes condition = trace(tracer, axes, expr->operands[0], new_row(tracer));
    if (condition.shape == UNIFORM)
        return trace(tracer, axes, expr->operands[condition.items->whole ? 1 : 2], out);
    condition = spread(tracer, condition, new_row(tracer));
    const Number *sides[2];
    for (int side = 0; side < 2; side++) {
        Number *room = new_row(tracer);
        sides[side] =
            spread(tracer, trace(tracer, axes, expr->operands[1 + side], room), room).items;
    }
    for (int lane = 0; lane < tracer->count; lane++)
        out[lane] = sides[!condition.items[lane].whole][lane];
    return (Lanes){VARIED, out};
}

/* Of a stage that intervals have evaluated, the strayed value is at one end. */
static void fetch_numbers(Tracer *tracer, int tensor, const int64_t *offsets, int count,
                          Number *out)
{
    const Tensor *source = &tracer->evaluator->workload->tensors.items[tensor];
    const Number *traced = tracer->stages[tensor].numbers;
    const void *given = tracer->evaluator->given[tensor];
    bool is_float = type_info[source->type].is_float;
    Interval values[LANES];
    if (source->body && !traced)
        fetch(tracer->evaluator, tensor, offsets, count, values);
    for (int lane = 0; lane < count; lane++) {
        if (traced) {
            out[lane] = traced[offsets[lane]];
            continue;
        }
        Interval value = given ? load_interval(source->type, given, offsets[lane]) : values[lane];
        if (!is_float)
            out[lane].whole = value.whole.low;
        else
            out[lane].real = (Pair){real_middle(value.real),
                                    tracer->noises[offsets[lane] % NOISES] > 0 ? value.real.high
                                                                               : value.real.low};
    }
}

/* A lane that a condition turns away may be anywhere, and reads the nearest element. */
static Lanes trace_read(Tracer *tracer, const Lanes *axes, const Expr *read, Number *out)
{
    const Tensor *source = &tracer->evaluator->workload->tensors.items[read->index];
    const StagePlan *stage = &tracer->evaluator->stages[read->index];
    const Traced *traced = &tracer->stages[read->index];
    uint64_t first = 0;
    uint64_t step = 0;
    uint64_t places[LANES];
    const int width = tracer->count;
    bool varies = false;
    for (int d = 0; d < read->count; d++) {
        Number *room = new_row(tracer);
        Lanes index = trace(tracer, axes, read->operands[d], room);
        uint64_t stride = (uint64_t)traced->strides[d];
        bool folded =
            traced->numbers && d == source->order.axes[0] && stage->slices < stage->extents[d];
        uint64_t period = folded ? (uint64_t)stage->slices : 0;
        if (index.shape == UNIFORM || (index.shape == RAMP && !folded)) {
            uint64_t at = (uint64_t)index.items->whole;
            first += (period ? at % period : at) * stride;
            step += index.shape == RAMP ? stride : 0;
            continue;
        }
        index = spread(tracer, index, room);
        for (int lane = 0; lane < width; lane++) {
            uint64_t at = (uint64_t)index.items[lane].whole;
            places[lane] = (varies ? places[lane] : 0) + ((period ? at % period : at) * stride);
        }
        varies = true;
    }
    int count = varies || step ? width : 1;
    Lanes lanes = {varies || step ? VARIED : UNIFORM, out};
    uint64_t end = (uint64_t)traced->count;
    if (traced->numbers && !varies && step <= 1 && first < end && first + (uint64_t)count <= end)
        return (Lanes){lanes.shape, traced->numbers + first};
    int64_t offsets[LANES];
    for (int lane = 0; lane < count; lane++) {
        uint64_t offset = first + ((uint64_t)lane * step) + (varies ? places[lane] : 0);
        offsets[lane] = offset < end ? (int64_t)offset : 0;
    }
    if (end > 0)
        fetch_numbers(tracer, read->index, offsets, count, out);
    return lanes;
}

/* The result lies in `out`, or in the axes or the stages' numbers. */
static Lanes trace(Tracer *tracer, const Lanes *axes, const Expr *expr, Number *out)
{
    Number *top = tracer->top;
    Lanes lanes = {UNIFORM, out};
    if (expr->kind == EXPR_AXIS) {
        lanes = axes[expr->index];
    } else if (expr->kind == EXPR_FLOAT) {
        double real = constant_narrow(expr->type, expr->real);
        out->real = (Pair){real, real};
    } else if (expr->count == 0 && expr->kind != EXPR_READ) {
        out->whole =
            expr->kind == EXPR_SIZE ? tracer->evaluator->sizes[expr->index] : expr->integer;
    } else if (expr->kind == EXPR_READ) {
        lanes = trace_read(tracer, axes, expr, out);
    } else if (expr->kind == EXPR_SELECT) {
        lanes = trace_select(tracer, axes, expr, out);
    } else {
        Type from = expr->operands[0]->type;
        Lanes left = trace(tracer, axes, expr->operands[0], new_row(tracer));
        Lanes right =
            expr->count > 1 ? trace(tracer, axes, expr->operands[1], new_row(tracer)) : left;
        lanes = expr->kind == EXPR_CAST
                    ? cast(tracer, from, expr->type, left, out)
                    : apply(tracer, expr->op, from, expr->type, left, right, out);
    }
    tracer->top = top;
    return lanes;
}

static void combine(Tracer *tracer, const Tensor *tensor, Number *totals, const Number *terms,
                    int count)
{
    int lanes = tracer->count;
    tracer->count = count;
    apply(tracer, fold_operation(tensor->reducer), tensor->type, tensor->type,
          (Lanes){VARIED, totals}, (Lanes){VARIED, terms}, totals);
    tracer->count = lanes;
}

/* The terms of the last axis lie in lanes if `totals` has one lane, and are added by halves. */
static void reduce(Tracer *tracer, const Tensor *tensor, Lanes *axes, int axis, Number *totals)
{
    Number *top = tracer->top;
    Number *room = new_row(tracer);
    int lanes = tracer->count;
    int last = tensor->rank + tensor->reduce_rank - 1;
    int64_t extent = trace(tracer, axes, tensor->axes[axis].extent, room).items->whole;
    bool in_lanes = lanes == 1 && axis == last;
    Number at = {.whole = 0};
    axes[axis] = (Lanes){in_lanes ? RAMP : UNIFORM, &at};
    for (; at.whole < extent; at.whole += in_lanes ? LANES : 1) {
        if (axis < last) {
            reduce(tracer, tensor, axes, axis + 1, totals);
            continue;
        }
        tracer->count = in_lanes ? (int)smaller(LANES, extent - at.whole) : lanes;
        const Number *terms = spread(tracer, trace(tracer, axes, tensor->body, room), room).items;
        memmove(room, terms, sizeof *room * (size_t)tracer->count);
        for (int left = tracer->count; left > lanes; left -= left / 2)
            combine(tracer, tensor, room, room + left - (left / 2), left / 2);
        tracer->count = lanes;
        combine(tracer, tensor, totals, room, lanes);
    }
    axes[axis] = (Lanes){0};
    tracer->top = top;
}

static void trace_elements(Tracer *tracer, const Tensor *tensor, const Number *at, int along,
                           int count, Number *out)
{
    Lanes axes[MAX_AXES];
    for (int d = 0; d < tensor->rank; d++)
        axes[d] = (Lanes){d == along && count > 1 ? RAMP : UNIFORM, &at[d]};
    tracer->count = count;
    if (!tensor->reducer) {
        const Number *values = spread(tracer, trace(tracer, axes, tensor->body, out), out).items;
        memmove(out, values, sizeof *out * (size_t)count);
        return;
    }
    Interval identity = fold_start(tensor).value;
    for (int lane = 0; lane < count; lane++)
        out[lane] = type_info[tensor->type].is_float
                        ? (Number){.real = {identity.real.low, identity.real.low}}
                        : (Number){.whole = identity.whole.low};
    reduce(tracer, tensor, axes, tensor->rank, out);
}

static Interval accept_number(Type type, const Traced *traced, Number number, const Interval *sure)
{
    if (!type_info[type].is_float)
        return (Interval){.whole = {number.whole, number.whole}};
    double middle = number.real[PRECISE];
    double reach = DRIFTS_ALLOWED * (traced->drift + (precision_of(type).epsilon * traced->peak));
    Real real = {middle - reach, middle + reach};
    if (!isfinite(middle) || !(real_magnitude(real) < precision_of(type).largest))
        real = isinf(middle) && middle == number.real[STRAYED] ? (Real){middle, middle} : ANY_REAL;
    if (!sure)
        return (Interval){.real = real};
    Real both = {greater(real.low, sure->real.low), lesser(real.high, sure->real.high)};
    bool narrows = real_is_finite(real) && both.low <= both.high &&
                   sure->real.high - sure->real.low > NARROW * traced->peak;
    return narrows ? (Interval){.real = both} : *sure;
}

static void publish_slice(Tracer *tracer, int index, int64_t step)
{
    const Tensor *tensor = &tracer->evaluator->workload->tensors.items[index];
    const StagePlan *stage = &tracer->evaluator->stages[index];
    const Traced *traced = &tracer->stages[index];
    int axis = tensor->order.axes[0];
    int64_t later = tensor->order.down >> axis & 1 ? step : stage->extents[axis] - 1 - step;
    int64_t run = traced->strides[axis];
    for (int64_t first = step % stage->slices * run; first < traced->count && later < stage->slices;
         first += stage->slices * run) {
        for (int64_t i = first; i < first + run; i++)
            stage->values[i] = accept_number(tensor->type, traced, traced->numbers[i],
                                             stage->by_intervals ? &stage->values[i] : NULL);
    }
}

static void trace_run(Evaluator *evaluator, const SliceRun *run, void *context)
{
    Tracer *tracer = context;
    const Tensor *tensor = &evaluator->workload->tensors.items[run->tensor];
    const StagePlan *stage = &evaluator->stages[run->tensor];
    Traced *traced = &tracer->stages[run->tensor];
    int64_t step = run->at[tensor->order.axes[0]];
    Number at[MAX_RANK];
    Number *place = traced->numbers;
    for (int d = 0; d < tensor->rank; d++) {
        at[d].whole = run->at[d];
        place +=
            (d == tensor->order.axes[0] ? step % stage->slices : run->at[d]) * traced->strides[d];
    }
    int last = tensor->rank + tensor->reduce_rank - 1;
    bool singly = tensor->reducer && (!stage->rectangular || stage->extents[last] >= run->count);
    Number out[LANES];
    for (int lane = 0; lane < (singly ? run->count : 1); lane++) {
        if (lane > 0)
            at[stage->along].whole++;
        trace_elements(tracer, tensor, at, stage->along, singly ? 1 : run->count, out + lane);
    }
    int64_t stride = stage->along < 0 ? 0 : traced->strides[stage->along];
    for (int lane = 0; lane < run->count; lane++)
        place[lane * stride] = out[lane];
    double drift = traced->drift;
    double peak = traced->peak;
    for (int lane = 0; type_info[tensor->type].is_float && lane < run->count; lane++) {
        double apart = fabs(out[lane].real[STRAYED] - out[lane].real[PRECISE]);
        if (!(apart < INFINITY))
            continue;
        drift = greater(drift, apart);
        peak = greater(peak, fabs(out[lane].real[PRECISE]));
    }
    traced->drift = drift;
    traced->peak = peak;
    if (run->ends_slice)
        publish_slice(tracer, run->tensor, step);
}

bool trace_recurrence(Evaluator *evaluator, const Recurrence *recurrence)
{
    /* A node takes a row for each index or operand, and another to spread one. */
    enum { MOST_ROWS = (2 * MAX_NESTING * (MAX_RANK + 1)) + MAX_REDUCE_AXES };
    Tracer *tracer = NEW(&evaluator->arena, Tracer);
    Number *rows = tracer->top = malloc(sizeof *rows * LANES * MOST_ROWS);
    bool has_room = rows;
    tracer->evaluator = evaluator;
    tracer->random = random_stream(1, "trace");
    for (int i = 0; i < COUNT(tracer->noises); i++)
        tracer->noises[i] = random_below(&tracer->random, 2) ? 1 : -1;
    for (int t = 0; t < evaluator->workload->tensors.count; t++) {
        const Tensor *tensor = &evaluator->workload->tensors.items[t];
        const StagePlan *stage = &evaluator->stages[t];
        Traced *traced = &tracer->stages[t];
        bool own = recurrence_of(evaluator->workload, t) == recurrence;
        traced->count = 1;
        for (int d = tensor->rank - 1; d >= 0; d--) {
            traced->strides[d] = traced->count;
            traced->count *= own && d == tensor->order.axes[0] ? stage->slices : stage->extents[d];
        }
        traced->numbers = own ? calloc((size_t)traced->count + 1, sizeof(Number)) : NULL;
        has_room = has_room && (traced->numbers || !own);
    }
    if (has_room)
        visit_runs(evaluator, recurrence, trace_run, tracer);
    for (int t = 0; t < evaluator->workload->tensors.count; t++)
        free(tracer->stages[t].numbers);
    free(rows);
    return has_room;
}
