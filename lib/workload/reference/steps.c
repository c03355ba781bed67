/* Recurrences, a slice of each stage at every step. Intervals are sure, but slow, and in a filter
 * that rings or a network that feeds back they widen at every step until they tell nothing. So
 * where no near-tie is in play, a trace (trace.c) narrows them, or takes their place. */
#include "base/integer.h"
#include "workload/reference/evaluator.h"

#include <stdlib.h>

/* Nanoseconds: the most that intervals may take if a trace will do, and to start on a run. */
static const double MOST_FOR_INTERVALS = 2e8, RUN_COST = 25;
/* Of a trace, against intervals. */
static const double TRACE_COST = 0.07;

static int64_t step_stride(const Tensor *tensor, const StagePlan *stage)
{
    int64_t stride = 1;
    for (int d = tensor->order.axes[0] + 1; d < tensor->rank; d++)
        stride *= stage->extents[d];
    return stride;
}

int64_t kept_elements(const Tensor *tensor, const StagePlan *stage)
{
    return stage->elements / larger(stage->extents[tensor->order.axes[0]], 1) * stage->slices;
}

int64_t folded_offset(const Tensor *tensor, const StagePlan *stage, int64_t offset)
{
    int64_t steps = stage->extents[tensor->order.axes[0]];
    if (stage->slices == steps)
        return offset;
    int64_t stride = step_stride(tensor, stage);
    int64_t line = offset / stride;
    return (((line / steps * stage->slices) + (line % steps % stage->slices)) * stride) +
           (offset % stride);
}

double plan_recurrence(Evaluator *evaluator, const Recurrence *recurrence)
{
    double cost = 0;
    bool traceable = true;
    bool has_floats = false;
    for (int i = 0; i < recurrence->stages.count; i++) {
        const Tensor *tensor = &evaluator->workload->tensors.items[recurrence->stages.items[i]];
        StagePlan *stage = &evaluator->stages[recurrence->stages.items[i]];
        int64_t steps = stage->extents[tensor->order.axes[0]];
        stage->recurs = true;
        stage->slices = tensor->slices ? smaller(tensor->slices, steps) : steps;
        stage->along = -1;
        for (int d = 0; d < tensor->rank; d++)
            stage->along = order_has(&tensor->order, d) || stage->extents[d] < 2 ? stage->along : d;
        double terms = 1;
        for (int r = tensor->rank; r < tensor->rank + tensor->reduce_rank; r++)
            terms *= (double)stage->extents[r];
        double lanes = stage->along < 0 ? 1 : (double)smaller(stage->extents[stage->along], LANES);
        cost += (double)stage->elements * (expression_cost(tensor->body) + 4) *
                (terms + (RUN_COST / lanes));
        traceable = traceable && is_traceable(tensor, stage);
        has_floats = has_floats || type_info[tensor->type].is_float;
    }
    bool by_intervals = !traceable || cost <= MOST_FOR_INTERVALS;
    bool by_trace = traceable && (has_floats || !by_intervals);
    for (int i = 0; i < recurrence->stages.count; i++) {
        evaluator->stages[recurrence->stages.items[i]].by_intervals = by_intervals;
        evaluator->stages[recurrence->stages.items[i]].by_trace = by_trace;
    }
    return cost * (by_intervals + (by_trace * TRACE_COST));
}

/* Moves on within the slice: along the lanes' axis, the other free ones, and then the ordered ones.
 */
static bool next_run(const Tensor *tensor, const StagePlan *stage, int64_t *at)
{
    for (int d = tensor->rank - 1; d >= 0; d--) {
        if (order_has(&tensor->order, d))
            continue;
        at[d] += d == stage->along ? LANES : 1;
        if (at[d] < stage->extents[d])
            return true;
        at[d] = 0;
    }
    for (int i = tensor->order.count - 1; i > 0; i--) {
        int d = tensor->order.axes[i];
        bool down = tensor->order.down >> d & 1;
        at[d] += down ? -1 : 1;
        if (at[d] >= 0 && at[d] < stage->extents[d])
            return true;
        at[d] = down ? stage->extents[d] - 1 : 0;
    }
    return false;
}

static void visit_slice(Evaluator *evaluator, int index, int64_t step, RunVisitor *visit,
                        void *context)
{
    const Tensor *tensor = &evaluator->workload->tensors.items[index];
    const StagePlan *stage = &evaluator->stages[index];
    SliceRun next = {.tensor = index, .count = 1};
    for (int d = 0; d < tensor->rank; d++)
        next.at[d] = tensor->order.down >> d & 1 ? stage->extents[d] - 1 : 0;
    next.at[tensor->order.axes[0]] = step;
    for (bool more = stage->elements > 0 && step < stage->extents[tensor->order.axes[0]]; more;) {
        SliceRun run = next;
        if (stage->along >= 0)
            run.count = (int)smaller(LANES, stage->extents[stage->along] - run.at[stage->along]);
        more = next_run(tensor, stage, next.at);
        run.ends_slice = !more;
        visit(evaluator, &run, context);
    }
}

void visit_runs(Evaluator *evaluator, const Recurrence *recurrence, RunVisitor *visit,
                void *context)
{
    int64_t steps = 0;
    bool down = false;
    for (int i = 0; i < recurrence->stages.count; i++) {
        const Order *order = &evaluator->workload->tensors.items[recurrence->stages.items[i]].order;
        steps =
            larger(steps, evaluator->stages[recurrence->stages.items[i]].extents[order->axes[0]]);
        down = order->down >> order->axes[0] & 1;
    }
    for (int64_t step = 0; step < steps && !evaluator->fault.failed; step++) {
        for (int i = 0; i < recurrence->stages.count; i++)
            visit_slice(evaluator, recurrence->stages.items[i], down ? steps - 1 - step : step,
                        visit, context);
    }
}

/* Whether a read of the tensor is an operand of a sum or product, which a scan may regroup. */
static bool regroups(const Expr *expr, int tensor, bool within)
{
    if (expr->kind == EXPR_READ)
        return within && expr->index == tensor;
    within |= expr->kind == EXPR_APPLY && expr->op <= OP_DIV && type_info[expr->type].is_float;
    bool found = false;
    for (int i = 0; i < expr->count && !found; i++)
        found = regroups(expr->operands[i], tensor, within);
    return found;
}

/* In another grouping each step rounds otherwise, and what overflows may meet a zero. */
static Interval allow_for_regrouping(Type type, Interval value)
{
    if (!real_is_finite(value.real))
        return interval_any(type);
    double reach = 2 * precision_of(type).epsilon * real_magnitude(value.real);
    return (Interval){.real = {value.real.low - reach, value.real.high + reach}};
}

static void evaluate_run(Evaluator *evaluator, const SliceRun *run, void *unused)
{
    (void)unused;
    const Tensor *tensor = &evaluator->workload->tensors.items[run->tensor];
    const StagePlan *stage = &evaluator->stages[run->tensor];
    int64_t first = 0;
    int64_t stride = 0;
    for (int d = 0; d < tensor->rank; d++) {
        first = (first * stage->extents[d]) + run->at[d];
        stride = (stride * stage->extents[d]) + (d == stage->along);
    }
    int64_t offsets[LANES];
    Interval values[LANES];
    for (int lane = 0; lane < run->count; lane++)
        offsets[lane] = first + (lane * stride);
    evaluate_elements(evaluator, run->tensor, offsets, run->count, values);
    bool loosens = type_info[tensor->type].is_float && !tensor->reducer &&
                   regroups(tensor->body, run->tensor, false);
    for (int lane = 0; lane < run->count; lane++)
        stage->values[folded_offset(tensor, stage, offsets[lane])] =
            loosens ? allow_for_regrouping(tensor->type, values[lane]) : values[lane];
}

bool evaluate_recurrence(Evaluator *evaluator, const Recurrence *recurrence)
{
    StagePlan *stage = NULL;
    for (int i = 0; i < recurrence->stages.count; i++) {
        const Tensor *tensor = &evaluator->workload->tensors.items[recurrence->stages.items[i]];
        stage = &evaluator->stages[recurrence->stages.items[i]];
        stage->values = calloc((size_t)kept_elements(tensor, stage) + 1, sizeof *stage->values);
        if (!stage->values)
            return false;
    }
    if (stage && stage->by_intervals)
        visit_runs(evaluator, recurrence, evaluate_run, NULL);
    return !stage || !stage->by_trace || trace_recurrence(evaluator, recurrence);
}
