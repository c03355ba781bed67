/* Branch and bound: halves the ranges of the variables until intervals decide each part. */
#include "workload/prove.h"

typedef struct {
    const ProofSite *site;
    const Expr *index, *extent;
    SpanScope box;
    int64_t work_limit;
    Witness *witness;
} Search;

static bool never_reached(Search *search)
{
    const ProofSite *site = search->site;
    for (int i = 0; i < site->axis_count; i++)
        if (search->box.variables[i].low >=
            span_of(&search->box, site->tensor->axes[i].extent).high)
            return true;
    for (const PathCondition *path = site->path; path; path = path->outer)
        if (span_truth(&search->box, path->condition) == (path->holds ? NEVER : SURELY))
            return true;
    return false;
}

/* The relevant variable with the most values, or -1 if each has only one. */
static int widest_variable(const Search *search)
{
    int widest = -1;
    int64_t width = 0;
    for (int i = 0; i < VARIABLE_COUNT; i++) {
        Span span = search->box.variables[i];
        if (search->witness->relevant >> i & 1 && span.high - span.low > width) {
            widest = i;
            width = span.high - span.low;
        }
    }
    return widest;
}

static SearchOutcome judge_point(Search *search, Span index, Span extent)
{
    if (index.high >= 0 && index.low < extent.high) /* rounding leaves it in doubt */
        return SEARCH_UNDECIDED;
    for (int i = 0; i < VARIABLE_COUNT; i++)
        search->witness->values[i] = search->box.variables[i].low;
    search->witness->index = index.high < 0 ? index.high : index.low;
    search->witness->extent = extent.high;
    return SEARCH_OUTSIDE;
}

static SearchOutcome search_box(Search *search)
{
    if (search->box.work > search->work_limit)
        return SEARCH_UNDECIDED;
    Span index = span_of(&search->box, search->index);
    Span extent = span_of(&search->box, search->extent);
    if ((index.low >= 0 && index.high < extent.low) || never_reached(search))
        return SEARCH_INSIDE;
    int variable = widest_variable(search);
    if (variable < 0)
        return judge_point(search, index, extent);
    Span *span = &search->box.variables[variable];
    Span whole = *span;
    int64_t middle = whole.low + ((whole.high - whole.low) / 2);
    *span = (Span){whole.low, middle};
    SearchOutcome outcome = search_box(search);
    if (outcome != SEARCH_OUTSIDE) {
        *span = (Span){middle + 1, whole.high};
        SearchOutcome upper = search_box(search);
        outcome = upper == SEARCH_INSIDE ? outcome : upper;
    }
    *span = whole;
    return outcome;
}

SearchOutcome site_search(ProofSite *site, const Expr *index, const Expr *extent, Witness *witness)
{
    witness->relevant = tree_uses(index) | tree_uses(extent);
    for (int i = 0; i < site->axis_count; i++)
        witness->relevant |= tree_uses(site->tensor->axes[i].extent);
    for (const PathCondition *path = site->path; path; path = path->outer)
        witness->relevant |= tree_uses(path->condition);
    int64_t limit = smaller(site->scope.work + WORK_FOR_ONE_CLAIM, site->work_limit);
    Search search = {site, index, extent, site->scope, limit, witness};
    SearchOutcome outcome = search_box(&search);
    /* A node's span costs several of the solver's steps. */
    site->scope.work += 4 * (search.box.work - site->scope.work);
    return outcome;
}
