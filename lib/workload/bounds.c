/* Walks each definition in the order of evaluation, keeping track of the loops and conditions that
 * surround every read. */
#include "base/text.h"
#include "workload/prove.h"

#include <inttypes.h>

typedef struct {
    Source *source;
    Arena *arena; /* the workload's */
    Workload *workload;
    ProofSite site;
    SitedReads reads; /* of stages, from the first recurrence on */
} Walk;

static bool proves_against(Walk *walk, const Expr *expr, Op op, int64_t value)
{
    Expr constant = {.kind = EXPR_INTEGER, .type = TYPE_I64, .integer = value};
    return site_proves(&walk->site, expr, op, &constant);
}

static const char *describe_witness(const Walk *walk, const Witness *witness)
{
    Text text = {.arena = walk->source->arena};
    for (int i = 0; i < VARIABLE_COUNT; i++) {
        if (!(witness->relevant >> i & 1))
            continue;
        const char *name = i < FIRST_SIZE ? walk->site.tensor->axes[i].name
                                          : walk->workload->sizes.items[i - FIRST_SIZE].name;
        text_add(&text, "%s%s = %" PRId64, text.length ? ", " : " when ", name, witness->values[i]);
    }
    return text_string(&text);
}

static void check_index(Walk *walk, Expr *read, int dimension)
{
    const Tensor *tensor = &walk->workload->tensors.items[read->index];
    const Expr *index = read->operands[dimension];
    const Expr *extent = tensor->axes[dimension].extent;
    bool from_data = tree_depends_on(walk->site.tensor, index) & USES_DATA;
    /* A proof that only saves a check must leave effort for those that the workload needs. */
    walk->site.work_limit = from_data ? WORK_FOR_WORKLOAD / 4 : WORK_FOR_WORKLOAD;
    bool proven =
        proves_against(walk, index, OP_GE, 0) && site_proves(&walk->site, index, OP_LT, extent);
    walk->site.work_limit = WORK_FOR_WORKLOAD;
    if (proven)
        return;
    if (from_data) {
        read->checked |= 1U << dimension;
        return;
    }
    Witness witness;
    SearchOutcome outcome = site_search(&walk->site, index, extent, &witness);
    if (outcome == SEARCH_OUTSIDE)
        source_fail(walk->source, read->position,
                    "out-of-bounds read: index %d of `%s` is %" PRId64 "%s, and that dimension's "
                    "extent is %" PRId64,
                    dimension + 1, tensor->name, witness.index, describe_witness(walk, &witness),
                    witness.extent);
    else if (outcome == SEARCH_UNDECIDED)
        source_fail(walk->source, read->position,
                    "possible out-of-bounds read: index %d of `%s` cannot be proven in bounds; "
                    "clamp it with `min` and `max`, or guard it with `?:`",
                    dimension + 1, tensor->name);
}

static const PathCondition *keep_path(Arena *arena, const PathCondition *path)
{
    if (!path)
        return NULL;
    PathCondition copy = {path->condition, path->holds, keep_path(arena, path->outer)};
    return arena_copy(arena, &copy, sizeof copy);
}

static void note_read(Walk *walk, const Expr *read)
{
    const Tensor *source = &walk->workload->tensors.items[read->index];
    if (!source->body || (walk->reads.count == 0 && !source->group && source != walk->site.tensor))
        return;
    SitedRead noted = {read, walk->site};
    noted.site.path = keep_path(walk->source->arena, walk->site.path);
    PUSH(walk->source->arena, walk->reads, noted);
}

static void check_reads(Walk *walk, Expr *expr)
{
    if (expr->kind == EXPR_READ)
        note_read(walk, expr);
    warn_of_wrapping(walk->source, &walk->site, expr);
    bool chooses = expr->kind == EXPR_SELECT ||
                   (expr->kind == EXPR_APPLY && (expr->op == OP_BOTH || expr->op == OP_EITHER));
    const PathCondition *outer = walk->site.path;
    for (int i = 0; i < expr->count && !walk->source->error.failed; i++) {
        PathCondition path = {expr->operands[0],
                              expr->kind == EXPR_SELECT ? i == 1 : expr->op == OP_BOTH, outer};
        walk->site.path = chooses && i > 0 ? &path : outer;
        check_reads(walk, expr->operands[i]);
        walk->site.path = outer;
        if (expr->kind == EXPR_READ)
            check_index(walk, expr, i);
    }
}

/* Intervals overestimate `min(i + 3, N) - i`, and buffers and unrolling follow this number. */
static int64_t largest_value(Walk *walk, const Expr *extent)
{
    Span span = span_of(&walk->site.scope, extent);
    int64_t low = larger(span.low, 0);
    int64_t high = larger(span.high, 0);
    if (low == high || !proves_against(walk, extent, OP_LT, high))
        return high;
    while (low < high) {
        int64_t middle = low + ((high - low) / 2);
        if (proves_against(walk, extent, OP_LE, middle))
            high = middle;
        else
            low = middle + 1;
    }
    return high;
}

/* A dimension such as `L - 2` is empty for the smallest sizes. */
static void bound_dimension(Walk *walk, Axis *axis)
{
    Expr *extent = axis->extent;
    axis->bound = largest_value(walk, extent);
    if (proves_against(walk, extent, OP_GE, 0))
        return;
    if (proves_against(walk, extent, OP_LT, 0))
        source_fail(walk->source, extent->position,
                    "negative extent: this is below 0 for every value of the sizes");
    axis->extent =
        tree_apply(walk->arena, OP_MAX, TYPE_I64, extent,
                   tree_integer(walk->arena, TYPE_I64, 0, extent->position), extent->position);
}

/* Extents of 0 are left out, since strides are products of the others. Data can make a reduction
 * as long as it likes, but no constant may. */
static void check_size(Walk *walk, const Tensor *tensor, int first, int end, const char *what)
{
    double count = 1;
    for (int i = first; i < end; i++)
        if (tensor->axes[i].bound > 0 &&
            !(tree_depends_on(tensor, tensor->axes[i].extent) & USES_DATA))
            count *= (double)tensor->axes[i].bound;
    if (count >= (double)ELEMENT_LIMIT)
        source_fail(walk->source, tensor->position,
                    "size overflow: `%s` has %.3g %s, and must have fewer than 2^46", tensor->name,
                    count, what);
}

/* Returns false if the loop never runs, so that nothing inside it is ever read. */
static bool enter_loop(ProofSite *site)
{
    int axis = site->axis_count++;
    int64_t bound = site->tensor->axes[axis].bound;
    site->scope.variables[axis] = (Span){0, larger(bound - 1, 0)};
    return bound > 0;
}

/* What the elements of an integer stage can be, for stages that use them as indices. */
static Span element_span(ProofSite *site)
{
    const Tensor *tensor = site->tensor;
    Span limits = span_of_type(tensor->type);
    if (finds_index(tensor->reducer)) {
        const Axis *axis = &tensor->axes[tensor->rank];
        return (Span){span_of(&site->scope, axis->extent).low > 0 ? 0 : -1, axis->bound - 1};
    }
    if (type_info[tensor->type].is_float || tensor->reducer == REDUCE_PROD)
        return limits;
    Span span = span_of(&site->scope, tensor->body);
    for (int i = tensor->rank; i < site->axis_count; i++) {
        int64_t identity = tensor->reducer == REDUCE_MAX ? limits.low : limits.high;
        if (tensor->reducer == REDUCE_SUM) {
            Int128 low = (Int128)smaller(span.low, 0) * tensor->axes[i].bound;
            Int128 high = (Int128)larger(span.high, 0) * tensor->axes[i].bound;
            if (low < limits.low || high > limits.high)
                return limits;
            span = (Span){(int64_t)low, (int64_t)high};
        } else if (span_of(&site->scope, tensor->axes[i].extent).low <= 0) {
            span = span_hull(span, (Span){identity, identity});
        }
    }
    return span;
}

static void check_shape(Walk *walk, Tensor *tensor)
{
    walk->site.tensor = tensor;
    walk->site.axis_count = 0;
    for (int i = 0; i < tensor->rank; i++)
        bound_dimension(walk, &tensor->axes[i]);
    check_size(walk, tensor, 0, tensor->rank, "elements");
    check_memory_clauses(walk->source, walk->arena, walk->workload, walk->site);
}

static void check_reducer(Walk *walk, const Tensor *tensor)
{
    int64_t terms = tensor->axes[tensor->rank].bound;
    if (finds_index(tensor->reducer) && terms - 1 > type_info[tensor->type].highest)
        source_fail(walk->source, tensor->position,
                    "`%s` may be any index below %" PRId64 ", which %s cannot hold", tensor->name,
                    terms, type_info[tensor->type].name);
    if (tensor->reducer == REDUCE_SUM)
        warn_of_idle_terms(walk->source, tensor);
}

static Span check_tensor(Walk *walk, Tensor *tensor)
{
    ProofSite *site = &walk->site;
    site->tensor = tensor;
    site->axis_count = 0;
    bool runs = true;
    for (int i = 0; i < tensor->rank + tensor->reduce_rank; i++) {
        if (i >= tensor->rank) {
            if (runs)
                check_reads(walk, tensor->axes[i].extent);
            tensor->axes[i].bound = largest_value(walk, tensor->axes[i].extent);
        }
        runs &= enter_loop(site);
    }
    check_size(walk, tensor, tensor->rank, site->axis_count, "terms in its reduction");
    check_reducer(walk, tensor);
    if (!tensor->body || !runs)
        return span_of_type(tensor->type);
    check_reads(walk, tensor->body);
    return element_span(site);
}

/* What a stage of a recurrence may be, before its own definition is seen. */
static Span span_ahead(const Tensor *tensor)
{
    const Expr *extent = tensor->axes[tensor->rank].extent;
    return finds_index(tensor->reducer) && extent->kind == EXPR_INTEGER && extent->integer > 0
               ? (Span){0, extent->integer - 1}
               : span_of_type(tensor->type);
}

void workload_prove_bounds(Source *source, Arena *arena, Workload *workload)
{
    Span elements[MAX_TENSORS];
    Walk walk = {source, arena, workload,
                 .site = {.scope = span_scope(workload), .work_limit = WORK_FOR_WORKLOAD}};
    walk.site.scope.tensors = elements;
    Tensor *tensors = workload->tensors.items;
    for (int i = 0, shaped = 0; i < workload->tensors.count && !source->error.failed; i++) {
        for (; shaped < workload->tensors.count &&
               (shaped == i || (tensors[i].group && tensors[shaped].group == tensors[i].group));
             shaped++) {
            check_shape(&walk, &tensors[shaped]);
            elements[shaped] = span_ahead(&tensors[shaped]);
        }
        elements[i] = check_tensor(&walk, &tensors[i]);
    }
    if (!source->error.failed)
        find_recurrences(source, arena, workload, &walk.reads);
}
