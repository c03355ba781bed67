/* What splits and fuses mean: extents flow from the axes to the loops, and values flow back. */
#include "base/integer.h"
#include "schedule/schedule.h"

/* A factor larger than what is left to split is clipped. */
static void size_parts(const Relation *split)
{
    int last = split->parts.count - 1;
    int64_t rest = split->whole->extent;
    if (split->kind == SPLIT_EVEN) {
        int64_t tiles = split->parts.items[0]->extent = ceil_divide(rest, split->factors[0]);
        split->parts.items[1]->extent = tiles ? ceil_divide(rest, tiles) : 1;
        return;
    }
    bool inner = split->kind == SPLIT_INNER;
    for (int i = 0; i < last; i++) {
        Loop *part = split->parts.items[inner ? last - i : i];
        part->extent = larger(smaller(split->factors[inner ? last - 1 - i : i], rest), 1);
        rest = ceil_divide(rest, part->extent);
    }
    split->parts.items[inner ? 0 : last]->extent = rest;
}

static Error size_whole(const Relation *fuse)
{
    Loop *whole = fuse->whole;
    whole->extent = 1;
    for (int i = 0; i < fuse->parts.count; i++) {
        if (__builtin_mul_overflow(whole->extent, fuse->parts.items[i]->extent, &whole->extent) ||
            whole->extent > INT64_C(1) << 52)
            return failure("the fused loop %s would be too long", whole->name);
    }
    return success();
}

Error stage_size_loops(Stage *stage, const int64_t *sizes)
{
    for (int i = 0; i < stage->axis_count; i++)
        stage->axes[i].loop->extent =
            sizes && i < stage->rank ? sizes[i] : stage->axes[i].var->extent;
    for (int i = 0; i < stage->relations.count; i++) {
        if (stage->relations.items[i].kind == FUSE)
            TRY(size_whole(&stage->relations.items[i]));
        else
            size_parts(&stage->relations.items[i]);
    }
    return success();
}

static void unfuse(Ir *ir, const Relation *fuse)
{
    const Index *rest = fuse->whole->value;
    for (int i = fuse->parts.count - 1; i > 0; i--) {
        Loop *part = fuse->parts.items[i];
        part->value = index_modulo(ir, rest, larger(part->extent, 1));
        rest = index_divide(ir, rest, larger(part->extent, 1));
    }
    fuse->parts.items[0]->value = rest;
}

/* The first `longer` tiles have one step more than the others. Returns the test to pass. */
static const Index *join_even(Ir *ir, const Relation *split)
{
    const Loop *tile = split->parts.items[0];
    const Index *step = split->parts.items[1]->value;
    int64_t tiles = larger(tile->extent, 1);
    int64_t size = split->whole->extent / tiles;
    int64_t longer = split->whole->extent % tiles;
    const Index *start = index_add_scaled(
        ir, index_min(ir, tile->value, index_constant(ir, longer)), tile->value, size);
    split->whole->value = index_add(ir, start, step);
    const Index *is_short =
        index_divide(ir, index_affine(ir, tile->value, 1, tiles - longer), tiles);
    return index_affine(ir, index_add(ir, is_short, step), -1, size);
}

static const Index *join_parts(Ir *ir, const Relation *split)
{
    const Index *value = split->parts.items[0]->value;
    for (int i = 1; i < split->parts.count; i++)
        value = index_add_scaled(ir, split->parts.items[i]->value, value,
                                 split->parts.items[i]->extent);
    split->whole->value = value;
    return index_affine(ir, value, -1, split->whole->extent - 1);
}

void stage_join_loops(Ir *ir, const Stage *stage, Values tests[2])
{
    for (int i = stage->relations.count - 1; i >= 0; i--) {
        const Relation *relation = &stage->relations.items[i];
        if (relation->kind == FUSE) {
            unfuse(ir, relation);
            continue;
        }
        const Value *test = value_test(ir, relation->kind == SPLIT_EVEN ? join_even(ir, relation)
                                                                        : join_parts(ir, relation));
        if (!value_is_true(test))
            PUSH(ir->arena, tests[relation->whole->reduces], test);
    }
}
