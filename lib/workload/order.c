/* Finds an order in which each element of a recurrence comes after those that it reads. An axis may
 * be next in a stage's order if no read goes against it. The reads that it leaves in doubt are
 * those at the same place along it, and later axes must settle them. Taking any such axis loses
 * nothing. */
#include "workload/prove.h"

typedef struct {
    Source *source;
    Workload *workload;
    const SitedReads *reads;
} Ordering;

static Expr *axis_at(Arena *arena, int axis, Position position)
{
    Expr *expr = tree_node(arena, EXPR_AXIS, TYPE_I64, 0, position);
    expr->index = axis;
    return expr;
}

bool reads_before(const SitedRead *read, int dimension, int axis, bool down, int64_t least)
{
    SCOPED_ARENA(scratch);
    Position at = read->read->position;
    Expr *limit =
        tree_apply(&scratch, down ? OP_ADD : OP_SUB, TYPE_I64, axis_at(&scratch, axis, at),
                   tree_integer(&scratch, TYPE_I64, least, at), at);
    ProofSite site = read->site;
    return site_proves(&site, read->read->operands[dimension], down ? OP_GE : OP_LE, limit);
}

/* The first of `reads` that may go against the axis, or NULL. */
static const SitedRead *first_against(const SitedReads *reads, int axis, bool down)
{
    for (const SitedRead *read = reads->items; read && read < reads->items + reads->count; read++)
        if (!reads_before(read, axis, axis, down, 0))
            return read;
    return NULL;
}

/* The reads that may be at the reader's own place along the axis, where they are. */
static SitedReads left_in_doubt(Arena *arena, const SitedReads *reads, int axis, bool down)
{
    SitedReads left = {0};
    for (int i = 0; i < reads->count; i++) {
        SitedRead read = reads->items[i];
        if (reads_before(&read, axis, axis, down, 1))
            continue;
        Position at = read.read->position;
        PathCondition same = {tree_apply(arena, OP_EQ, TYPE_I64, read.read->operands[axis],
                                         axis_at(arena, axis, at), at),
                              true, read.site.path};
        read.site.path = arena_copy(arena, &same, sizeof same);
        PUSH(arena, left, read);
    }
    return left;
}

static void add_to_order(Order *order, int axis, bool down)
{
    order->axes[order->count++] = axis;
    order->down |= (unsigned)down << axis;
}

/* Adds to the order the axis that leaves the fewest reads in doubt. If none will do, returns false,
 * and may set `against` to a read that goes against one. */
static bool order_an_axis(Arena *arena, Tensor *tensor, SitedReads *reads,
                          const SitedRead **against)
{
    SitedReads fewest = {0};
    int best = -1;
    bool best_down = false;
    *against = NULL;
    for (int axis = 0; axis < tensor->rank; axis++) {
        const SitedRead *up = first_against(reads, axis, false);
        bool down = !first_against(reads, axis, true);
        *against = *against || down ? *against : up;
        if (!up == down || order_has(&tensor->order, axis)) /* it fits neither way, or both */
            continue;
        SitedReads left = left_in_doubt(arena, reads, axis, down);
        if (best < 0 || left.count < fewest.count) {
            fewest = left;
            best = axis;
            best_down = down;
        }
    }
    if (best < 0)
        return false;
    add_to_order(&tensor->order, best, best_down);
    *reads = fewest;
    return true;
}

static void order_axes(const Ordering *ordering, Tensor *tensor, SitedReads reads)
{
    const SitedRead *against = NULL;
    for (bool more = true; more && reads.count > 0;)
        more = order_an_axis(ordering->source->arena, tensor, &reads, &against);
    for (int i = 0; i < reads.count; i++) {
        const Expr zero = {.kind = EXPR_INTEGER, .type = TYPE_I64};
        if (site_proves(&reads.items[i].site, &zero, OP_NE, &zero)) /* it is never made */
            continue;
        source_fail(ordering->source, (against ? against : &reads.items[i])->read->position,
                    "no order: %s, so `%s` cannot be computed; a stage may read itself only at "
                    "places that come earlier in one order of its axes, each running up or down",
                    against ? "in every order, this read or another may be of a later element"
                            : "this read may be of the element that it defines",
                    tensor->name);
    }
}

static SitedReads reads_among(const Ordering *ordering, const SitedReads *all, int first, int end)
{
    SitedReads reads = {0};
    for (const SitedRead *read = all->items; read && read < all->items + all->count; read++) {
        ptrdiff_t reader = read->site.tensor - ordering->workload->tensors.items;
        if (reader >= first && reader < end && read->read->index >= first &&
            read->read->index < end)
            PUSH(ordering->source->arena, reads, *read);
    }
    return reads;
}

/* A read by the tensor, within one step, of another that has had no turn yet; or NULL. */
static const Expr *waits_for(const SitedReads *same_step, const Tensor *tensor, int index,
                             TensorSet done)
{
    for (const SitedRead *read = same_step->items;
         read && read < same_step->items + same_step->count; read++)
        if (read->site.tensor == tensor && read->read->index != index &&
            !(done >> read->read->index & 1))
            return read->read;
    return NULL;
}

static void take_turns(const Ordering *ordering, Arena *arena, const SitedReads *same_step,
                       int first, int end, Recurrence *recurrence)
{
    const Tensor *tensors = ordering->workload->tensors.items;
    TensorSet done = 0;
    const Expr *waiting = NULL;
    for (int t = first; t < end; t++) {
        if (done >> t & 1)
            continue;
        const Expr *read = waits_for(same_step, &tensors[t], t, done);
        waiting = waiting ? waiting : read;
        if (read)
            continue;
        PUSH(arena, recurrence->stages, t);
        done |= (TensorSet)1 << t;
        waiting = NULL;
        t = first - 1;
    }
    if (waiting)
        source_fail(ordering->source, waiting->position,
                    "no order: this may read `%s` in the same step, and the stages of the group "
                    "would then wait for one another; read an earlier step",
                    tensors[waiting->index].name);
}

static void order_group(const Ordering *ordering, Arena *arena, int first, int end,
                        Recurrence *recurrence)
{
    Tensor *tensors = ordering->workload->tensors.items;
    for (int t = first; t < end; t++)
        if (tensors[t].rank == 0)
            source_fail(ordering->source, tensors[t].position,
                        "`%s` is in a `recur` group, so it needs a leading axis for the steps",
                        tensors[t].name);
    if (ordering->source->error.failed)
        return;
    SitedReads reads = reads_among(ordering, ordering->reads, first, end);
    const SitedRead *against = first_against(&reads, 0, false);
    bool down = against;
    if (down && first_against(&reads, 0, true)) {
        source_fail(ordering->source, against->read->position,
                    "no order: whether the group's leading axis runs up or down, this read or "
                    "another may be of a later step");
        return;
    }
    SitedReads same_step = left_in_doubt(ordering->source->arena, &reads, 0, down);
    take_turns(ordering, arena, &same_step, first, end, recurrence);
    for (int t = first; t < end; t++) {
        add_to_order(&tensors[t].order, 0, down);
        order_axes(ordering, &tensors[t], reads_among(ordering, &same_step, t, t + 1));
    }
}

/* A read that is never made has no order, yet the stage must still come to an end. */
static bool reads_itself(const Expr *expr, int index)
{
    bool reads = expr->kind == EXPR_READ && expr->index == index;
    for (int i = 0; i < expr->count && !reads; i++)
        reads = reads_itself(expr->operands[i], index);
    return reads;
}

static void order_stage(const Ordering *ordering, int index)
{
    Tensor *tensor = &ordering->workload->tensors.items[index];
    order_axes(ordering, tensor, reads_among(ordering, ordering->reads, index, index + 1));
    bool recurs = tensor->body && reads_itself(tensor->body, index);
    for (int i = tensor->rank; i < tensor->rank + tensor->reduce_rank; i++)
        recurs = recurs || reads_itself(tensor->axes[i].extent, index);
    if (recurs && tensor->rank == 0)
        source_fail(ordering->source, tensor->position,
                    "no order: `%s` reads itself, and has no axis", tensor->name);
    else if (recurs && tensor->order.count == 0)
        add_to_order(&tensor->order, 0, false);
}

void find_recurrences(Source *source, Arena *arena, Workload *workload, const SitedReads *reads)
{
    const Ordering ordering = {source, workload, reads};
    const Tensor *tensors = workload->tensors.items;
    for (int first = 0, end = 1; first < workload->tensors.count; first = end++) {
        int group = tensors[first].group;
        while (group && end < workload->tensors.count && tensors[end].group == group)
            end++;
        Recurrence recurrence = {.members = end - first};
        if (group)
            order_group(&ordering, arena, first, end, &recurrence);
        else
            order_stage(&ordering, first);
        if (!group && tensors[first].order.count > 0)
            PUSH(arena, recurrence.stages, first);
        if (recurrence.stages.count > 0)
            PUSH(arena, workload->recurrences, recurrence);
    }
    for (int i = 0; i < workload->recurrences.count && !source->error.failed; i++)
        fold_slices(arena, workload, &workload->recurrences.items[i], reads);
}

const Recurrence *recurrence_of(const Workload *workload, int tensor)
{
    for (int i = 0; i < workload->recurrences.count; i++) {
        const Recurrence *recurrence = &workload->recurrences.items[i];
        for (int j = 0; j < recurrence->stages.count; j++)
            if (recurrence->stages.items[j] == tensor)
                return recurrence;
    }
    return NULL;
}
