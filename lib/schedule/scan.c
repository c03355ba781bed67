/* The step `scan`. A stage that is `gain` x the element before + `term` can take a vector of
 * elements at once, since two such steps make another. The same holds for max or min in place of +,
 * with + in place of x. In blocks, threads share the work: what each block comes to is found first.
 *
 *     S.weights[block, j]   the gains after place j, combined
 *     S.totals[block]       the terms, each with its weight, combined
 *     S.gains[block]        all the gains, combined
 *     S.ends[block]         a scan of those two, from which S starts each block
 */
#include "base/integer.h"
#include "schedule/recur.h"
#include "schedule/rewrites.h"
#include "schedule/step.h"

#include <inttypes.h>

/* NULL stands for what changes nothing: no gain, or no term. */
typedef struct {
    const Value *gain, *term;
    bool fails;
} Linear;

typedef struct {
    Ir *ir;
    Op op;
    const Value *before; /* the load of the element before */
    bool may_restart;    /* as a gain of 0, which would not keep a NaN from later elements */
} Algebra;

static bool reads_before(const Algebra *algebra, const Value *value)
{
    Values loads = {0};
    collect_loads(algebra->ir->arena, value, &loads);
    return HOLDS(loads, algebra->before);
}

static const Value *join(const Algebra *algebra, Op op, const Value *left, const Value *right)
{
    if (!right || (!left && op != OP_SUB))
        return left ? left : right;
    return left ? value_apply(algebra->ir, op, left, right)
                : value_apply(algebra->ir, OP_NEG, right, NULL);
}

static const Value *choose(const Algebra *algebra, const Value *condition, const Value *chosen,
                           const Value *other)
{
    const Value *nothing = reducer_identity(algebra->ir, algebra->op, algebra->before->type);
    return chosen || other ? value_select(algebra->ir, condition, chosen ? chosen : nothing,
                                          other ? other : nothing)
                           : NULL;
}

static Linear find_linear(const Algebra *algebra, const Value *value)
{
    Ir *ir = algebra->ir;
    const Value *const *operands = value->operands;
    Op scales = gain_operation(algebra->op);
    bool is_float = type_is_float(value->type);
    if (value == algebra->before)
        return (Linear){.gain = reducer_identity(ir, scales, value->type)};
    if (!reads_before(algebra, value))
        return (Linear){.term = value};
    bool selects = value->kind == VALUE_SELECT && !reads_before(algebra, operands[0]);
    if (!selects && (value->kind != VALUE_APPLY || value->operand_count != 2))
        return (Linear){.fails = true};
    Linear left = find_linear(algebra, operands[selects]);
    Linear right = find_linear(algebra, operands[selects + 1]);
    bool restarts = selects && !(left.gain && right.gain);
    bool fails = left.fails || right.fails || (restarts && !algebra->may_restart);
    if (selects)
        return (Linear){choose(algebra, operands[0], left.gain, right.gain),
                        choose(algebra, operands[0], left.term, right.term), fails};
    if (value->op == algebra->op || (value->op == OP_SUB && algebra->op == OP_ADD))
        return (Linear){join(algebra, value->op, left.gain, right.gain),
                        join(algebra, value->op, left.term, right.term), fails};
    bool undoes = value->op == (scales == OP_MUL ? OP_DIV : OP_SUB) && is_float && !right.gain;
    if (fails || (left.gain && right.gain) || (value->op != scales && !undoes) ||
        (scales == OP_ADD && !is_float)) /* a sum that wraps does not keep a maximum */
        return (Linear){.fails = true};
    Linear varying = left.gain ? left : right;
    const Value *factor = operands[left.gain ? 1 : 0];
    return (Linear){value_apply(ir, value->op, varying.gain, factor),
                    varying.term ? value_apply(ir, value->op, varying.term, factor) : NULL, false};
}

typedef struct {
    int axis;
    bool down;
    Op op;
    const Value *term, *gain;
} Scan;

static const Value *after_the_first(Ir *ir, const Stage *stage, const Scan *scan,
                                    const Value *value)
{
    const StageAxis *axis = &stage->axes[scan->axis];
    const Index *before = index_var(ir, axis->var);
    if (scan->down)
        before = index_affine(ir, index_subtract(ir, axis->extent, before), 1, -1);
    const Facts *later = facts_assume(ir, NULL, value_test(ir, index_affine(ir, before, 1, -1)));
    return rewrite_value(&(Rewrite){.ir = ir, .facts = later}, value);
}

/* No gain is needed to start afresh at the first element. */
static const Value *simplest_gain(Ir *ir, const Stage *stage, const Scan *scan)
{
    const Value *gain = after_the_first(ir, stage, scan, scan->gain);
    if (gain == reducer_identity(ir, gain_operation(scan->op), gain->type))
        return NULL;
    return gain->uses.variables || touches_memory(gain->uses) ? scan->gain : gain;
}

static Error scan_of_recurrence(const Schedule *schedule, const Stage *stage, Scan *scan)
{
    static const Op ops[] = {OP_ADD, OP_MAX, OP_MIN};
    Ir *ir = schedule->ir;
    Values loads = loads_of_itself(ir, stage);
    bool plain = stage->order.count == 1 && loads.count == 1 && !stage->reducer;
    scan->axis = stage->order.axes[0];
    scan->down = stage->order.down >> scan->axis & 1;
    for (int i = 0; i < stage->rank && plain; i++)
        plain = distance_back(ir, stage, loads.items[0], i) == index_constant(ir, i == scan->axis);
    if (!plain)
        return failure("%s must read nothing of itself but the element before", stage->name);
    for (int i = 0; i < COUNT(ops); i++) {
        Type type = stage->body->type;
        Linear linear = find_linear(&(Algebra){ir, ops[i], loads.items[0], true}, stage->body);
        if (linear.fails)
            continue;
        const Algebra later = {ir, ops[i], after_the_first(ir, stage, scan, loads.items[0]),
                               !type_is_float(type)};
        if (find_linear(&later, after_the_first(ir, stage, scan, stage->body)).fails)
            return failure("%s starts afresh after its first element, and a scan of floats would "
                           "carry a NaN across",
                           stage->name);
        scan->op = ops[i];
        scan->term = linear.term ? linear.term : reducer_identity(ir, scan->op, type);
        scan->gain = linear.gain;
        scan->gain = simplest_gain(ir, stage, scan);
        if (schedule->task->exact && type_is_float(type) && (scan->gain || scan->op == OP_ADD))
            return failure("the task is --exact, and this would regroup its arithmetic");
        if (type_is_float(type) || scan->op == OP_ADD || !scan->gain)
            return success();
    }
    return failure("%s is not associative: it must be a * before + b, or of floats the max or min "
                   "of before + a and b",
                   stage->name);
}

/* `limit` is at least 0 for just the terms that count, which must be those up to the element's own
 * place along an axis, or from there on. */
static bool find_running_axis(Ir *ir, const Stage *stage, const Index *limit, Scan *scan)
{
    const Index *term = index_var(ir, stage->axes[stage->rank].var);
    for (scan->axis = 0; scan->axis < stage->rank; scan->axis++) {
        const Index *gap = index_subtract(ir, index_var(ir, stage->axes[scan->axis].var), term);
        scan->down = index_is_constant(index_add(ir, limit, gap));
        if (!index_is_constant(gap) &&
            (scan->down || index_is_constant(index_subtract(ir, limit, gap))))
            return limit->constant <= 0;
    }
    return false;
}

/* A prefix sum that is spelled `sum over j < i + 1`, or with a condition such as `j <= i`. */
static Error scan_of_reduction(Ir *ir, const Stage *stage, Scan *scan)
{
    const Error refusal = failure(
        "%s neither reads itself, nor reduces the same terms up to each place", stage->name);
    if (stage->axis_count != stage->rank + 1 || finds_index(stage->reducer) ||
        stage_reduces_in_place(stage))
        return refusal;
    const StageAxis *terms = &stage->axes[stage->rank];
    const Value *body = stage->body;
    scan->op = reducer_operation(stage->reducer);
    const Value *identity = reducer_identity(ir, scan->op, body->type);
    const Index *limit =
        index_affine(ir, index_subtract(ir, terms->extent, index_var(ir, terms->var)), 1, -1);
    bool masked = terms->extent->uses.depth == 0 && body->kind == VALUE_SELECT &&
                  (body->operands[1] == identity || body->operands[2] == identity);
    if (masked) {
        bool counts = body->operands[2] == identity;
        const Value *test =
            counts ? body->operands[0] : value_apply(ir, OP_NOT, body->operands[0], NULL);
        limit = test->kind == VALUE_TEST ? test->indices[0] : limit;
        body = body->operands[counts ? 1 : 2];
    }
    if (touches_memory(terms->extent->uses) || !find_running_axis(ir, stage, limit, scan))
        return refusal;
    const StageAxis *axis = &stage->axes[scan->axis];
    const Index *newest = index_affine(ir, index_var(ir, axis->var), 1,
                                       scan->down ? -limit->constant : limit->constant);
    const Index *beyond = index_subtract(ir, terms->extent, axis->extent);
    if (value_uses(body, axis->var) || (scan->down && beyond->range.high > -limit->constant))
        return refusal;
    const Value *exists = value_test(ir, newest);
    if (masked)
        exists = value_apply(ir, OP_BOTH, exists,
                             value_at_most(ir, index_subtract(ir, newest, terms->extent), -1));
    scan->term = value_select(ir, exists, value_substitute(ir, body, terms->var, newest), identity);
    return success();
}

bool is_running_reduction(Ir *ir, const Stage *stage, int *axis)
{
    Scan scan = {0};
    bool runs = is_plain_reduction(stage) && !scan_of_reduction(ir, stage, &scan).failed;
    *axis = scan.axis;
    return runs;
}

typedef struct {
    Schedule *schedule;
    const Stage *stage;
    Scan scan;
    const Var *block, *place;
} Blocking;

/* A stage with the other dimensions of the scan, and then its blocks if it `varies` by block. */
static Error add_helper(const Blocking *blocking, const char *suffix, bool varies, Stage **helper)
{
    Schedule *schedule = blocking->schedule;
    const Stage *stage = blocking->stage;
    TRY(add_stage(schedule, arena_format(schedule->ir->arena, "%s.%s", stage->name, suffix),
                  blocking->scan.term->type, stage_position(schedule, stage), helper));
    (*helper)->in_steps = stage->in_steps;
    if (varies) {
        copy_axes(schedule, *helper, stage, 0, blocking->scan.axis);
        copy_axes(schedule, *helper, stage, blocking->scan.axis + 1, stage->rank);
        add_fixed_axis(schedule, *helper, blocking->block, false);
    }
    return success();
}

/* `value` at a place in the block, `ahead` places on; `otherwise` beyond a size or the block. */
static const Value *in_block(const Blocking *blocking, const Value *value, int64_t ahead, Op op)
{
    Ir *ir = blocking->schedule->ir;
    const StageAxis *axis = &blocking->stage->axes[blocking->scan.axis];
    int64_t size = blocking->place->extent;
    bool down = blocking->scan.down;
    const Index *place = index_affine(ir, index_var(ir, blocking->place), 1, down ? -ahead : ahead);
    const Index *index =
        index_add_scaled(ir, place, index_var(ir, blocking->block), down ? -size : size);
    index = index_affine(ir, index, 1, down ? axis->var->extent - size : 0);
    const Value *inside =
        value_apply(ir, OP_BOTH, down ? value_test(ir, place) : value_at_most(ir, place, size - 1),
                    value_at_most(ir, index_subtract(ir, index, axis->extent), -1));
    return value_select(ir, inside, value_substitute(ir, value, axis->var, index),
                        reducer_identity(ir, op, value->type));
}

static Error make_scan(Schedule *schedule, Stage *stage, Scan scan, const Value *start,
                       int64_t block)
{
    Ir *ir = schedule->ir;
    const char *loop = stage->axes[scan.axis].loop->name;
    stage->order = (Order){1, {scan.axis}, (unsigned)scan.down << scan.axis};
    stage->body = value_scan(ir, scan.op, scan.term,
                             start ? start : reducer_identity(ir, scan.op, scan.term->type),
                             scan.gain, index_var(ir, stage->axes[scan.axis].var));
    if (block)
        TRY(step_apply_inner(schedule, "split %s %s %" PRId64 " -> %s.block %s", stage->name, loop,
                             block, loop, loop));
    return step_apply_inner(schedule, "vectorize %s %s", stage->name, loop);
}

static Error add_reduction(const Blocking *blocking, const char *suffix, bool varies, Op op,
                           const Value *term, const Value **element)
{
    static const Reducer reducers[OP_COUNT] = {[OP_ADD] = REDUCE_SUM,
                                               [OP_MUL] = REDUCE_PROD,
                                               [OP_MAX] = REDUCE_MAX,
                                               [OP_MIN] = REDUCE_MIN};
    Stage *stage = NULL;
    TRY(add_helper(blocking, suffix, varies, &stage));
    add_fixed_axis(blocking->schedule, stage, blocking->place, true);
    stage->reducer = reducers[op];
    stage->body = term;
    *element = stage_element(blocking->schedule->ir, stage, stage->buffer);
    return success();
}

/* Sets `start` to the value that comes before the block of the stage's element. */
static Error add_blocks(const Blocking *blocking, const Value **start)
{
    Schedule *schedule = blocking->schedule;
    Ir *ir = schedule->ir;
    const Scan *scan = &blocking->scan;
    Op scales = gain_operation(scan->op);
    Scan ends = {blocking->stage->rank - 1, false, scan->op,
                 in_block(blocking, scan->term, 0, scan->op), NULL};
    if (scan->gain) {
        Stage *weights = NULL;
        const Value *gain = in_block(blocking, scan->gain, 0, scales);
        bool varies = value_uses(gain, blocking->block);
        for (int i = 0; i < blocking->stage->rank; i++)
            varies = varies || value_uses(gain, blocking->stage->axes[i].var);
        TRY(add_helper(blocking, "weights", varies, &weights));
        add_fixed_axis(schedule, weights, blocking->place, false);
        TRY(make_scan(schedule, weights,
                      (Scan){weights->rank - 1, !scan->down, scales,
                             in_block(blocking, scan->gain, 1, scales), NULL},
                      NULL, 0));
        TRY(add_reduction(blocking, "gains", varies, scales, gain, &ends.gain));
        ends.term = value_fusing(
            ir, value_apply(ir, scales, stage_element(ir, weights, weights->buffer), ends.term));
    }
    TRY(add_reduction(blocking, "totals", true, scan->op, ends.term, &ends.term));
    Stage *stage = NULL;
    TRY(add_helper(blocking, "ends", true, &stage));
    TRY(make_scan(schedule, stage, ends, NULL, 0));
    const Var *var = blocking->stage->axes[scan->axis].var;
    const Index *position =
        index_affine(ir, index_var(ir, var), scan->down ? -1 : 1, scan->down ? var->extent - 1 : 0);
    const Index *before =
        index_affine(ir, index_divide(ir, position, blocking->place->extent), 1, -1);
    *start = value_select(
        ir, value_test(ir, before),
        value_substitute(ir, stage_element(ir, stage, stage->buffer), blocking->block, before),
        reducer_identity(ir, scan->op, scan->term->type));
    return success();
}

Error step_scan(Step *step)
{
    Schedule *schedule = step->schedule;
    Ir *ir = schedule->ir;
    Stage *stage = step->stage;
    Blocking blocking = {schedule, stage, .block = NULL};
    Scan *scan = &blocking.scan;
    int64_t block = LONGEST_LOOP;
    TRY(check_for_cpu(step));
    if (step->words.count > 0)
        TRY(step_number(step, 0, 1, &block));
    TRY(check_unattached(schedule, stage, false));
    if (stage_scans(stage) || stage->relations.count > 0 || stage->companions.count > 0 ||
        stage->layout.count > 0 || (stage->role == ROLE_OUTPUT && stage->place != PLACE_ROOT))
        return failure("%s has been scheduled already; this step comes first", stage->name);
    TRY(stage->order.count ? scan_of_recurrence(schedule, stage, scan)
                           : scan_of_reduction(ir, stage, scan));
    const Var *var = stage->axes[scan->axis].var;
    TRY(expand_bodies(schedule));
    int64_t lanes = stage_lanes(schedule, stage);
    if (stage->reducer == REDUCE_SUM && type_is_float(scan->term->type) &&
        larger(smaller(block, var->extent), var->extent / block) > LONGEST_RUN * lanes)
        return failure(
            "a sum adds at most %d vectors in a row, so this needs blocks of another size",
            LONGEST_RUN);
    if (stage->reducer)
        replace_reduction(ir, stage, scan->term);
    const Value *start = NULL;
    if (block < var->extent) {
        blocking.block = ir_variable(ir, arena_format(ir->arena, "%s.block", var->name),
                                     ceil_divide(var->extent, block) - 1, 1);
        blocking.place = ir_variable(ir, var->name, block, 1);
        TRY(add_blocks(&blocking, &start));
    }
    return make_scan(schedule, stage, *scan, start, start ? block : 0);
}
