/* What is legal, but almost never meant. A written cast says that it is meant. */
#include "workload/prove.h"

static bool may_wrap(ProofSite *site, const Expr *expr)
{
    const Expr *left = expr->operands[0];
    const Expr *right = expr->operands[1];
    const TypeInfo *type = &type_info[expr->type];
    Span exact =
        span_apply(expr->op, TYPE_I64, span_of(&site->scope, left), span_of(&site->scope, right));
    return exact.high > type->highest ||
           (exact.low < type->lowest &&
            !(expr->op == OP_SUB && site_proves(site, left, OP_GE, right)));
}

/* The first operation that may wrap on the way to `expr`, or NULL. A left shift before a right one
 * is how a field's sign is extended. */
static const Expr *find_wrap(ProofSite *site, const Expr *expr, bool shifts_count)
{
    bool grows = expr->op == OP_ADD || expr->op == OP_SUB || expr->op == OP_MUL ||
                 (expr->op == OP_SHL && shifts_count);
    if (expr->kind != EXPR_APPLY || expr->by_cast || !(grows || expr->op == OP_OR))
        return NULL;
    const Expr *wrap = find_wrap(site, expr->operands[0], shifts_count);
    wrap = wrap || expr->op == OP_SHL ? wrap : find_wrap(site, expr->operands[1], shifts_count);
    return wrap || !grows || !may_wrap(site, expr) ? wrap : expr;
}

void warn_of_wrapping(Source *source, const ProofSite *site, const Expr *expr)
{
    bool shifts = expr->kind == EXPR_APPLY && expr->op == OP_SHR;
    if (!shifts && !(expr->kind == EXPR_CAST && expr->by_cast))
        return;
    const TypeInfo *type = &type_info[expr->operands[0]->type];
    if (type->is_float || type->bytes > 2 ||
        (!shifts && type_info[expr->type].bytes <= type->bytes))
        return;
    ProofSite own = *site; /* a warning must not use up the effort that proofs may take */
    const Expr *wrap = find_wrap(&own, expr->operands[0], !shifts);
    if (wrap)
        source_warn(source, wrap->position,
                    "this `%s` wraps at %s before the %s; widen its operands, as in `i32(...)`, or "
                    "write `%s(...)` round it if that is meant",
                    op_name(wrap->op), type->name, shifts ? "shift" : "cast", type->name);
}

static void warn_of_terms(Source *source, const Tensor *sum, const Expr *term, bool is_whole)
{
    unsigned axes = ((1U << sum->reduce_rank) - 1) << sum->rank;
    unsigned uses = tree_uses(term);
    if (term->by_cast)
        return;
    if (!(uses & axes) && (!is_whole || (uses & USES_DATA))) {
        source_warn(source, term->position,
                    "this term uses no axis of the sum, so it is added once for each of its steps; "
                    "add it in a later stage, or cast it if that is meant");
    } else if (term->kind == EXPR_APPLY && (term->op == OP_ADD || term->op == OP_SUB)) {
        warn_of_terms(source, sum, term->operands[0], false);
        warn_of_terms(source, sum, term->operands[1], false);
    }
}

void warn_of_idle_terms(Source *source, const Tensor *sum)
{
    warn_of_terms(source, sum, sum->body, true);
}
