/* Finds the index data: the tensors whose values decide whether a call succeeds, or ends in
 * reasonable time. */
#include "base/integer.h"
#include "workload/tree.h"

/* Random data may set the length of a reduction that can be no longer than this. */
enum { HARMLESS_LENGTH = 1 << 16 };

static TensorSet tensors_read(const Expr *expr)
{
    TensorSet read = expr->kind == EXPR_READ ? (TensorSet)1 << expr->index : 0;
    for (int i = 0; i < expr->count; i++)
        read |= tensors_read(expr->operands[i]);
    return read;
}

/* The same, with those that set the extents of its axes. */
static TensorSet tensors_behind(const Tensor *tensor, const Expr *expr)
{
    TensorSet read = tensors_read(expr);
    unsigned uses = tree_depends_on(tensor, expr);
    for (int axis = tensor->rank; axis < tensor->rank + tensor->reduce_rank; axis++)
        read |= uses >> axis & 1 ? tensors_read(tensor->axes[axis].extent) : 0;
    return read;
}

static TensorSet behind_checks(const Tensor *tensor, const Expr *expr)
{
    TensorSet read = 0;
    for (int i = 0; i < expr->count; i++)
        read |=
            (expr->checked >> i & 1 ? tensors_behind : behind_checks)(tensor, expr->operands[i]);
    return read;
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

static TensorSet add_index_data(const Workload *workload, TensorSet found)
{
    int64_t harmless = longest_harmless(workload);
    for (int i = workload->tensors.count - 1; i >= 0; i--) {
        const Tensor *tensor = &workload->tensors.items[i];
        if (!tensor->body)
            continue;
        // NOLINTNEXTLINE(clang-analyzer-core.BitwiseShift): the parser limits the tensors
        bool is_index_data = found >> i & 1;
        for (int axis = tensor->rank; axis < tensor->rank + tensor->reduce_rank; axis++) {
            bool matters = is_index_data || tensor->axes[axis].bound > harmless;
            found |= (matters ? tensors_behind : behind_checks)(tensor, tensor->axes[axis].extent);
        }
        found |=
            (is_index_data ? tensors_read(tensor->body) : 0) | behind_checks(tensor, tensor->body);
    }
    return found;
}

/* A recurrence reads forwards, so one pass may not find it all. */
TensorSet workload_index_data(const Workload *workload)
{
    TensorSet found = 0;
    for (TensorSet more = add_index_data(workload, 0); more != found;)
        more = add_index_data(workload, found = more);
    return found;
}
