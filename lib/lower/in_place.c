/* Reductions without accumulators: the elements are cleared, and each term goes straight to one. */
#include "base/text.h"
#include "lower/nest.h"

static const Stmt *scatter_term(const NestBuilder *builder, Op op)
{
    const Nest *nest = builder->nest;
    const Value *bin = address_loads(builder->program, nest, nest->scatter.target);
    return stmt_if(
        builder->ir, address_loads(builder->program, nest, nest->scatter.condition),
        nest_store(builder, bin, value_apply(builder->ir, op, bin, builder->body), false), NULL);
}

/* Adds v x exp(k). Of the sum so far and the term, the one with the lower key is scaled down. */
static const Stmt *merge_term(const NestBuilder *builder, const Value *highest)
{
    Ir *ir = builder->ir;
    const Value *sum = builder->element;
    const Value *part = builder->body->operands[0];
    const Value *key = builder->body->operands[1]->operands[0];
    const Value *rises = value_apply(ir, OP_GT, key, highest);
    const Value *top = value_select(ir, rises, key, highest);
    const Value *gap = value_apply(ir, OP_SUB, value_select(ir, rises, highest, key), top);
    const Value *scale =
        value_apply(ir, OP_EXP, value_apply(ir, OP_MUL, gap, builder->nest->stage->rate), NULL);
    const Value *lower = value_apply(ir, OP_MUL, value_select(ir, rises, sum, part), scale);
    const Value *merged = value_fused_sum(ir, value_select(ir, rises, part, sum), lower);
    return stmt_pair(ir, nest_store(builder, sum, merged, false),
                     nest_store(builder, highest, top, false));
}

Error build_in_place(const NestBuilder *builder, const Stmt **stmt)
{
    Ir *ir = builder->ir;
    const Stage *stage = builder->nest->stage;
    const Value *element = builder->element;
    Op op = reducer_operation(stage->reducer);
    const Stmt *clear =
        nest_store(builder, element, reducer_identity(ir, op, element->type), false);
    Buffer *keys = NULL;
    if (stage->rate) {
        keys = arena_copy(ir->arena, stage->buffer, sizeof *keys);
        keys->name = arena_format(ir->arena, "%s.keys", stage->name);
        const Value *highest = value_load(ir, keys, element->indices, element->index_count);
        clear = stmt_pair(ir, clear,
                          nest_store(builder, highest, lowest_finite(ir, element->type), false));
        *stmt = merge_term(builder, highest);
    } else {
        *stmt = scatter_term(builder, op);
    }
    int end = builder->nest->levels.count;
    TRY(wrap_levels(builder, PART_CLEAR, builder->first_reduction, end, &clear));
    TRY(wrap_levels(builder, PART_OUTER, builder->first_reduction, end, stmt));
    *stmt = stmt_pair(ir, clear, *stmt);
    TRY(wrap_outer_levels(builder, stmt));
    *stmt = keys ? stmt_allocate(ir, keys, *stmt) : *stmt;
    return success();
}
