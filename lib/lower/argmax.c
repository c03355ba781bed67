/* An argmax has two accumulators: the best term so far, and its index. Each meets its terms in
 * order, so only a term that is beyond the best, or the first NaN, takes its place. One that
 * nothing has beaten holds the identity and index 0, which is right if every term is the identity.
 */
#include "lower/nest.h"

static const Value *is_number(Ir *ir, const Value *value)
{
    return type_is_float(value->type) ? value_apply(ir, OP_EQ, value, value) : value_bool(ir, true);
}

static const Stmt *update(const NestBuilder *builder, Op op, const Value *best, const Value *index)
{
    Ir *ir = builder->ir;
    const Stage *stage = builder->nest->stage;
    const Value *term = builder->body;
    const Value *loses = value_apply(ir, op == OP_MAX ? OP_LE : OP_GE, term, best);
    const Value *wins = value_blend(ir, loses, value_bool(ir, false), is_number(ir, best));
    const Value *place =
        value_cast(ir, index->type, value_index(ir, stage->axes[stage->rank].loop->value));
    bool loose = !lanes_skip_updates(builder);
    return stmt_pair(ir, nest_store(builder, index, value_blend(ir, wins, place, index), loose),
                     nest_store(builder, best, value_blend(ir, wins, term, best), loose));
}

/* Of several accumulators, those with NaN come first: their keys have the sign bit set. */
static Error finish(const NestBuilder *builder, Op op, const Value *best, const Value *index,
                    const Stmt **stmt)
{
    Ir *ir = builder->ir;
    const TypeInfo *type = &type_info[index->type];
    const Value *extreme = tile_result(builder, op, best);
    const Value *peak = NULL;
    if (extreme != best) {
        TRY(make_accumulators(builder, builder->nest->levels.count, "peak", best->type, &peak));
        const Value *highest = value_integer(ir, index->type, type->highest);
        const Value *key = value_blend(ir, value_apply(ir, OP_EQ, best, peak), index, highest);
        key = value_blend(
            ir, is_number(ir, best), key,
            value_apply(ir, OP_OR, index, value_integer(ir, index->type, type->lowest)));
        index = value_apply(ir, OP_AND, tile_result(builder, OP_MIN, key), highest);
    }
    const Value *has_terms =
        address_loads(builder->program, builder->nest, builder->nest->has_terms);
    *stmt =
        nest_store(builder, builder->element,
                   value_select(ir, has_terms, index, value_integer(ir, index->type, -1)), false);
    if (peak)
        *stmt = stmt_allocate(ir, peak->buffer,
                              stmt_pair(ir, nest_store(builder, peak, extreme, false), *stmt));
    return success();
}

Error build_argmax(const NestBuilder *builder, const Stmt **stmt)
{
    Ir *ir = builder->ir;
    int first = builder->tile;
    int end = builder->nest->levels.count;
    Op op = reducer_operation(builder->nest->stage->reducer);
    const Value *best = NULL;
    const Value *index = NULL;
    TRY(make_accumulators(builder, first, "best", builder->body->type, &best));
    TRY(make_accumulators(builder, first, "index", builder->element->type, &index));
    const Stmt *parts[PART_COUNT] = {
        [PART_START] =
            stmt_pair(ir, nest_store(builder, best, reducer_identity(ir, op, best->type), true),
                      nest_store(builder, index, value_integer(ir, index->type, 0), true)),
        [PART_UPDATE] = update(builder, op, best, index)};
    TRY(finish(builder, op, best, index, &parts[PART_FINISH]));
    NestBuilder guarded = *builder; /* `has_terms` may read memory */
    guarded.obeys[PART_FINISH] = SPATIAL_GUARDS;
    TRY(wrap_levels(builder, PART_START, first, end, &parts[PART_START]));
    TRY(wrap_levels(builder, PART_UPDATE, first, end, &parts[PART_UPDATE]));
    TRY(wrap_levels(&guarded, PART_FINISH, first, end, &parts[PART_FINISH]));
    *stmt = stmt_allocate(ir, best->buffer,
                          stmt_allocate(ir, index->buffer, stmt_block(ir, parts, PART_COUNT)));
    return success();
}
