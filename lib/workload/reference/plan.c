/* Decides, from estimates alone so that it always decides alike, whether every element of the
 * outputs is computed or a sample, and which stages are worth computing whole. */
#include "base/integer.h"
#include "workload/reference/evaluator.h"

#define ELEMENT_BUDGET 0x1p25 /* kept at once */
#define LARGE_STAGE 0x1p22

/* The nanoseconds that all elements may take, and failing that a sample. */
static const struct {
    double whole, sample;
    int64_t most_samples;
} budgets[] = {
    [EFFORT_FULL] = {7e9, 2.5e9, 1 << 20},
    [EFFORT_SECOND_PASS] = {1.2e9, 5e8, 1 << 19},
    [EFFORT_SEARCH] = {6e8, 3e8, 1 << 17}, /* each candidate pays to compare them */
};

#define ACCEPT_COST 60 /* nanoseconds to turn an element's value into its bounds */

enum { MOST_SAMPLES = 1 << 20, FEWEST_SAMPLES = 128 };
enum { GUESSED_EXTENT = 64 }; /* of a reduction whose extent comes from data */

double expression_cost(const Expr *expr)
{
    double cost = expr->kind == EXPR_READ ? 4 : 0;
    if (expr->kind == EXPR_APPLY && type_info[expr->type].is_float)
        cost = expr->op >= OP_EXP || expr->op == OP_POW || expr->op == OP_ATAN2 ? 40 : 12;
    else if (expr->kind >= EXPR_CAST)
        cost = 2;
    for (int i = 0; i < expr->count; i++)
        cost += expression_cost(expr->operands[i]);
    return cost;
}

/* `min` and `max` may give either of two zeros, and a product that underflows may be fused. */
bool signs_zeros(const Evaluator *evaluator, const Expr *expr)
{
    if (expr->kind == EXPR_READ)
        return evaluator->stages[expr->index].signs_zeros;
    bool applies = expr->kind == EXPR_APPLY;
    if (!type_info[expr->type].is_float || expr->kind == EXPR_BITS ||
        (applies && (expr->op == OP_ABS || op_compares(expr->op))))
        return true;
    bool certain = !applies || expr->op == OP_ADD || expr->op == OP_SUB || expr->op == OP_NEG;
    for (int i = expr->kind == EXPR_SELECT; i < expr->count; i++)
        certain = certain && signs_zeros(evaluator, expr->operands[i]);
    return certain;
}

TensorSet sources_of(const Evaluator *evaluator, const Expr *expr)
{
    TensorSet sources = expr->kind == EXPR_READ ? evaluator->stages[expr->index].sources : 0;
    for (int i = 0; i < expr->count; i++)
        sources |= sources_of(evaluator, expr->operands[i]);
    return sources;
}

/* Sets the stage's `jumps` and `forks`, if the expression gives cause. */
static void find_ties(const Evaluator *evaluator, const Expr *expr, StagePlan *stage)
{
    if (expr->kind == EXPR_READ) {
        stage->jumps |= evaluator->stages[expr->index].jumps;
        stage->forks |= evaluator->stages[expr->index].forks;
    }
    stage->forks |= expr->kind == EXPR_APPLY && (expr->op == OP_MIN || expr->op == OP_MAX);
    stage->jumps |= expr->kind == EXPR_BITS;
    for (int i = 1; i < expr->count && tree_is_truth(expr); i++)
        stage->jumps |= type_info[expr->operands[i]->type].is_float;
    if (expr->count > 0 && type_info[expr->operands[0]->type].is_float) {
        bool narrows = !type_info[expr->type].is_float || type_info[expr->type].bytes == 2;
        bool steps = expr->op >= OP_FLOOR || tree_is_truth(expr);
        stage->jumps |= expr->kind == EXPR_APPLY ? steps : expr->kind == EXPR_SELECT || narrows;
    }
    for (int i = 0; i < expr->count; i++)
        find_ties(evaluator, expr->operands[i], stage);
}

/* Counts the reads of each tensor in `sites`. */
static void count_reads(const Expr *expr, int *sites)
{
    if (expr->kind == EXPR_READ)
        sites[expr->index]++;
    for (int i = 0; i < expr->count; i++)
        count_reads(expr->operands[i], sites);
}

static void describe_shape(Evaluator *evaluator, const Tensor *tensor, StagePlan *stage, int *sites)
{
    stage->elements = tensor_elements(evaluator->workload, tensor, evaluator->sizes);
    stage->rectangular = true;
    for (int axis = 0; axis < tensor->rank + tensor->reduce_rank; axis++) {
        const Expr *extent = tensor->axes[axis].extent;
        bool data_dependent = tree_uses(extent) & USES_DATA;
        count_reads(extent, sites);
        if (data_dependent || axes_used(extent)) {
            int64_t bound = tensor->axes[axis].bound;
            stage->extents[axis] =
                data_dependent ? smaller(bound, GUESSED_EXTENT) : bound - (bound / 2);
            stage->rectangular = false;
            continue;
        }
        Row *row = evaluate_row(evaluator, &(Points){.tensor = tensor, .count = 1}, extent, NULL);
        stage->extents[axis] = larger(row->lanes[0].whole.low, 0);
        stage->rectangular &= row->exact;
        row_release(evaluator, row);
    }
    if (!tensor->body)
        return;
    count_reads(tensor->body, sites);
    stage->contraction = find_contraction(tensor, stage);
    stage->tally = find_tally(tensor, stage);
}

static void describe_values(const Evaluator *evaluator, const Tensor *tensor, StagePlan *stage)
{
    stage->signs_zeros = !tensor->body;
    stage->sources = tensor->body ? sources_of(evaluator, tensor->body)
                                  : (TensorSet)1 << (stage - evaluator->stages);
    if (!tensor->body)
        return;
    stage->signs_zeros = !tensor->reducer && signs_zeros(evaluator, tensor->body);
    find_ties(evaluator, tensor->body, stage);
    stage->jumps |= tensor->type != tensor->body->type;
    stage->forks |= stage->jumps || tensor->reducer >= REDUCE_MAX;
    stage->forks &= !tensor->order.count; /* an element cannot be computed afresh */
}

/* The product of the extents of `axes`. */
static double points_along(const Tensor *tensor, const StagePlan *stage, unsigned axes)
{
    double points = 1;
    for (int axis = 0; axis < tensor->rank + tensor->reduce_rank; axis++)
        points *= axes >> axis & 1 ? (double)stage->extents[axis] : 1;
    return points;
}

/* The elements of a tensor that are wanted. They come in whole lines along the axes that no reader
 * leaves `partial`, and a read that ignores such an axis serves a line with one element. */
typedef struct {
    double elements;
    unsigned partial;
} Demand;

static void add_demand(const Tensor *tensor, const StagePlan *stage, const Expr *expr, Demand own,
                       Demand *demands)
{
    if (expr->kind == EXPR_READ) {
        unsigned dimensions = (1U << tensor->rank) - 1;
        unsigned used = axes_used(expr);
        double lines =
            own.elements / points_along(tensor, stage, dimensions & ~own.partial & ~used);
        demands[expr->index].elements += lines * points_along(tensor, stage, used & ~dimensions);
        for (int d = 0; d < expr->count; d++) {
            const Expr *index = expr->operands[d];
            if (index->kind != EXPR_AXIS || ((own.partial & dimensions) >> index->index & 1))
                demands[expr->index].partial |= 1U << d;
        }
    }
    for (int i = 0; i < expr->count; i++)
        add_demand(tensor, stage, expr->operands[i], own, demands);
}

/* Where in a tensor the patch at the centre of each output leads. Reads that overlap, as a
 * stencil's do, cannot want more than this for each patch. */
typedef struct {
    bool reached;
    Span box[MAX_RANK];
} Reach;

static void widen_reach(Reach *reach, const Span *box, int rank)
{
    for (int d = 0; d < rank; d++)
        reach->box[d] = reach->reached ? (Span){smaller(box[d].low, reach->box[d].low),
                                                larger(box[d].high, reach->box[d].high)}
                                       : box[d];
    reach->reached = true;
}

/* What an index spans while the axes span theirs, moved inside the extent: what a condition keeps
 * from this patch, another will read. */
static Span index_reach(Evaluator *evaluator, const Points *points, const Expr *index,
                        int64_t extent)
{
    Span span = {0, extent - 1};
    if (tree_uses(index) & USES_DATA)
        return span;
    Row *row = evaluate_row(evaluator, points, index, NULL);
    Span read = row->lanes[0].whole;
    row_release(evaluator, row);
    if ((uint64_t)read.high - (uint64_t)read.low >= (uint64_t)extent)
        return span;
    int64_t length = read.high - read.low;
    span.low = smaller(larger(read.low, 0), span.high - length);
    span.high = span.low + length;
    return span;
}

static void add_reach(Evaluator *evaluator, const Points *points, const Expr *expr, Reach *reaches)
{
    if (expr->kind == EXPR_READ && evaluator->workload->tensors.items[expr->index].body) {
        Span box[MAX_RANK];
        for (int d = 0; d < expr->count; d++)
            box[d] = index_reach(evaluator, points, expr->operands[d],
                                 evaluator->stages[expr->index].extents[d]);
        widen_reach(&reaches[expr->index], box, expr->count);
    }
    for (int i = 0; i < expr->count; i++)
        add_reach(evaluator, points, expr->operands[i], reaches);
}

/* Adds what a stage reads for its own reach, or if it is kept for all its elements. */
static void pass_on_reach(Evaluator *evaluator, int index, Reach *reaches)
{
    const Tensor *tensor = &evaluator->workload->tensors.items[index];
    const StagePlan *stage = &evaluator->stages[index];
    int axes = tensor->rank + tensor->reduce_rank;
    Points points = {.tensor = tensor, .count = 1};
    for (int axis = 0; axis < axes; axis++) {
        int64_t extent = stage->rectangular ? stage->extents[axis] : tensor->axes[axis].bound;
        Row *row = points.axes[axis] = row_of_whole(evaluator, 0);
        row->lanes[0].whole = axis < tensor->rank && !stage->kept
                                  ? reaches[index].box[axis]
                                  : (Span){0, larger(extent, 1) - 1};
        row_finish(row, TYPE_I64, 1);
    }
    add_reach(evaluator, &points, tensor->body, reaches);
    for (int axis = 0; axis < axes; axis++)
        add_reach(evaluator, &points, tensor->axes[axis].extent, reaches);
    for (int axis = 0; axis < axes; axis++)
        row_release(evaluator, points.axes[axis]);
}

static double reach_volume(const Tensor *tensor, const Reach *reach)
{
    double volume = reach->reached;
    for (int d = 0; d < tensor->rank; d++)
        volume *= (double)(reach->box[d].high - reach->box[d].low + 1);
    return volume;
}

static void start_sample(const Tensor *tensor, StagePlan *stage, int64_t samples, Reach *reach)
{
    stage->sample = shape_sample(tensor, stage, samples);
    Span centre[MAX_RANK];
    for (int d = 0; d < tensor->rank; d++) {
        int64_t start = (stage->extents[d] - stage->sample.sides[d]) / 2;
        centre[d] = (Span){start, start + stage->sample.sides[d] - 1};
    }
    widen_reach(reach, centre, tensor->rank);
}

static double whole_cost(const StagePlan *stage, double each)
{
    double plain = (double)stage->elements * each;
    if (stage->tally.key) /* the key is evaluated twice */
        return (2 * plain / (double)stage->extents[stage->tally.axis]) +
               ((double)stage->elements * ACCEPT_COST);
    return stage->contraction.varying ? stage->contraction.cost : plain;
}

/* Plans for at most `samples` elements of each output. Returns the cost, or infinity if the outputs
 * to compare do not fit. */
static double plan_for(Evaluator *evaluator, const int *sites, int64_t samples)
{
    Demand demands[MAX_TENSORS] = {0};
    Reach reaches[MAX_TENSORS] = {0};
    double patches = 0;
    double cost = 0;
    double room = ELEMENT_BUDGET;
    for (int t = evaluator->workload->tensors.count - 1; t >= 0; t--) {
        const Tensor *tensor = &evaluator->workload->tensors.items[t];
        StagePlan *stage = &evaluator->stages[t];
        if (!tensor->body)
            continue;
        if (tensor->role == ROLE_OUTPUT)
            start_sample(tensor, stage, samples, &reaches[t]);
        patches += (double)stage->sample.patches;
        double elements = (double)stage->elements;
        double compared = (double)stage->sample.elements;
        double wanted = ceil(demands[t].elements) + compared;
        double needed =
            lesser(lesser(wanted, patches * reach_volume(tensor, &reaches[t])), elements);
        double each = (points_along(tensor, stage, ~0U << tensor->rank) *
                       (expression_cost(tensor->body) + 4)) +
                      15;
        double whole = whole_cost(stage, each);
        bool streams = !tensor->reducer && sites[t] == 1 && tensor->role == ROLE_LET;
        stage->kept = needed > 0 && (needed == elements || whole <= needed * each) &&
                      elements <= room && !(streams && elements > LARGE_STAGE);
        if (stage->recurs) { /* its cost is the same in every plan */
            stage->kept = true;
            needed = elements;
            whole = 0;
        }
        stage->remembered =
            !stage->kept && (!streams || needed < lesser(wanted, elements)) && sites[t] > 0;
        if (!stage->kept && compared > MOST_SAMPLES)
            return INFINITY;
        room -= stage->kept && !stage->recurs ? elements : 0;
        cost += stage->kept ? whole : needed * each;
        cost += ACCEPT_COST * (stage->kept && compared > 0 ? elements : compared);
        if (needed == 0)
            continue;
        Demand own = {needed, compared > 0 ? ~0U : demands[t].partial};
        own = stage->kept ? (Demand){elements, 0} : own;
        add_demand(tensor, stage, tensor->body, own, demands);
        for (int r = 0; r < tensor->reduce_rank; r++)
            add_demand(tensor, stage, tensor->axes[tensor->rank + r].extent, own, demands);
        pass_on_reach(evaluator, t, reaches);
    }
    return cost;
}

/* Returns the cost of the recurrences. What holds of one stage of a group may reach the others. */
static double describe_stages(Evaluator *evaluator, int *sites)
{
    const Workload *workload = evaluator->workload;
    int count = workload->tensors.count;
    evaluator->stages = NEW_ARRAY(&evaluator->arena, StagePlan, count);
    for (int t = 0; t < count; t++)
        describe_shape(evaluator, &workload->tensors.items[t], &evaluator->stages[t], sites);
    for (int round = 0; round < (workload->recurrences.count > 0 ? count : 1); round++) {
        for (int t = 0; t < count; t++)
            describe_values(evaluator, &workload->tensors.items[t], &evaluator->stages[t]);
    }
    double cost = 0;
    for (int i = 0; i < workload->recurrences.count; i++)
        cost += plan_recurrence(evaluator, &workload->recurrences.items[i]);
    return cost;
}

void plan_stages(Evaluator *evaluator, int64_t samples)
{
    int sites[MAX_TENSORS] = {0};
    describe_stages(evaluator, sites);
    plan_for(evaluator, sites, samples);
}

Coverage reference_coverage(const Workload *workload, const int64_t *sizes, Effort effort)
{
    Evaluator evaluator = {.workload = workload, .sizes = sizes};
    int sites[MAX_TENSORS] = {0};
    double fixed = describe_stages(&evaluator, sites);
    /* Where even the smallest sample is dear, a larger one that adds little is worth having. */
    double least = plan_for(&evaluator, sites, FEWEST_SAMPLES);
    int64_t samples = INT64_MAX;
    double cost = plan_for(&evaluator, sites, samples);
    double limit = effort.seconds > 0 ? effort.seconds * 1e9 : INFINITY;
    if (cost > greater(lesser(budgets[effort.level].whole, limit), 1.5 * least)) {
        double budget = greater(lesser(budgets[effort.level].sample, limit), 1.25 * least);
        samples = budgets[effort.level].most_samples;
        while ((cost = plan_for(&evaluator, sites, samples)) > budget && samples > FEWEST_SAMPLES)
            samples /= 2;
    }
    arena_free(&evaluator.arena);
    return (Coverage){samples, (fixed + cost) * 1e-9};
}
