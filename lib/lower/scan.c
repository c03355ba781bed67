/* A scan goes a vector at a time, and carries the last lane to the next:
 *
 *     S.carry = start
 *     for vectors:
 *         vector l: S.run[l] = scan(term, S.carry, gain)
 *         vector l: S[...] = S.run[l]
 *         S.carry = S.run[the last lane]
 */
#include "lower/nest.h"

Error build_scan(const NestBuilder *builder, const Stmt **stmt)
{
    Ir *ir = builder->ir;
    const Value *scan = builder->body;
    int lanes = builder->nest->levels.count - 1;
    const Level *levels = builder->nest->levels.items;
    const Value *carry = NULL;
    const Value *run = NULL;
    TRY(make_accumulators(builder, lanes + 1, "carry", scan->type, &carry));
    TRY(make_accumulators(builder, lanes, "run", scan->type, &run));

    /* A lane that a guard turns away changes nothing. */
    const Value *term = scan->operands[0];
    const Value *gain = scan->operands[2];
    Values guards = guards_at(builder, PART_OUTER, lanes);
    for (int i = guards.count - 1; i >= 0; i--) {
        term = value_select(ir, guards.items[i], term, reducer_identity(ir, scan->op, scan->type));
        if (gain)
            gain = value_select(ir, guards.items[i], gain,
                                reducer_identity(ir, gain_operation(scan->op), scan->type));
    }
    const Value *scanned =
        value_scan(ir, scan->op, term, carry, gain, index_var(ir, levels[lanes].var));
    const Stmt *steps[] = {
        level_loop(builder, lanes, LOOP_VECTOR, &(Values){0},
                   nest_store(builder, run, scanned, true)),
        level_loop(builder, lanes, LOOP_VECTOR, &guards,
                   nest_store(builder, builder->element,
                              value_cast(ir, builder->element->type, run), false)),
        nest_store(builder, carry,
                   value_at_step(ir, run, levels[lanes].var, levels[lanes].var->extent - 1),
                   false)};
    *stmt = stmt_allocate(ir, run->buffer, stmt_block(ir, steps, COUNT(steps)));
    TRY(wrap_levels(builder, PART_OUTER, lanes - 1, lanes, stmt));

    const Value *start = scan->operands[1];
    for (int level = lanes - 1; level <= lanes; level++)
        start = value_at_step(ir, start, levels[level].var, 0);
    *stmt = stmt_allocate(ir, carry->buffer,
                          stmt_pair(ir, nest_store(builder, carry, start, false), *stmt));
    NestBuilder outer = *builder;
    outer.first_reduction = lanes - 1;
    return wrap_outer_levels(&outer, stmt);
}
