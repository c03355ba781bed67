/* A reduction across threads. Shuffles combine each group of neighbours along x, the largest that
 * never straddles a row or a warp. If more than one group shares the reduction, each leaves its
 * result in shared memory, and every thread folds those that belong with it. */
#include "base/integer.h"
#include "lower/gpu/passes.h"

enum { MOST_UNROLLED_GROUPS = 32 };

static const Stmt *fold_in(Ir *ir, Op op, const Value *sum, const Value *more)
{
    return stmt_store(ir, sum->buffer->name, sum, value_apply(ir, op, sum, more));
}

static const Value *group_slot(Ir *ir, Buffer *slots, const int64_t counts[GRID_AXES],
                               const Index *const places[GRID_AXES])
{
    const Index *slot = places[GRID_AXES - 1];
    for (int i = GRID_AXES - 2; i >= 0; i--)
        slot = index_add_scaled(ir, places[i], slot, counts[i]);
    return value_load(ir, slots, &slot, 1);
}

static const Stmt *combine_groups(const NestBuilder *builder, Op op, const Value *sum,
                                  int64_t group)
{
    Ir *ir = builder->ir;
    const Launch *launch = builder->launch;
    const int64_t counts[] = {launch->block[0] / group, launch->block[1], launch->block[2]};
    const Index *own[GRID_AXES];
    const Index *other[GRID_AXES];
    const Var *counters[GRID_AXES];
    int64_t partners = 1;
    for (int i = 0; i < GRID_AXES; i++) {
        bool shared = builder->shared_axes & (1U << i);
        own[i] = index_divide(ir, index_var(ir, launch->thread_index[i]), i == 0 ? group : 1);
        counters[i] = ir_variable(ir, arena_format(ir->arena, "group.%c", 'x' + i),
                                  shared ? counts[i] : 1, sum->uses.depth + GRID_AXES - i);
        other[i] = shared ? index_var(ir, counters[i]) : own[i];
        partners *= counters[i]->extent;
    }
    if (partners == 1)
        return NULL;
    const char *name = sum->buffer->name;
    Buffer *slots = new_buffer(ir, arena_format(ir->arena, "%s.groups", name), sum->type,
                               STORAGE_BLOCK, launch_threads(launch) / group);
    const Index *place = index_modulo(ir, index_var(ir, launch->thread_index[0]), group);
    const Stmt *fold = fold_in(ir, op, sum, group_slot(ir, slots, counts, other));
    for (int i = 0; i < GRID_AXES; i++)
        fold = stmt_loop(ir, partners <= MOST_UNROLLED_GROUPS ? LOOP_UNROLLED : LOOP_SERIAL,
                         counters[i], fold);
    const Stmt *parts[] = {
        stmt_if(ir, value_at_most(ir, place, 0),
                stmt_store(ir, name, group_slot(ir, slots, counts, own), sum), NULL),
        stmt_barrier(ir),
        stmt_store(ir, name, sum, reducer_identity(ir, op, sum->type)),
        fold,
        stmt_barrier(ir),
    };
    return stmt_allocate(ir, slots, stmt_block(ir, parts, COUNT(parts)));
}

const Stmt *reduce_across_threads(const NestBuilder *builder, Op op, const Value *sum)
{
    Ir *ir = builder->ir;
    int64_t group =
        builder->shared_axes & 1U ? common_divisor(builder->launch->block[0], WARP_SIZE) : 1;
    const Stmt *stmt = NULL;
    for (int64_t distance = group / 2; distance > 0; distance /= 2)
        stmt = stmt_pair(ir, stmt, fold_in(ir, op, sum, value_shuffle(ir, sum, distance)));
    stmt = stmt_pair(ir, stmt, combine_groups(builder, op, sum, group));
    return stmt_together(ir, TOGETHER_IN_TURN, stmt);
}
