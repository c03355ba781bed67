/* Ansor's steps on a stage's loops, in terms of kiln's. */
#include "base/text.h"
#include "schedule/step.h"
#include "tvm/numbering.h"
#include "tvm/replay.h"

#include <inttypes.h>

/* Listing the factors of a longer loop, or into more parts, would slow every tool down. */
enum { LONGEST_TUNED = 1 << 24, MOST_TUNED_PARTS = 5 };

static const int64_t LONGEST_LENGTH = INT64_C(1) << 46;

static void replace_iterators(Replay *replay, int first, int count, const Loops *loops)
{
    Iterators old = replay->subject->iterators;
    Iterators iterators = {0};
    for (int i = 0; i < first; i++)
        PUSH(replay->arena, iterators, old.items[i]);
    for (int i = 0; i < loops->count; i++)
        PUSH(replay->arena, iterators, (Iterator){loops->items[i], 0});
    for (int i = first + count; i < old.count; i++)
        PUSH(replay->arena, iterators, old.items[i]);
    replay->subject->iterators = iterators;
}

static const Relation *last_relation(const Stage *stage)
{
    return &stage->relations.items[stage->relations.count - 1];
}

static Length plain_length(Arena *arena, int64_t value)
{
    return (Length){value, arena_format(arena, "%" PRId64, value)};
}

static Error multiply(Arena *arena, Length *product, Length factor)
{
    if (factor.value > LONGEST_LENGTH / product->value)
        return failure("the lengths are too large");
    product->value *= factor.value;
    product->word = same_text(product->word, "1")
                        ? factor.word
                        : arena_format(arena, "%s*%s", product->word, factor.word);
    return success();
}

static Error split(Replay *replay, const Lengths *lengths, bool inner)
{
    const Stage *stage = replay->subject->stage;
    Iterator *iterator = NULL;
    TRY(find_iterator(replay->subject, number_at(replay, 2), &iterator));
    if (replay->subject->iterators.count + lengths->count > MAX_LOOPS)
        return failure("a stage has at most %d loops", MAX_LOOPS);
    Loops parts = {0};
    if (iterator->loop && lengths->count > 0) {
        Text step = {.arena = replay->arena};
        Text pattern = {.arena = replay->arena};
        text_add(&step, "split %s %s%s", stage->name, iterator->loop->name, inner ? "" : " outer");
        text_add(&pattern, "%s", text_string(&step));
        for (int i = 0; i < lengths->count; i++) {
            text_add(&step, " %" PRId64, lengths->items[i].value);
            text_add(&pattern, " %s", lengths->items[i].word);
        }
        TRY(replay_apply(replay, text_string(&step), text_string(&pattern)));
        parts = last_relation(stage)->parts;
    }
    while (parts.count <= lengths->count)
        PUSH(replay->arena, parts, iterator->loop);
    replace_iterators(replay, (int)number_at(replay, 2), 1, &parts);
    return success();
}

/* Where the lengths divide the loop, as Ansor's own do, a knob stands for them. */
static void add_tile_knob(Replay *replay, const Loop *loop, Lengths *lengths)
{
    Stage *stage = replay->subject->stage;
    if (!loop || stage->place != PLACE_ROOT || loop_is_data_dependent(stage, loop) ||
        stage_size_loops(stage, NULL).failed || loop->extent < 2 || loop->extent > LONGEST_TUNED ||
        lengths->count == 0 || lengths->count >= MOST_TUNED_PARTS)
        return;
    int64_t rest = loop->extent;
    for (int i = 0; i < lengths->count; i++) {
        if (rest % lengths->items[i].value != 0)
            return;
        rest /= lengths->items[i].value;
    }
    const char *name = arena_format(replay->arena, "tile/%d", replay->splits.count - 1);
    PUSH(replay->arena, replay->result->template,
         arena_format(replay->arena, "knob %s = factors(%" PRId64 ", %d)", name, loop->extent,
                      lengths->count + 1));
    json_t *value = json_pack("[I]", (json_int_t)rest);
    for (int i = 0; i < lengths->count; i++) {
        json_array_append_new(value, json_integer(lengths->items[i].value));
        lengths->items[i].word = arena_format(replay->arena, "%s[%d]", name, i + 1);
    }
    json_object_set_new(replay->result->knobs, name, value);
}

/* The extent that the step states goes stale as Ansor searches, so it is never used. */
Error apply_split(Replay *replay)
{
    Integers given = list_at(replay, 4);
    Lengths *lengths = &replay->splits.items[replay->splits.count - 1];
    for (int i = 0; i < given.count; i++) {
        if (given.items[i] < 1 || given.items[i] > LONGEST_LENGTH)
            return failure("a length is from 1 to 2^46");
        PUSH(replay->arena, *lengths, plain_length(replay->arena, given.items[i]));
    }
    Iterator *iterator = NULL;
    TRY(find_iterator(replay->subject, number_at(replay, 2), &iterator));
    if (number_at(replay, 5))
        add_tile_knob(replay, iterator->loop, lengths);
    return split(replay, lengths, number_at(replay, 5));
}

static Error find_followed(const Replay *replay, int64_t step, const Lengths **lengths)
{
    if (step < 0 || step >= replay->splits.count || replay->splits.items[step].count == 0)
        return failure("step %" PRId64 " is not an earlier SP", step);
    *lengths = &replay->splits.items[step];
    return success();
}

Error apply_follow_split(Replay *replay)
{
    const Lengths *source = NULL;
    TRY(find_followed(replay, number_at(replay, 3), &source));
    int64_t count = number_at(replay, 4);
    if (count < 1 || count > source->count + 1)
        return failure("that split can be followed by 1 to %d lengths", source->count + 1);
    Lengths lengths = {0};
    Length rest = plain_length(replay->arena, 1);
    for (int i = 0; i < source->count; i++) {
        if (i < count - 1)
            PUSH(replay->arena, lengths, source->items[i]);
        else
            TRY(multiply(replay->arena, &rest, source->items[i]));
    }
    PUSH(replay->arena, lengths, rest);
    return split(replay, &lengths, true);
}

Error apply_follow_fused_split(Replay *replay)
{
    Integers sources = list_at(replay, 3);
    int64_t level = number_at(replay, 4);
    Length product = plain_length(replay->arena, 1);
    for (int i = 0; i < sources.count; i++) {
        const Lengths *source = NULL;
        TRY(find_followed(replay, sources.items[i], &source));
        if (level < 0 || level >= source->count)
            return failure("step %" PRId64 " has no length at that level", sources.items[i]);
        TRY(multiply(replay->arena, &product, source->items[level]));
    }
    return split(replay, &(Lengths){&product, 1, 1}, number_at(replay, 5));
}

Error apply_reorder(Replay *replay)
{
    AnsorStage *subject = replay->subject;
    Integers order = list_at(replay, 2);
    if (order.count != subject->iterators.count)
        return failure("it lists %d loops, and %s has %d", order.count, subject->stage->name,
                       subject->iterators.count);
    Iterators reordered = {0};
    Text names = {.arena = replay->arena};
    for (int i = 0; i < order.count; i++) {
        Iterator *iterator = NULL;
        TRY(find_iterator(subject, order.items[i], &iterator));
        PUSH(replay->arena, reordered, *iterator);
        if (iterator->loop)
            text_add(&names, " %s", iterator->loop->name);
    }
    subject->iterators = reordered;
    return names.length ? APPLY(replay, "reorder %s%s", subject->stage->name, names.data)
                        : success();
}

Error apply_fuse(Replay *replay)
{
    AnsorStage *subject = replay->subject;
    Integers fused = list_at(replay, 2);
    Text names = {.arena = replay->arena};
    Loop *whole = NULL;
    int real = 0;
    for (int i = 0; i < fused.count; i++) {
        Iterator *iterator = NULL;
        TRY(find_iterator(subject, fused.items[i], &iterator));
        if (fused.items[i] != fused.items[0] + i)
            return failure("the loops are not consecutive");
        if (iterator->loop) {
            whole = iterator->loop;
            text_add(&names, " %s", whole->name);
            real++;
        }
    }
    if (real > 1) {
        TRY(APPLY(replay, "fuse %s%s", subject->stage->name, names.data));
        whole = last_relation(subject->stage)->whole;
    }
    replace_iterators(replay, fused.count ? (int)fused.items[0] : 0,
                      fused.count ? fused.count : subject->iterators.count, &(Loops){&whole, 1, 1});
    return success();
}

Error apply_annotation(Replay *replay)
{
    Iterator *iterator = NULL;
    TRY(find_iterator(replay->subject, number_at(replay, 2), &iterator));
    int64_t annotation = number_at(replay, 3);
    if (annotation < 0 || annotation >= ANNOTATION_COUNT)
        return failure("annotation %" PRId64 " is not one that Ansor applies", annotation);
    if (iterator->annotation)
        return failure("the loop is annotated already");
    iterator->annotation = (int)annotation;
    return success();
}

Error apply_pragma(Replay *replay)
{
    const char *prefix = "auto_unroll_max_step$";
    const char *text = json_string_value(step_field(replay, 3));
    int64_t limit = 0;
    if (same_text(text, "debug_skip_region"))
        return failure("debug_skip_region leaves code out, so the result would be wrong");
    if (strncmp(text, prefix, strlen(prefix)) != 0 || !parse_integer(text + strlen(prefix), &limit))
        return failure("Ansor has no such pragma");
    const Stage *stage = replay->subject->stage;
    Iterator *iterator = NULL;
    if (find_iterator(replay->subject, number_at(replay, 2), &iterator).failed || !iterator->loop ||
        stage->place == PLACE_INLINE)
        return success();
    limit = limit < 0 ? 0 : limit;
    const char *start = arena_format(replay->arena, "pragma %s %s auto_unroll_max_step",
                                     stage->name, iterator->loop->name);
    const char *knob = arena_format(replay->arena, "unroll/%d", replay->splits.count - 1);
    bool usual = limit == 0 || limit == 16 || limit == 64 || limit == 512;
    PUSH(replay->arena, replay->result->template,
         arena_format(replay->arena, "knob %s = choice(0, 16, 64, 512%s)", knob,
                      usual ? "" : arena_format(replay->arena, ", %" PRId64, limit)));
    json_object_set_new(replay->result->knobs, knob, json_integer(limit));
    return replay_apply(replay, arena_format(replay->arena, "%s %" PRId64, start, limit),
                        arena_format(replay->arena, "%s %s", start, knob));
}

/* In TVM too, it bears only on a dimension of a buffer that the kernel allocates. */
Error apply_storage_align(Replay *replay)
{
    const Stage *stage = replay->subject->stage;
    Iterator *iterator = NULL;
    TRY(find_iterator(replay->subject, number_at(replay, 2), &iterator));
    for (int i = 0; i < stage->rank && stage->role != ROLE_OUTPUT; i++) {
        if (stage->axes[i].loop == iterator->loop && number_at(replay, 3) != 0)
            return APPLY(replay, "storage_align %s %s %" PRId64 " %" PRId64, stage->name,
                         iterator->loop->name, number_at(replay, 3), number_at(replay, 4));
    }
    return success();
}
