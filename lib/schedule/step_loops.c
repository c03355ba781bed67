/* Steps that reshape a stage's loops. */
#include "base/integer.h"
#include "base/text.h"
#include "schedule/step.h"

#include <inttypes.h>

Error check_unmarked(const Loop *loop)
{
    return loop->mark ? failure("loop %s is already marked by %s", loop->name, loop->marked_by)
                      : success();
}

/* Puts `added` in the place of `count` loops. What was attached to those moves to the last. */
static Error replace_loops(const Step *step, int position, int count, const Loops *added)
{
    Arena *arena = step->schedule->ir->arena;
    Stage *stage = step->stage;
    Loops loops = {0};
    for (int i = 0; i < stage->loops.count; i++) {
        for (int j = 0; i == position && j < added->count; j++)
            PUSH(arena, loops, added->items[j]);
        if (i < position || i >= position + count)
            PUSH(arena, loops, stage->loops.items[i]);
    }
    if (loops.count > MAX_LOOPS)
        return failure("a stage has at most %d loops", MAX_LOOPS);
    for (int i = 0; i < added->count; i++) {
        for (int j = 0; j < loops.count; j++) {
            if (j != position + i && same_text(loops.items[j]->name, added->items[i]->name))
                return failure("%s already has a loop %s", stage->name, loops.items[j]->name);
        }
    }
    for (int i = 0; i < step->schedule->stages.count; i++) {
        Stage *other = step->schedule->stages.items[i];
        int at = other->host == stage ? loop_position(stage, other->at) : -1;
        if (at >= position && at < position + count)
            other->at = added->items[added->count - 1];
    }
    stage->loops = loops;
    return success();
}

static Error split_loop(const Step *step, RelationKind kind, const int64_t *factors, int count)
{
    Arena *arena = step->schedule->ir->arena;
    Loop *whole = NULL;
    TRY(step_loop(step, 0, &whole));
    TRY(check_unmarked(whole));
    if (step->names.count && step->names.count != count + 1)
        return failure("the split gives %d loops, but %d are named", count + 1, step->names.count);
    Relation split = {kind, whole,
                      .factors = arena_copy(arena, factors, (size_t)count * sizeof *factors)};
    for (int i = 0; i <= count; i++) {
        Loop *part = NEW(arena, Loop);
        *part = (Loop){
            .reduces = whole->reduces, .axes = whole->axes, .unroll_limit = whole->unroll_limit};
        part->name =
            step->names.count ? step->names.items[i] : arena_format(arena, "%s.%d", whole->name, i);
        PUSH(arena, split.parts, part);
    }
    TRY(replace_loops(step, loop_position(step->stage, whole), 1, &split.parts));
    PUSH(arena, step->stage->relations, split);
    return success();
}

static RelationKind split_kind(const char *word)
{
    if (same_text(word, "even"))
        return SPLIT_EVEN;
    return same_text(word, "outer") ? SPLIT_OUTER : SPLIT_INNER;
}

Error step_split(Step *step)
{
    RelationKind kind = split_kind(step->words.items[1]);
    int first = kind == SPLIT_INNER ? 1 : 2;
    int count = step->words.count - first;
    if (count < 1 || count >= MAX_LOOPS || (kind == SPLIT_EVEN && count > 1))
        return failure("expected %s", kind == SPLIT_EVEN ? "one factor" : "from 1 to 63 factors");
    int64_t factors[MAX_LOOPS];
    for (int i = 0; i < count; i++)
        TRY(step_number(step, first + i, 1, &factors[i]));
    return split_loop(step, kind, factors, count);
}

static Error find_split(const Step *step, int stage_word, int loop_word, const Relation **split)
{
    Stage *other = NULL;
    TRY(find_stage(step->schedule, step->words.items[stage_word], &other));
    for (int i = other->relations.count - 1; i >= 0; i--) {
        *split = &other->relations.items[i];
        if ((*split)->kind == SPLIT_INNER &&
            same_text((*split)->whole->name, step->words.items[loop_word]))
            return success();
    }
    return failure("%s has no split of %s by inner factors to follow", other->name,
                   step->words.items[loop_word]);
}

static int64_t capped_product(int64_t left, int64_t right)
{
    const int64_t cap = INT64_C(1) << 52;
    return left > cap / right ? cap : left * right;
}

Error step_follow_split(Step *step)
{
    const Relation *source = NULL;
    TRY(find_split(step, 1, 2, &source));
    int known = source->parts.count - 1;
    int count = step->names.count ? step->names.count - 1 : known;
    if (count < 1 || count > known + 1)
        return failure("that split can be followed into 2 to %d loops", known + 2);
    int64_t factors[MAX_LOOPS] = {0};
    factors[count - 1] = 1;
    for (int i = 0; i < known; i++) {
        if (i < count - 1)
            factors[i] = source->factors[i];
        else
            factors[count - 1] = capped_product(factors[count - 1], source->factors[i]);
    }
    return split_loop(step, SPLIT_INNER, factors, count);
}

Error step_follow_fused_split(Step *step)
{
    RelationKind kind = same_text(step->words.items[1], "outer") ? SPLIT_OUTER : SPLIT_INNER;
    int first = kind == SPLIT_INNER ? 1 : 2;
    int64_t level = 0;
    TRY(step_number(step, first, 0, &level));
    if (first + 2 >= step->words.count)
        return failure("expected the loops whose splits to follow");
    int64_t factor = 1;
    for (int i = first + 2; i < step->words.count; i++) {
        const Relation *source = NULL;
        TRY(find_split(step, first + 1, i, &source));
        if (level >= source->parts.count - 1)
            return failure("the split of %s has no factor at level %" PRId64, source->whole->name,
                           level);
        factor = capped_product(factor, source->factors[level]);
    }
    return split_loop(step, kind, &factor, 1);
}

Error step_fuse(Step *step)
{
    Arena *arena = step->schedule->ir->arena;
    if (step->names.count > 1)
        return failure("expected one name after the arrow");
    Relation fuse = {FUSE, .whole = NEW(arena, Loop)};
    Text name = {.arena = arena};
    int first = 0;
    TRY(find_loop(step->schedule, step->stage, step->words.items[0], &first));
    fuse.whole->reduces = step->stage->loops.items[first]->reduces;
    for (int i = 0; i < step->words.count; i++) {
        Loop *part = NULL;
        TRY(step_loop(step, i, &part));
        if (loop_is_data_dependent(step->stage, part))
            return failure("the extent of %s comes from data, so it cannot be fused", part->name);
        TRY(check_unmarked(part));
        if (loop_position(step->stage, part) != first + i)
            return failure("loop %s does not lie directly inside the one before it", part->name);
        if (part->reduces != fuse.whole->reduces)
            return failure("a reduction loop cannot be fused with a spatial one");
        fuse.whole->axes |= part->axes;
        fuse.whole->unroll_limit = larger(fuse.whole->unroll_limit, part->unroll_limit);
        text_add(&name, "%s%s", i ? "." : "", part->name);
        PUSH(arena, fuse.parts, part);
    }
    fuse.whole->name = step->names.count ? step->names.items[0] : text_string(&name);
    TRY(replace_loops(step, first, fuse.parts.count, &(Loops){&fuse.whole, 1, 1}));
    PUSH(arena, step->stage->relations, fuse);
    return success();
}

/* The loops that are named change places among themselves; the others stay. */
Error step_reorder(Step *step)
{
    Stage *stage = step->stage;
    Loop *named[MAX_LOOPS] = {0};
    bool moves[MAX_LOOPS] = {0};
    for (int i = 0; i < step->words.count; i++) {
        int position = 0;
        TRY(find_loop(step->schedule, stage, step->words.items[i], &position));
        if (moves[position])
            return failure("loop %s is named twice", step->words.items[i]);
        moves[position] = true;
        named[i] = stage->loops.items[position];
    }
    for (int i = 0, next = 0; i < stage->loops.count; i++) {
        if (moves[i])
            stage->loops.items[i] = named[next++];
    }
    return success();
}
