/* How large tensors are, and how much arithmetic they take. */
#include "base/integer.h"
#include "workload/span.h"

#include <math.h>

static SpanScope scope_at(const Workload *workload, const int64_t *sizes)
{
    SpanScope scope = span_scope(NULL);
    for (int i = 0; i < workload->sizes.count; i++) {
        int64_t size = sizes ? sizes[i] : workload->sizes.items[i].bound;
        scope.variables[FIRST_SIZE + i] = (Span){size, size};
    }
    return scope;
}

int64_t tensor_extent(const Workload *workload, const Tensor *tensor, int dimension,
                      const int64_t *sizes)
{
    const Expr *extent = tensor->axes[dimension].extent;
    if (extent->kind == EXPR_INTEGER)
        return extent->integer;
    SpanScope scope = scope_at(workload, sizes);
    return span_of(&scope, extent).low;
}

int64_t tensor_elements(const Workload *workload, const Tensor *tensor, const int64_t *sizes)
{
    int64_t elements = 1;
    for (int i = 0; i < tensor->rank; i++)
        elements *= tensor_extent(workload, tensor, i, sizes);
    return elements;
}

size_t tensor_bytes(const Workload *workload, const Tensor *tensor, const int64_t *sizes)
{
    return (size_t)tensor_elements(workload, tensor, sizes) * (size_t)type_info[tensor->type].bytes;
}

int64_t tensor_stride(const Workload *workload, const Tensor *tensor, int dimension,
                      const int64_t *sizes)
{
    SpanScope scope = scope_at(workload, sizes);
    if (tensor->strides[0])
        return span_of(&scope, tensor->strides[dimension]).low;
    int64_t stride = 1;
    for (int i = dimension + 1; i < tensor->rank; i++)
        stride *= tensor_extent(workload, tensor, i, sizes);
    return stride;
}

int64_t tensor_span(const Workload *workload, const Tensor *tensor, const int64_t *sizes)
{
    int64_t last = 0;
    for (int i = 0; i < tensor->rank; i++)
        last += tensor_stride(workload, tensor, i, sizes) *
                (tensor_extent(workload, tensor, i, sizes) - 1);
    return tensor_elements(workload, tensor, sizes) > 0 ? last + 1 : 0;
}

bool workload_strides_fit(const Workload *workload, const int64_t *sizes)
{
    SpanScope scope = scope_at(workload, sizes);
    return !workload->strides_fit || span_truth(&scope, workload->strides_fit) == SURELY;
}

double tensor_kept_share(const Tensor *tensor)
{
    int64_t steps = tensor->axes[tensor->order.axes[0]].bound;
    return tensor->slices ? (double)tensor->slices / (double)larger(steps, tensor->slices) : 1;
}

int64_t workload_bytes(const Workload *workload, const int64_t *sizes, bool with_lets)
{
    int64_t bytes = 0;
    for (int i = 0; i < workload->tensors.count; i++) {
        const Tensor *tensor = &workload->tensors.items[i];
        if (with_lets || tensor->role != ROLE_LET)
            bytes += (int64_t)((double)tensor_bytes(workload, tensor, sizes) *
                               tensor_kept_share(tensor));
    }
    return bytes;
}

/* Operations on data count; those on indices, and casts and choices, do not. */
static int count_operations(const Expr *expr, bool *on_data)
{
    if (expr->kind == EXPR_READ) {
        *on_data = true;
        return 0;
    }
    int count = 0;
    bool has_data = false;
    for (int i = 0; i < expr->count; i++)
        count += count_operations(expr->operands[i], &has_data);
    *on_data |= has_data;
    return count + (expr->kind == EXPR_APPLY && (has_data || type_info[expr->type].is_float));
}

typedef struct {
    const Workload *workload;
    const Tensor *tensor;
    const int64_t *sizes;
    double lengths[FIRST_SIZE]; /* the mean extent of each axis */
} Estimate;

/* Where data sets an axis's extent, suppose that the first dimension it indexes is gone through
 * once by all the axes in that index, as the values of a sparse matrix are. Negative if none. */
static double share_of_dimension(const Estimate *estimate, const Expr *expr, int axis)
{
    for (int i = 0; i < expr->count; i++) {
        double share = share_of_dimension(estimate, expr->operands[i], axis);
        if (share >= 0)
            return share;
        unsigned uses = expr->kind == EXPR_READ ? tree_uses(expr->operands[i]) : 0;
        if (!(uses >> axis & 1))
            continue;
        const Tensor *read = &estimate->workload->tensors.items[expr->index];
        share = (double)tensor_extent(estimate->workload, read, i, estimate->sizes);
        for (int other = 0; other < axis; other++)
            if (uses >> other & 1)
                share /= fmax(estimate->lengths[other], 1);
        return share;
    }
    return -1;
}

/* Samples pairs of points that mirror each other, which is exact for a linear extent. */
static double mean_length(const Estimate *estimate, int axis)
{
    enum { PAIRS = 32 };
    const Axis *own = &estimate->tensor->axes[axis];
    if (own->extent->kind == EXPR_INTEGER)
        return (double)own->extent->integer;
    if (tree_uses(own->extent) & USES_DATA) {
        double share = share_of_dimension(estimate, estimate->tensor->body, axis);
        return fmin(share >= 0 ? share : 1, (double)own->bound);
    }
    SpanScope scope = scope_at(estimate->workload, estimate->sizes);
    double total = 0;
    for (int sample = 0; sample < 2 * PAIRS; sample++) {
        for (int i = 0; i < axis; i++) {
            int64_t length = (int64_t)fmin(fmax(estimate->lengths[i], 1), (double)ELEMENT_LIMIT);
            int64_t value = length * (2 * (sample % PAIRS) + 1) / (2 * (int64_t)PAIRS);
            value = sample < PAIRS ? value : length - 1 - value;
            scope.variables[i] = (Span){value, value};
        }
        total += (double)larger(span_of(&scope, own->extent).high, 0);
    }
    return total / (2 * PAIRS);
}

double workload_flops(const Workload *workload, const int64_t *sizes)
{
    double total = 0;
    for (int i = 0; i < workload->tensors.count; i++) {
        const Tensor *tensor = &workload->tensors.items[i];
        if (!tensor->body)
            continue;
        bool on_data = false;
        double flops = count_operations(tensor->body, &on_data) + (tensor->reducer != REDUCE_NONE);
        Estimate estimate = {.workload = workload, .tensor = tensor, .sizes = sizes};
        for (int axis = 0; axis < tensor->rank + tensor->reduce_rank; axis++) {
            estimate.lengths[axis] = mean_length(&estimate, axis);
            flops *= estimate.lengths[axis];
        }
        total += flops;
    }
    return round(total);
}
