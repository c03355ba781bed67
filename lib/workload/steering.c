/* Finds the tensors whose values decide whether a call succeeds, or ends in reasonable time. */
#include "workload/tree.h"

/* Random data may set the length of a reduction that can be no longer than this. */
enum { HARMLESS_LENGTH = 1 << 16 };

static void mark_reads(const Expr *expr, bool *steers)
{
    if (expr->kind == EXPR_READ)
        steers[expr->index] = true;
    for (int i = 0; i < expr->count; i++)
        mark_reads(expr->operands[i], steers);
}

static void mark_sources(const Tensor *tensor, const Expr *expr, bool *steers)
{
    mark_reads(expr, steers);
    unsigned uses = tree_depends_on(tensor, expr);
    for (int axis = tensor->rank; axis < tensor->rank + tensor->reduce_rank; axis++)
        if (uses >> axis & 1)
            mark_reads(tensor->axes[axis].extent, steers);
}

static void mark_checked_indices(const Tensor *tensor, const Expr *expr, bool *steers)
{
    for (int i = 0; i < expr->count; i++) {
        if (expr->checked >> i & 1)
            mark_sources(tensor, expr->operands[i], steers);
        else
            mark_checked_indices(tensor, expr->operands[i], steers);
    }
}

/* A reduction that is clamped to a dimension is as long as its author meant it to be. */
static int64_t longest_harmless(const Workload *workload)
{
    int64_t longest = HARMLESS_LENGTH;
    for (int i = 0; i < workload->tensors.count; i++) {
        const Tensor *tensor = &workload->tensors.items[i];
        for (int axis = 0; axis < tensor->rank; axis++)
            longest = tensor->axes[axis].bound > longest ? tensor->axes[axis].bound : longest;
    }
    return longest;
}

void workload_steering(const Workload *workload, bool steers[MAX_TENSORS])
{
    int64_t harmless = longest_harmless(workload);
    for (int i = 0; i < MAX_TENSORS; i++)
        steers[i] = false;
    for (int i = workload->tensors.count - 1; i >= 0; i--) {
        const Tensor *tensor = &workload->tensors.items[i];
        if (!tensor->body)
            continue;
        for (int axis = tensor->rank; axis < tensor->rank + tensor->reduce_rank; axis++) {
            if (steers[i] || tensor->axes[axis].bound > harmless)
                mark_sources(tensor, tensor->axes[axis].extent, steers);
            mark_checked_indices(tensor, tensor->axes[axis].extent, steers);
        }
        if (steers[i])
            mark_reads(tensor->body, steers);
        mark_checked_indices(tensor, tensor->body, steers);
    }
}
