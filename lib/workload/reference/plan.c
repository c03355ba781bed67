/* Decides, from estimates alone so that it always decides alike, whether every element of the
 * outputs is computed or a sample, and which stages are worth computing whole. */
#include "base/integer.h"
#include "workload/reference/evaluator.h"

#define COST_BUDGET 5e9       /* nanoseconds */
#define ELEMENT_BUDGET 0x1p25 /* kept at once */
#define LARGE_STAGE 0x1p22

enum { MOST_SAMPLES = 1 << 16, FEWEST_SAMPLES = 128 };
enum { GUESSED_EXTENT = 64 }; /* of a reduction whose extent comes from data */

double expression_cost(const Expr *expr)
{
    double cost = expr->kind == EXPR_READ ? 4 : 0;
    if (expr->kind == EXPR_APPLY && type_info[expr->type].is_float)
        cost = expr->op >= OP_EXP || expr->op == OP_POW ? 40 : 12;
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
    if (!type_info[expr->type].is_float ||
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

static void describe_stage(Evaluator *evaluator, const Tensor *tensor, StagePlan *stage, int *sites)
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
    stage->signs_zeros = !tensor->body;
    stage->sources = tensor->body ? sources_of(evaluator, tensor->body)
                                  : (TensorSet)1 << (stage - evaluator->stages);
    if (!tensor->body)
        return;
    count_reads(tensor->body, sites);
    stage->signs_zeros = !tensor->reducer && signs_zeros(evaluator, tensor->body);
    find_ties(evaluator, tensor->body, stage);
    stage->jumps |= tensor->type != tensor->body->type;
    stage->forks |= stage->jumps || tensor->reducer == REDUCE_MAX || tensor->reducer == REDUCE_MIN;
    stage->contraction = find_contraction(tensor, stage);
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

/* Plans for at most `samples` elements of each output. Returns the cost, or infinity if the outputs
 * to compare do not fit. */
static double plan_for(Evaluator *evaluator, const int *sites, int64_t samples)
{
    Demand demands[MAX_TENSORS] = {0};
    double cost = 0;
    double room = ELEMENT_BUDGET;
    for (int t = evaluator->workload->tensors.count - 1; t >= 0; t--) {
        const Tensor *tensor = &evaluator->workload->tensors.items[t];
        StagePlan *stage = &evaluator->stages[t];
        if (!tensor->body)
            continue;
        double elements = (double)stage->elements;
        stage->compared = tensor->role == ROLE_OUTPUT ? smaller(stage->elements, samples) : 0;
        double needed = lesser(ceil(demands[t].elements) + (double)stage->compared, elements);
        double each = (points_along(tensor, stage, ~0U << tensor->rank) *
                       (expression_cost(tensor->body) + 4)) +
                      15;
        double whole = stage->contraction.varying ? stage->contraction.cost : elements * each;
        bool streams = !tensor->reducer && sites[t] == 1 && tensor->role == ROLE_LET;
        stage->kept = needed > 0 && (needed == elements || whole <= needed * each) &&
                      elements <= room && !(streams && elements > LARGE_STAGE);
        stage->remembered = !stage->kept && !streams;
        if (!stage->kept && stage->compared > MOST_SAMPLES)
            return INFINITY;
        room -= stage->kept ? elements : 0;
        cost += stage->kept ? whole : needed * each;
        if (needed == 0)
            continue;
        Demand own = {needed, stage->compared > 0 ? ~0U : demands[t].partial};
        own = stage->kept ? (Demand){elements, 0} : own;
        add_demand(tensor, stage, tensor->body, own, demands);
        for (int r = 0; r < tensor->reduce_rank; r++)
            add_demand(tensor, stage, tensor->axes[tensor->rank + r].extent, own, demands);
    }
    return cost;
}

void plan_stages(Evaluator *evaluator)
{
    int count = evaluator->workload->tensors.count;
    int sites[MAX_TENSORS] = {0};
    evaluator->stages = NEW_ARRAY(&evaluator->arena, StagePlan, count);
    for (int t = 0; t < count; t++)
        describe_stage(evaluator, &evaluator->workload->tensors.items[t], &evaluator->stages[t],
                       sites);
    /* Where even the smallest sample is dear, a larger one that adds little is worth having. */
    double budget = greater(COST_BUDGET, 1.5 * plan_for(evaluator, sites, FEWEST_SAMPLES));
    if (plan_for(evaluator, sites, INT64_MAX) <= budget)
        return;
    int64_t samples = MOST_SAMPLES;
    while (plan_for(evaluator, sites, samples) > budget / 2 && samples > FEWEST_SAMPLES)
        samples /= 2;
}
