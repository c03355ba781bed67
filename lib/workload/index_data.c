/* Finds the index data: the tensors whose values decide whether a call succeeds, or ends in
 * reasonable time. */
#include "base/integer.h"
#include "workload/tree.h"

/* Random data may set the length of a reduction that can be no longer than this. */
enum { HARMLESS_LENGTH = 1 << 16 };

static void mark_reads(const Expr *expr, bool *is_index_data)
{
    if (expr->kind == EXPR_READ)
        is_index_data[expr->index] = true;
    for (int i = 0; i < expr->count; i++)
        mark_reads(expr->operands[i], is_index_data);
}

static void mark_sources(const Tensor *tensor, const Expr *expr, bool *is_index_data)
{
    mark_reads(expr, is_index_data);
    unsigned uses = tree_depends_on(tensor, expr);
    for (int axis = tensor->rank; axis < tensor->rank + tensor->reduce_rank; axis++)
        if (uses >> axis & 1)
            mark_reads(tensor->axes[axis].extent, is_index_data);
}

static void mark_checked_indices(const Tensor *tensor, const Expr *expr, bool *is_index_data)
{
    for (int i = 0; i < expr->count; i++) {
        if (expr->checked >> i & 1)
            mark_sources(tensor, expr->operands[i], is_index_data);
        else
            mark_checked_indices(tensor, expr->operands[i], is_index_data);
    }
}

/* A reduction that is clamped to a dimension is as long as its author meant it to be. */
static int64_t longest_harmless(const Workload *workload)
{
    int64_t longest = HARMLESS_LENGTH;
    for (int i = 0; i < workload->tensors.count; i++) {
        const Tensor *tensor = &workload->tensors.items[i];
        for (int axis = 0; axis < tensor->rank; axis++)
            longest = larger(longest, tensor->axes[axis].bound);
    }
    return longest;
}

void workload_index_data(const Workload *workload, bool is_index_data[MAX_TENSORS])
{
    int64_t harmless = longest_harmless(workload);
    for (int i = 0; i < MAX_TENSORS; i++)
        is_index_data[i] = false;
    for (int i = workload->tensors.count - 1; i >= 0; i--) {
        const Tensor *tensor = &workload->tensors.items[i];
        if (!tensor->body)
            continue;
        for (int axis = tensor->rank; axis < tensor->rank + tensor->reduce_rank; axis++) {
            if (is_index_data[i] || tensor->axes[axis].bound > harmless)
                mark_sources(tensor, tensor->axes[axis].extent, is_index_data);
            mark_checked_indices(tensor, tensor->axes[axis].extent, is_index_data);
        }
        if (is_index_data[i])
            mark_reads(tensor->body, is_index_data);
        mark_checked_indices(tensor, tensor->body, is_index_data);
    }
}
