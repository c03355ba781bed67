/* A scan goes a vector at a time. Each is scanned by itself, so that the next waits for just one
 * operation on the carry, which every lane holds:
 *
 *     S.carry[l] = start
 *     for vectors:
 *         S.run[l] = scan(term, gain)
 *         S.gains[l] = scan(gain)
 *         S[...] = S.gains[l] * S.carry[l] + S.run[l]
 *         S.carry[l] = S.gains[last] * S.carry[l] + S.run[last]
 */
#include "lower/nest.h"

static const Value *carry_on(Ir *ir, Op op, const Value *carry, const Value *gains,
                             const Value *run)
{
    if (gains)
        carry = value_apply(ir, gain_operation(op), gains, carry);
    return value_apply(ir, op, op == OP_ADD ? value_fusing(ir, carry) : carry, run);
}

/* A lane that a guard turns away changes nothing. */
static const Value *within_guards(Ir *ir, const Values *guards, Op op, const Value *value)
{
    for (int i = guards->count - 1; i >= 0 && value; i--)
        value = value_select(ir, guards->items[i], value, reducer_identity(ir, op, value->type));
    return value;
}

static const Stmt *store_lanes(const NestBuilder *builder, const Value *target, const Value *value)
{
    return level_loop(builder, builder->nest->levels.count - 1, LOOP_VECTOR, &(Values){0},
                      nest_store(builder, target, value, true));
}

static const Stmt *scan_lanes(const NestBuilder *builder, const Value *target, Op op,
                              const Value *term, const Value *gain)
{
    Ir *ir = builder->ir;
    const Var *lane = builder->nest->levels.items[builder->nest->levels.count - 1].var;
    return store_lanes(
        builder, target,
        value_scan(ir, op, term, reducer_identity(ir, op, term->type), gain, index_var(ir, lane)));
}

static Error build_vector(const NestBuilder *builder, const Value *carry, const Stmt **stmt)
{
    Ir *ir = builder->ir;
    const Value *scan = builder->body;
    int lanes = builder->nest->levels.count - 1;
    const Var *lane = builder->nest->levels.items[lanes].var;
    Values guards = guards_at(builder, PART_OUTER, lanes);
    const Value *gain = within_guards(ir, &guards, gain_operation(scan->op), scan->operands[2]);
    const Value *run = NULL;
    const Value *gains = NULL;
    TRY(make_accumulators(builder, lanes, "run", scan->type, &run));
    if (gain)
        TRY(make_accumulators(builder, lanes, "gains", scan->type, &gains));
    const Value *element =
        value_cast(ir, builder->element->type, carry_on(ir, scan->op, carry, gains, run));
    const Stmt *steps[] = {
        scan_lanes(builder, run, scan->op, within_guards(ir, &guards, scan->op, scan->operands[0]),
                   gain),
        gain ? scan_lanes(builder, gains, gain_operation(scan->op), gain, NULL) : NULL,
        level_loop(builder, lanes, LOOP_VECTOR, &guards,
                   nest_store(builder, builder->element, element, false)),
        store_lanes(builder, carry,
                    carry_on(ir, scan->op, carry,
                             gain ? value_at_step(ir, gains, lane, lane->extent - 1) : NULL,
                             value_at_step(ir, run, lane, lane->extent - 1)))};
    *stmt = stmt_allocate(ir, run->buffer, stmt_block(ir, steps, COUNT(steps)));
    if (gain)
        *stmt = stmt_allocate(ir, gains->buffer, *stmt);
    return success();
}

Error build_scan(const NestBuilder *builder, const Stmt **stmt)
{
    Ir *ir = builder->ir;
    int lanes = builder->nest->levels.count - 1;
    const Value *carry = NULL;
    TRY(make_accumulators(builder, lanes, "carry", builder->body->type, &carry));
    TRY(build_vector(builder, carry, stmt));
    TRY(wrap_levels(builder, PART_OUTER, lanes - 1, lanes, stmt));
    const Value *start = builder->body->operands[1];
    for (int level = lanes - 1; level <= lanes; level++)
        start = value_at_step(ir, start, builder->nest->levels.items[level].var, 0);
    *stmt =
        stmt_allocate(ir, carry->buffer, stmt_pair(ir, store_lanes(builder, carry, start), *stmt));
    NestBuilder outer = *builder;
    outer.first_reduction = lanes - 1;
    return wrap_outer_levels(&outer, stmt);
}
