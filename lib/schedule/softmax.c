/* Online softmax. The sums that follow a row's peak are taken a block of the row at a time, each
 * against its own block's peak, and then merged. For a peak P, with j = block x B + k:
 *
 *     P.peaks[row, block]      = max over k: s[row, j]
 *     P.weights[row, block, k] = exp((s[row, j] - P.peaks[row, block]) x rate)
 *     P.totals[row, block]     = sum over k: P.weights[row, block, k]
 *     P.mixed[row, block, d]   = sum over k: P.weights[row, block, k] x v[j, d]
 *     P.merged[row, d]         = sum over block: P.mixed[row, block, d], rescaled as the peak rises
 *
 * P.merged has one more column, for the totals, so that a single loop over blocks serves both. */
#include "base/integer.h"
#include "base/text.h"
#include "schedule/bounds.h"
#include "schedule/rewrites.h"
#include "schedule/step.h"

#include <math.h>

/* The dimension of `sum` that each index of `load` is. False if they are not all different ones. */
static bool find_rows(Ir *ir, const Stage *sum, const Value *load, int *rows)
{
    uint32_t taken = 0;
    for (int i = 0; i < load->index_count; i++) {
        const StageAxis *own = &load->buffer->stage->axes[i];
        int axis = 0;
        while (axis < sum->rank && ((taken >> axis & 1) || sum->axes[axis].extent != own->extent ||
                                    load->indices[i] != index_var(ir, sum->axes[axis].var)))
            axis++;
        if (axis == sum->rank)
            return false;
        taken |= 1U << axis;
        rows[i] = axis;
    }
    return true;
}

/* The rate, if `weight` is exp((s - peak) x rate) over the peak's own terms. Else NULL. */
static const Value *match_weight(Ir *ir, const Stage *peak, const Stage *sum, const Value *weight,
                                 int *rows)
{
    const Value *rate = value_real(ir, weight->type, 1);
    const Value *gap = value_applies(weight, OP_EXP) ? weight->operands[0] : weight;
    if (value_applies(gap, OP_MUL) || value_applies(gap, OP_DIV)) {
        int side = gap->op == OP_DIV || is_positive_constant(gap->operands[1]);
        if (!is_positive_constant(gap->operands[side]))
            return NULL;
        rate = value_apply(ir, gap->op, rate, gap->operands[side]);
        gap = gap->operands[!side];
    }
    if (!value_applies(weight, OP_EXP) || !value_applies(gap, OP_SUB))
        return NULL;
    const Value *load = gap->operands[1];
    if (load->kind != VALUE_LOAD || load->buffer != peak->buffer || !find_rows(ir, sum, load, rows))
        return NULL;
    const Index *at[MAX_AXES] = {0};
    for (int i = 0; i < peak->rank; i++)
        at[i] = load->indices[i];
    at[peak->rank] = index_var(ir, sum->axes[sum->rank].var);
    const Value *extent = value_index(ir, peak->axes[peak->rank].extent);
    const Value *score = stage_body_at(ir, peak, peak->body, at, peak->axis_count);
    bool same = stage_body_at(ir, peak, extent, at, peak->rank)->indices[0] ==
                    sum->axes[sum->rank].extent &&
                see_through_stages(ir, score) == gap->operands[0];
    return same ? rate : NULL;
}

/* The total's stage comes first, and will read what is merged from `value`. */
static bool is_known_before(const Schedule *schedule, const Value *value, const Stage *stage)
{
    Values loads = {0};
    collect_loads(schedule->ir->arena, value, &loads);
    for (int i = 0; i < loads.count; i++) {
        if (stage_position(schedule, loads.items[i]->buffer->stage) >=
            stage_position(schedule, stage))
            return false;
    }
    return true;
}

static bool match_mixed(const Schedule *schedule, const Stage *peak, Stage *sum, Softmax *softmax)
{
    Ir *ir = schedule->ir;
    for (int side = 0; side < 2 && value_applies(sum->body, OP_MUL); side++) {
        const Value *weight = see_through_stages(ir, sum->body->operands[side]);
        softmax->factor = sum->body->operands[!side];
        softmax->divisor = value_applies(weight, OP_DIV) ? weight->operands[1] : NULL;
        const Value *divisor = softmax->divisor;
        if (divisor && (divisor->kind != VALUE_LOAD || divisor->buffer != softmax->total->buffer ||
                        value_uses(divisor, sum->axes[sum->rank].var)))
            continue;
        weight = divisor ? weight->operands[0] : weight;
        if (match_weight(ir, peak, sum, weight, softmax->mixed_rows) != softmax->rate ||
            !is_known_before(schedule, softmax->factor, softmax->total))
            continue;
        softmax->column = peak->rank * (peak->rank + 1) / 2; /* the one that no row is */
        for (int i = 0; i < peak->rank; i++)
            softmax->column -= softmax->mixed_rows[i];
        return index_is_constant(sum->axes[softmax->column].extent);
    }
    return false;
}

Error find_softmax(const Schedule *schedule, const Stage *peak, Softmax *softmax)
{
    Ir *ir = schedule->ir;
    Type type = peak->buffer->type;
    if (schedule->task->exact)
        return failure("the task is --exact, and this rounds otherwise");
    if (peak->reducer != REDUCE_MAX || peak->order.count || peak->axis_count != peak->rank + 1 ||
        peak->axis_count + 2 > MAX_AXES || (type != TYPE_F32 && type != TYPE_F64) ||
        axis_is_data_dependent(peak, peak->rank))
        return failure("%s is not a maximum of floats over one axis", peak->name);
    *softmax = (Softmax){0};
    for (int i = stage_position(schedule, peak) + 1; i < schedule->stages.count; i++) {
        Stage *sum = schedule->stages.items[i];
        if (sum->reducer != REDUCE_SUM || sum->axis_count != sum->rank + 1 ||
            check_plain_reduction(schedule, sum).failed)
            continue;
        if (!softmax->total && sum->rank == peak->rank) {
            softmax->rate =
                match_weight(ir, peak, sum, see_through_stages(ir, sum->body), softmax->total_rows);
            softmax->total = softmax->rate ? sum : NULL;
        } else if (softmax->total && sum->rank == peak->rank + 1 &&
                   match_mixed(schedule, peak, sum, softmax)) {
            softmax->mixed = sum;
            return success();
        }
    }
    return failure("%s is not followed by a sum of exp(s - %s) and then one of that times a value",
                   peak->name, peak->name);
}

typedef struct {
    Schedule *schedule;
    const Stage *peak;
    Softmax found;
    const Var *block, *step;
    const Index *position; /* along the row */
    const Value *counts; /* whether that is within the row, and not masked by a condition on axes */
} Merging;

/* A stage with the peak's dimensions, and then these axes, of which the last may be a reduction's.
 */
static Error add_part(const Merging *self, const char *suffix, Reducer reducer,
                      const Var *const *axes, Stage **part)
{
    Schedule *schedule = self->schedule;
    const char *name = arena_format(schedule->ir->arena, "%s.%s", self->peak->name, suffix);
    TRY(add_stage(schedule, name, self->peak->buffer->type,
                  stage_position(schedule, self->found.total), part));
    copy_axes(schedule, *part, self->peak, 0, self->peak->rank);
    for (; *axes; axes++)
        add_fixed_axis(schedule, *part, *axes, reducer && !axes[1]);
    (*part)->reducer = reducer;
    return success();
}

static const Value *element_of(Ir *ir, const Stage *part)
{
    return stage_element(ir, part, part->buffer);
}

static const Value *where_counted(const Merging *self, Op op, const Value *value)
{
    Ir *ir = self->schedule->ir;
    return value_select(ir, self->counts, value, reducer_identity(ir, op, value->type));
}

/* Blocks in which nothing counts are skipped. */
static const Value *block_counts(const Merging *self)
{
    Ir *ir = self->schedule->ir;
    Values tests = {0};
    collect_conjuncts(ir->arena, self->counts, &tests);
    const Value *counts = value_bool(ir, true);
    for (int i = 0; i < tests.count; i++) {
        int64_t stride = 0;
        if (tests.items[i]->kind == VALUE_TEST &&
            range_is_overflow_safe(tests.items[i]->indices[0]->range) &&
            index_stride(tests.items[i]->indices[0], self->step, &stride))
            counts = value_apply(ir, OP_BOTH, counts,
                                 value_at_step(ir, tests.items[i], self->step,
                                               stride > 0 ? self->step->extent - 1 : 0));
    }
    return counts;
}

static Error add_parts(const Merging *self, Stage **merged)
{
    Ir *ir = self->schedule->ir;
    const Stage *peak = self->peak;
    const Stage *sum = self->found.mixed;
    Type type = peak->buffer->type;
    const Var *own = sum->axes[self->found.column].var;
    const Var *column = ir_variable(ir, "softmax.column", own->extent, 1);
    const Var *wider = ir_variable(ir, column->name, own->extent + 1, 1);
    Stage *peaks = NULL;
    Stage *weights = NULL;
    Stage *totals = NULL;
    Stage *mixed = NULL;
    TRY(add_part(self, "peaks", REDUCE_MAX, (const Var *[]){self->block, self->step, NULL},
                 &peaks));
    TRY(add_part(self, "weights", REDUCE_NONE, (const Var *[]){self->block, self->step, NULL},
                 &weights));
    TRY(add_part(self, "totals", REDUCE_SUM, (const Var *[]){self->block, self->step, NULL},
                 &totals));
    TRY(add_part(self, "mixed", REDUCE_SUM, (const Var *[]){self->block, column, self->step, NULL},
                 &mixed));
    TRY(add_part(self, "merged", REDUCE_SUM, (const Var *[]){wider, self->block, NULL}, merged));

    const Value *score =
        value_substitute(ir, peak->body, peak->axes[peak->rank].var, self->position);
    /* A block that is all -inf gets weights of 0, where taking its own peak would give NaN. */
    const Value *shift = value_apply(ir, OP_MAX, element_of(ir, peaks), lowest_finite(ir, type));
    const Value *gap = value_apply(ir, OP_SUB, score, shift);
    const Value *weight =
        value_apply(ir, OP_EXP, value_apply(ir, OP_MUL, gap, self->found.rate), NULL);
    const Index *at[MAX_AXES] = {0};
    for (int i = 0; i < peak->rank; i++)
        at[self->found.mixed_rows[i]] = index_var(ir, peak->axes[i].var);
    at[self->found.column] = index_var(ir, column);
    at[sum->rank] = self->position;
    const Value *factor = stage_body_at(ir, sum, self->found.factor, at, sum->axis_count);
    peaks->body = where_counted(self, OP_MAX, score);
    weights->body = where_counted(self, OP_ADD, weight);
    totals->body = where_counted(self, OP_ADD, element_of(ir, weights));
    mixed->body = where_counted(
        self, OP_ADD, value_fusing(ir, value_apply(ir, OP_MUL, element_of(ir, weights), factor)));
    const Value *part =
        value_select(ir, value_at_most(ir, index_var(ir, wider), column->extent - 1),
                     value_substitute(ir, element_of(ir, mixed), column, index_var(ir, wider)),
                     element_of(ir, totals));
    (*merged)->rate = self->found.rate;
    (*merged)->body = value_select(
        ir, block_counts(self), value_apply(ir, OP_MUL, part, value_apply(ir, OP_EXP, shift, NULL)),
        value_real(ir, type, 0));
    return success();
}

/* Makes `sum` read a column of what was merged. A total of 0 comes of a row that is all -inf. */
static void read_merged(Ir *ir, Stage *sum, const int *rows, const Stage *merged,
                        const Index *column, const Value *divisor)
{
    int last = merged->rank - 1;
    Type type = merged->buffer->type;
    const Index *at[MAX_AXES] = {0};
    for (int i = 0; i < last; i++)
        at[i] = index_var(ir, sum->axes[rows[i]].var);
    at[last] = index_affine(ir, merged->axes[last].extent, 1, -1);
    const Value *zero = value_real(ir, type, 0);
    const Value *masked =
        value_apply(ir, OP_EQ, value_load(ir, merged->buffer, at, merged->rank), zero);
    at[last] = column ? column : at[last];
    const Value *value = value_load(ir, merged->buffer, at, merged->rank);
    value = divisor ? value_apply(ir, OP_DIV, value, divisor) : value;
    value = value_select(ir, masked, value_real(ir, type, NAN), value);
    const Value *filled = value_test(ir, index_affine(ir, sum->axes[sum->rank].extent, 1, -1));
    replace_reduction(ir, sum, value_select(ir, filled, value, zero));
}

Error step_online_softmax(Step *step)
{
    Ir *ir = step->schedule->ir;
    Merging self = {.schedule = step->schedule, .peak = step->stage};
    int64_t length = 0;
    TRY(check_for_cpu(step));
    TRY(step_number(step, 0, 1, &length));
    TRY(find_softmax(step->schedule, self.peak, &self.found));
    const StageAxis *row = &self.peak->axes[self.peak->rank];
    length = larger(smaller(length, row->var->extent), 1);
    if (ceil_divide(row->var->extent, length) > MOST_SOFTMAX_BLOCKS)
        return failure("a row has at most %d blocks", MOST_SOFTMAX_BLOCKS);
    self.block = ir_variable(ir, "softmax.block", ceil_divide(row->var->extent, length), 1);
    self.step = ir_variable(ir, "softmax.step", length, 1);
    self.position =
        index_add_scaled(ir, index_var(ir, self.step), index_var(ir, self.block), length);
    self.counts =
        value_test(ir, index_affine(ir, index_subtract(ir, row->extent, self.position), 1, -1));
    const Value *score = see_through_stages(ir, self.peak->body);
    if (score->kind == VALUE_SELECT && !touches_memory(score->operands[0]->uses) &&
        is_identity(ir, OP_MAX, score->operands[2]))
        self.counts =
            value_apply(ir, OP_BOTH, self.counts,
                        value_substitute(ir, score->operands[0], row->var, self.position));
    Stage *merged = NULL;
    TRY(add_parts(&self, &merged));
    Stage *mixed = self.found.mixed;
    read_merged(ir, self.found.total, self.found.total_rows, merged, NULL, NULL);
    read_merged(ir, mixed, self.found.mixed_rows, merged,
                index_var(ir, mixed->axes[self.found.column].var), self.found.divisor);
    return success();
}
