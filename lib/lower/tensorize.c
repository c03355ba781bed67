#include "base/text.h"
#include "lower/passes.h"
#include "schedule/intrinsics.h"

#include <inttypes.h>

static const Loop *marked_loop(const Schedule *schedule, const Var *var)
{
    for (int i = 0;; i++) {
        const Nest *nest = schedule->stages.items[i]->nest;
        if (nest && nest->levels.count > 0 && nest->levels.items[nest->levels.count - 1].var == var)
            return nest->levels.items[nest->levels.count - 1].loop;
    }
}

/* Says what keeps the nearest miss among the target's intrinsics from summing the loop. */
static Error explain_mismatch(const Program *program, const Var *group, const Value *product)
{
    const Target *target = &program->schedule->task->target;
    Dot dot = {0};
    const Intrinsic *other = best_intrinsic(program->ir, target, product, 0, &dot);
    if (other)
        return failure("%s sums groups of %d, and %s has %" PRId64 " steps", other->name,
                       other->group, group->name, group->extent);
    for (const Intrinsic *intrinsic = intrinsics; intrinsic < intrinsics + DOT_COUNT; intrinsic++) {
        if (intrinsic_available(intrinsic, target) && intrinsic->group == group->extent &&
            intrinsic->sum == product->type)
            return match_dot(program->ir, intrinsic, product, &dot);
    }
    return failure("no intrinsic of this target sums groups of %" PRId64 " into %s", group->extent,
                   type_info[product->type].name);
}

/* A factor is computed for all the groups of a vector at once, from loads of whole groups. */
static Error check_groups(const Value *value, const Var *group)
{
    int64_t stride = 0;
    if (value->kind == VALUE_LOAD &&
        (!index_stride(value->indices[0], group, &stride) || stride != 1))
        return failure(value_uses(value, group) ? "%s is not contiguous along %s; pack it"
                                                : "%s is not contiguous along %s, but constant",
                       value->buffer->name, group->name);
    if (!touches_memory(value->uses) &&
        (value_uses(value, group) || (value->uses.traits & USES_LANE)))
        return failure("a factor computes with the counter of %s, and not only with loads",
                       value_uses(value, group) ? group->name : "the vectorised loop");
    for (int i = 0; i < value->operand_count; i++)
        TRY(check_groups(value->operands[i], group));
    return success();
}

static Error choose_dot(const Program *program, const Stmt *loop, const Stmt *update,
                        const char *name, Dot *dot)
{
    if (!(update->target->uses.traits & USES_LANE))
        return failure("%s needs a vectorised loop too", loop->stage);
    const Var *group = loop->var;
    const Value *product = update->value->operands[1];
    if (name) {
        const Intrinsic *named = intrinsics;
        while (!same_text(named->name, name))
            named++;
        if (named->group != group->extent)
            return failure("%s sums groups of %d, and %s has %" PRId64 " steps", name, named->group,
                           group->name, group->extent);
        TRY(match_dot(program->ir, named, product, dot));
    } else if (!best_intrinsic(program->ir, &program->schedule->task->target, product,
                               group->extent, dot)) {
        return explain_mismatch(program, group, product);
    }
    TRY(check_groups(dot->factors[0], group));
    return check_groups(dot->factors[1], group);
}

static const Value *add_dot(Ir *ir, const Value *sum, const Dot *dot, const Var *group)
{
    const Value *factors[2];
    for (int i = 0; i < 2; i++)
        factors[i] = value_at_step(ir, dot->factors[i], group, 0);
    sum = value_dot(ir, (int)dot->kind, sum, factors[0], factors[1]);
    int side = dot->shifts[1] != 0;
    if (!dot->shifts[side])
        return sum;
    factors[side] = value_integer(ir, factors[side]->type, dot->shifts[side]);
    const Value *zero = value_integer(ir, sum->type, 0);
    return value_apply(ir, OP_SUB, sum,
                       value_dot(ir, (int)dot->kind, zero, factors[0], factors[1]));
}

/* `stmt` is a loop whose update adds one product. */
static const Stmt *tensorize_product(Program *program, const Stmt *stmt)
{
    Ir *ir = program->ir;
    const Value *whole = value_bool(ir, true);
    const Stmt *update = stmt->body;
    for (; update->kind == STMT_IF; update = update->body) {
        for (int64_t step = stmt->var->extent - 1; step >= 0; step--)
            whole = value_apply(ir, OP_BOTH, whole,
                                value_at_step(ir, update->condition, stmt->var, step));
    }
    const Loop *loop = marked_loop(program->schedule, stmt->var);
    Dot chosen = {0};
    Error error = choose_dot(program, stmt, update, loop->detail, &chosen);
    if (error.failed) {
        program->failure = failure("%s: %s", loop->marked_by, error.message);
        return stmt;
    }
    program->has_excess |= chosen.shifts[0] || chosen.shifts[1];
    Stmt dot = *update;
    dot.value = add_dot(ir, update->target, &chosen, stmt->var);
    Stmt plain = *stmt;
    plain.loop = LOOP_UNROLLED;
    return stmt_if(ir, whole, stmt_make(ir, dot), stmt_make(ir, plain));
}

/* `stmt`, with its update cut down to one addend. */
static const Stmt *keep_addend(Ir *ir, const Stmt *stmt, const Facts *facts, void *context)
{
    const Addend *addend = context;
    if (!stmt || stmt->kind != STMT_STORE)
        return map_children(ir, stmt, facts, keep_addend, context);
    Stmt update = *stmt;
    update.value = value_apply(ir, OP_ADD, stmt->target, addend->product);
    return stmt_if(ir, addend->condition, stmt_make(ir, update), NULL);
}

static const Stmt *tensorize(Ir *ir, const Stmt *stmt, const Facts *facts, void *context)
{
    if (!stmt || stmt->kind != STMT_LOOP || stmt->loop != LOOP_DOT)
        return map_children(ir, stmt, facts, tensorize, context);
    const Stmt *update = stmt->body;
    while (update->kind == STMT_IF)
        update = update->body;
    Addends addends = term_addends(ir, update->value->operands[1]);
    if (addends.count == 1)
        return tensorize_product(context, stmt);
    const Stmt *all = NULL;
    for (int i = 0; i < addends.count; i++) {
        const Stmt *loop = keep_addend(ir, stmt, NULL, &addends.items[i]);
        all = stmt_pair(ir, all, loop ? tensorize_product(context, loop) : NULL);
    }
    return all;
}

Error tensorize_loops(Program *program)
{
    return map_program(program, tensorize, program);
}
