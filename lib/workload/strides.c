/* What `stride` and `over` ask of a tensor. */
#include "workload/prove.h"

typedef struct {
    Arena *arena;
    Position at;
} Writer;

static Expr *number(Writer writer, int64_t value)
{
    return tree_integer(writer.arena, TYPE_I64, value, writer.at);
}

static Expr *apply(Writer writer, Op op, Expr *left, Expr *right)
{
    return tree_apply(writer.arena, op, TYPE_I64, left, right, writer.at);
}

/* The tensor is empty, or each stride passes all that the shorter ones span. */
static Expr *elements_are_apart(Writer writer, const Tensor *tensor)
{
    Expr *empty = number(writer, 0);
    Expr *apart = number(writer, 1);
    for (int d = 0; d < tensor->rank; d++) {
        Expr *stride = tensor->strides[d];
        Expr *spanned = number(writer, 0);
        for (int e = 0; e < tensor->rank; e++) {
            Expr *last = apply(writer, OP_SUB, tensor->axes[e].extent, number(writer, e != d));
            Expr *reach = tree_select(
                writer.arena, apply(writer, OP_LE, tensor->strides[e], stride),
                apply(writer, OP_MUL, tensor->strides[e], last), number(writer, 0), writer.at);
            spanned = e == d ? spanned : apply(writer, OP_ADD, spanned, reach);
        }
        Expr *extent = tensor->axes[d].extent;
        empty = apply(writer, OP_EITHER, empty, apply(writer, OP_EQ, extent, number(writer, 0)));
        apart = apply(writer, OP_BOTH, apart,
                      apply(writer, OP_EITHER, apply(writer, OP_EQ, extent, number(writer, 1)),
                            apply(writer, OP_GT, stride, spanned)));
    }
    return apply(writer, OP_EITHER, empty, apart);
}

static void check_strides(Source *source, Arena *arena, Workload *workload, ProofSite *site)
{
    const Tensor *tensor = site->tensor;
    const Writer writer = {arena, tensor->position};
    double span = 0;
    for (int d = 0; d < tensor->rank; d++) {
        const Expr *stride = tensor->strides[d];
        if (!site_proves(site, stride, OP_GE, number(writer, 0)))
            source_fail(source, stride->position,
                        "a stride must never be negative, and this may be");
        span +=
            (double)span_of(&site->scope, stride).high * (double)larger(tensor->axes[d].bound, 1);
    }
    if (span >= (double)ELEMENT_LIMIT)
        source_fail(source, tensor->position,
                    "size overflow: the strides of `%s` span 2^46 elements or more", tensor->name);
    if (tensor->role != ROLE_OUTPUT || source->error.failed)
        return;
    Expr *apart = elements_are_apart(writer, tensor);
    Certainty truth = span_truth(&site->scope, apart);
    if (truth == NEVER)
        source_fail(
            source, tensor->strides[0]->position,
            "overlapping strides: elements of the output `%s` would coincide or interleave; "
            "each stride must pass all that the shorter ones span",
            tensor->name);
    if (truth == PERHAPS)
        workload->strides_fit =
            workload->strides_fit ? apply(writer, OP_BOTH, workload->strides_fit, apart) : apart;
}

static Expr *stride_of(Writer writer, const Tensor *tensor, int dimension)
{
    Expr *stride = tensor->strides[0] ? tensor->strides[dimension] : number(writer, 1);
    for (int d = dimension + 1; d < tensor->rank && !tensor->strides[0]; d++)
        stride = apply(writer, OP_MUL, stride, tensor->axes[d].extent);
    return stride;
}

static bool are_equal(ProofSite *site, const Expr *left, const Expr *right)
{
    return tree_equal(left, right) || site_proves(site, left, OP_EQ, right);
}

/* Why the site's tensor cannot share the input's memory, or NULL. */
static const char *obstacle(Arena *arena, const Workload *workload, ProofSite *site)
{
    const Tensor *tensor = site->tensor;
    const Tensor *input = &workload->tensors.items[tensor->over];
    const Writer writer = {arena, tensor->position};
    if (tensor->role != ROLE_OUTPUT || input->role != ROLE_INPUT)
        return "only an output can lie over an input";
    for (const Tensor *other = input; other < tensor; other++)
        if (other->over == tensor->over)
            return arena_format(arena, "`%s` lies there already", other->name);
    if (input->type != tensor->type)
        return "their types differ";
    for (int d = 0; d < MAX_RANK; d++)
        if (input->rank != tensor->rank ||
            (d < input->rank && !are_equal(site, input->axes[d].extent, tensor->axes[d].extent)))
            return "their shapes differ";
    for (int d = 0; d < input->rank; d++)
        if (!are_equal(site, stride_of(writer, input, d), stride_of(writer, tensor, d)))
            return "their strides differ";
    return NULL;
}

void check_memory_clauses(Source *source, Arena *arena, Workload *workload, ProofSite site)
{
    const Tensor *tensor = site.tensor;
    if (tensor->strides[0])
        check_strides(source, arena, workload, &site);
    const char *reason = tensor->over >= 0 ? obstacle(source->arena, workload, &site) : NULL;
    if (reason)
        source_fail(source, tensor->position, "`%s` cannot lie over `%s`: %s", tensor->name,
                    workload->tensors.items[tensor->over].name, reason);
}
