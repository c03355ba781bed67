/* How few slices the lets of a recurrence can keep. A reader that is no part of it can have only
 * the last few, so a later stage that needs each slice in turn is made to follow its steps. */
#include "workload/prove.h"

enum { MOST_SLICES = 16 };

typedef struct {
    Workload *workload;
    const Recurrence *recurrence;
    const SitedReads *reads;
    bool down;
} Folding;

static bool is_inside(const Folding *folding, ptrdiff_t tensor)
{
    return recurrence_of(folding->workload, (int)tensor) == folding->recurrence;
}

static int step_axis(const Folding *folding, int tensor)
{
    return folding->workload->tensors.items[tensor].order.axes[0];
}

/* Whether the read is of one of the latest `slices`, when it is made. */
static bool is_recent(const Folding *folding, const SitedRead *read, int64_t slices)
{
    const Tensor *tensors = folding->workload->tensors.items;
    const Tensor *reader = read->site.tensor;
    int dimension = step_axis(folding, read->read->index);
    if (is_inside(folding, reader - tensors))
        return reads_before(read, dimension, reader->order.axes[0], !folding->down, 1 - slices);
    SCOPED_ARENA(scratch);
    Position at = read->read->position;
    Expr *limit = tree_integer(&scratch, TYPE_I64, slices, at);
    if (!folding->down)
        limit = tree_apply(&scratch, OP_SUB, TYPE_I64,
                           tensors[read->read->index].axes[dimension].extent, limit, at);
    ProofSite site = read->site;
    return site_proves(&site, read->read->operands[dimension], folding->down ? OP_LT : OP_GE,
                       limit);
}

static int64_t count_slices(const Folding *folding, int tensor)
{
    const SitedReads *reads = folding->reads;
    int64_t slices = 1;
    for (const SitedRead *read = reads->items; read && read < reads->items + reads->count; read++) {
        if (read->read->index != tensor || is_recent(folding, read, slices))
            continue;
        if (!is_recent(folding, read, MOST_SLICES))
            return 0;
        while (slices < MOST_SLICES && !is_recent(folding, read, slices))
            slices++;
    }
    return slices;
}

/* The dimension of a later stage along which it reads no slice too soon, or -1. `reads_any` is set
 * if it reads the recurrence at all. */
static int following_axis(const Folding *folding, const Tensor *stage, bool *reads_any)
{
    unsigned axes = stage->order.count > 0 ? 0 : (1U << stage->rank) - 1;
    for (int i = 0; i < folding->reads->count; i++) {
        const SitedRead *read = &folding->reads->items[i];
        if (read->site.tensor != stage || !is_inside(folding, read->read->index))
            continue;
        *reads_any = true;
        int dimension = step_axis(folding, read->read->index);
        for (int axis = 0; axis < stage->rank; axis++)
            if (!(tree_uses(read->read->operands[dimension]) >> axis & 1) ||
                !reads_before(read, dimension, axis, folding->down, 0))
                axes &= ~(1U << axis);
    }
    return axes ? __builtin_ctz(axes) : -1;
}

static bool reads_folded(const Folding *folding, const Tensor *stage)
{
    for (int i = 0; i < folding->reads->count; i++) {
        const SitedRead *read = &folding->reads->items[i];
        if (read->site.tensor == stage && is_inside(folding, read->read->index) &&
            folding->workload->tensors.items[read->read->index].slices)
            return true;
    }
    return false;
}

void fold_slices(Arena *arena, Workload *workload, Recurrence *recurrence, const SitedReads *reads)
{
    Tensor *tensors = workload->tensors.items;
    const Order *order = &tensors[recurrence->stages.items[0]].order;
    const Folding folding = {workload, recurrence, reads, order->down >> order->axes[0] & 1};
    for (int t = recurrence->stages.items[0]; t < workload->tensors.count; t++) {
        bool reads_any = false;
        int axis = is_inside(&folding, t) ? -1 : following_axis(&folding, &tensors[t], &reads_any);
        if (reads_any && axis < 0)
            break;
        if (!reads_any)
            continue;
        tensors[t].order = (Order){1, {axis}, (unsigned)folding.down << axis};
        PUSH(arena, recurrence->stages, t);
    }
    for (;; recurrence->stages.count--) {
        Tensor *last = NULL;
        for (int i = 0; i < recurrence->stages.count; i++) {
            last = &tensors[recurrence->stages.items[i]];
            last->slices =
                last->role == ROLE_LET ? count_slices(&folding, recurrence->stages.items[i]) : 0;
        }
        if (!last || recurrence->stages.count == recurrence->members ||
            reads_folded(&folding, last))
            return;
        last->order = (Order){0};
        last->slices = 0;
    }
}
