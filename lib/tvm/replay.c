/* Each of Ansor's steps, in terms of kiln's. */
#include "tvm/replay.h"

#include "base/text.h"
#include "schedule/step.h"
#include "tvm/numbering.h"

#include <inttypes.h>

/* Listing the factors of a longer loop, or into more parts, would slow every tool down. */
enum { LONGEST_TUNED = 1 << 24, MOST_TUNED_PARTS = 5 };

static const int64_t LONGEST_LENGTH = INT64_C(1) << 46;

Error replay_apply(Replay *replay, const char *step, const char *pattern)
{
    TRY(schedule_apply(replay->schedule, step));
    PUSH(replay->arena, replay->result->template, pattern ? pattern : step);
    return success();
}

static void reset_iterators(Replay *replay, AnsorStage *stage)
{
    stage->iterators = (Iterators){0};
    for (int i = 0; stage->stage->body && i < stage->stage->loops.count; i++)
        PUSH(replay->arena, stage->iterators, (Iterator){stage->stage->loops.items[i], 0});
}

AnsorStage *replay_add_stage(Replay *replay, Stage *stage, int position)
{
    AnsorStage *added = NEW(replay->arena, AnsorStage);
    added->stage = stage;
    reset_iterators(replay, added);
    PUSH(replay->arena, replay->stages, added);
    for (int i = replay->stages.count - 1; i > position; i--)
        replay->stages.items[i] = replay->stages.items[i - 1];
    replay->stages.items[position] = added;
    return added;
}

static Error find_numbered_stage(const Replay *replay, int64_t number, AnsorStage **stage)
{
    if (number < 0 || number >= replay->stages.count)
        return failure("there is no stage %" PRId64 ": the workload has %d", number,
                       replay->stages.count);
    *stage = replay->stages.items[number];
    return success();
}

static Error find_iterator(const AnsorStage *stage, int64_t number, Iterator **iterator)
{
    if (number < 0 || number >= stage->iterators.count)
        return failure("there is no loop %" PRId64 ": %s has %d", number, stage->stage->name,
                       stage->iterators.count);
    *iterator = &stage->iterators.items[number];
    return success();
}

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
    TRY(find_iterator(replay->subject, replay->numbers[2], &iterator));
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
        parts = stage->relations.items[stage->relations.count - 1].parts;
    }
    while (parts.count <= lengths->count)
        PUSH(replay->arena, parts, iterator->loop);
    replace_iterators(replay, (int)replay->numbers[2], 1, &parts);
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
static Error apply_split(Replay *replay)
{
    Lengths *lengths = &replay->splits.items[replay->splits.count - 1];
    for (int i = 0; i < replay->list.count; i++) {
        if (replay->list.items[i] < 1 || replay->list.items[i] > LONGEST_LENGTH)
            return failure("a length is from 1 to 2^46");
        PUSH(replay->arena, *lengths, plain_length(replay->arena, replay->list.items[i]));
    }
    Iterator *iterator = NULL;
    TRY(find_iterator(replay->subject, replay->numbers[2], &iterator));
    if (replay->numbers[5])
        add_tile_knob(replay, iterator->loop, lengths);
    return split(replay, lengths, replay->numbers[5]);
}

static Error find_followed(const Replay *replay, int64_t step, const Lengths **lengths)
{
    if (step < 0 || step >= replay->splits.count || replay->splits.items[step].count == 0)
        return failure("step %" PRId64 " is not an earlier SP", step);
    *lengths = &replay->splits.items[step];
    return success();
}

static Error apply_follow_split(Replay *replay)
{
    const Lengths *source = NULL;
    TRY(find_followed(replay, replay->numbers[3], &source));
    int64_t count = replay->numbers[4];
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

static Error apply_follow_fused_split(Replay *replay)
{
    int64_t level = replay->numbers[4];
    Length product = plain_length(replay->arena, 1);
    for (int i = 0; i < replay->list.count; i++) {
        const Lengths *source = NULL;
        TRY(find_followed(replay, replay->list.items[i], &source));
        if (level < 0 || level >= source->count)
            return failure("step %" PRId64 " has no length at that level", replay->list.items[i]);
        TRY(multiply(replay->arena, &product, source->items[level]));
    }
    return split(replay, &(Lengths){&product, 1, 1}, replay->numbers[5]);
}

static Error apply_reorder(Replay *replay)
{
    AnsorStage *subject = replay->subject;
    Integers order = replay->list;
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

static Error apply_fuse(Replay *replay)
{
    AnsorStage *subject = replay->subject;
    Integers fused = replay->list;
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
        whole = subject->stage->relations.items[subject->stage->relations.count - 1].whole;
    }
    replace_iterators(replay, fused.count ? (int)fused.items[0] : 0,
                      fused.count ? fused.count : subject->iterators.count, &(Loops){&whole, 1, 1});
    return success();
}

static Error apply_annotation(Replay *replay)
{
    Iterator *iterator = NULL;
    TRY(find_iterator(replay->subject, replay->numbers[2], &iterator));
    int64_t annotation = replay->numbers[3];
    if (annotation < 0 || annotation >= ANNOTATION_COUNT)
        return failure("annotation %" PRId64 " is not one that Ansor applies", annotation);
    if (iterator->annotation)
        return failure("the loop is annotated already");
    iterator->annotation = (int)annotation;
    return success();
}

static Error apply_pragma(Replay *replay)
{
    const char *prefix = "auto_unroll_max_step$";
    const char *text = replay->text;
    int64_t limit = 0;
    if (same_text(text, "debug_skip_region"))
        return failure("debug_skip_region leaves code out, so the result would be wrong");
    if (strncmp(text, prefix, strlen(prefix)) != 0 || !parse_integer(text + strlen(prefix), &limit))
        return failure("Ansor has no such pragma");
    const Stage *stage = replay->subject->stage;
    Iterator *iterator = NULL;
    if (find_iterator(replay->subject, replay->numbers[2], &iterator).failed || !iterator->loop ||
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
static Error apply_storage_align(Replay *replay)
{
    const Stage *stage = replay->subject->stage;
    Iterator *iterator = NULL;
    TRY(find_iterator(replay->subject, replay->numbers[2], &iterator));
    for (int i = 0; i < stage->rank && stage->role != ROLE_OUTPUT; i++) {
        if (stage->axes[i].loop == iterator->loop && replay->numbers[3] != 0)
            return APPLY(replay, "storage_align %s %s %" PRId64 " %" PRId64, stage->name,
                         iterator->loop->name, replay->numbers[3], replay->numbers[4]);
    }
    return success();
}

static Error apply_compute_root(Replay *replay)
{
    const Stage *stage = replay->subject->stage;
    return stage->place == PLACE_ROOT ? success() : APPLY(replay, "compute_root %s", stage->name);
}

static Error apply_compute_inline(Replay *replay)
{
    return APPLY(replay, "compute_inline %s", replay->subject->stage->name);
}

static Error apply_compute_at(Replay *replay)
{
    AnsorStage *host = NULL;
    Iterator *iterator = NULL;
    TRY(find_numbered_stage(replay, replay->numbers[2], &host));
    TRY(find_iterator(host, replay->numbers[3], &iterator));
    /* Inside a made-up loop of one step is the same as just before it. */
    const Stage *stage = iterator->loop ? host->stage : host->stage->host;
    const Loop *loop = iterator->loop ? iterator->loop : host->stage->at;
    return stage ? APPLY(replay, "compute_at %s %s %s", replay->subject->stage->name, stage->name,
                         loop->name)
                 : apply_compute_root(replay);
}

/* Applies a step that adds a stage, which Ansor puts `after` the subject, or before. */
static Error add_named_stage(Replay *replay, const char *step, const char *suffix, bool after,
                             AnsorStage **added)
{
    const char *base = arena_format(replay->arena, "%s.%s", replay->subject->stage->name, suffix);
    const char *name = base;
    Stage *stage = NULL;
    for (int number = 2; !find_stage(replay->schedule, name, &stage).failed; number++)
        name = arena_format(replay->arena, "%s%d", base, number);
    TRY(APPLY(replay, "%s -> %s", step, name));
    TRY(find_stage(replay->schedule, name, &stage));
    *added = replay_add_stage(replay, stage, (int)replay->numbers[1] + after);
    if (!after)
        reset_iterators(replay, replay->subject);
    return success();
}

/* A scope other than these is one that only TVM's back ends know, and holds the same values. */
static Error add_cache(Replay *replay, const char *step, bool after)
{
    bool known = same_text(replay->text, "shared") || same_text(replay->text, "local");
    AnsorStage *added = NULL;
    TRY(add_named_stage(replay, step, known ? replay->text : "cache", after, &added));
    added->scope = known ? replay->text : NULL;
    return success();
}

static Error apply_cache_read(Replay *replay)
{
    Text step = {.arena = replay->arena};
    text_add(&step, "cache_read %s", replay->subject->stage->name);
    for (int i = 0; i < replay->list.count; i++) {
        AnsorStage *reader = NULL;
        TRY(find_numbered_stage(replay, replay->list.items[i], &reader));
        text_add(&step, " %s", reader->stage->name);
    }
    return add_cache(replay, step.data, true);
}

/* Ansor gives the stage fresh loops, where kiln would keep the spatial ones as they are. */
static Error check_spatial_untouched(const Stage *stage)
{
    for (int i = 0; i < stage->rank; i++) {
        if (loop_position(stage, stage->axes[i].loop) != i)
            return failure("earlier steps have changed the spatial loops of %s", stage->name);
    }
    return success();
}

static Error apply_cache_write(Replay *replay)
{
    const Stage *stage = replay->subject->stage;
    TRY(check_spatial_untouched(stage));
    return add_cache(replay, arena_format(replay->arena, "cache_write %s", stage->name), false);
}

static Error apply_rfactor(Replay *replay)
{
    const Stage *stage = replay->subject->stage;
    Iterator *iterator = NULL;
    TRY(check_spatial_untouched(stage));
    TRY(find_iterator(replay->subject, replay->numbers[2], &iterator));
    if (!iterator->loop)
        return failure("that is not a reduction loop");
    Loops reduced = ansor_partial_loops(replay->arena, &stage->loops, iterator->loop);
    int64_t position = replay->numbers[3];
    AnsorStage *partial = NULL;
    TRY(add_named_stage(replay,
                        arena_format(replay->arena, "rfactor %s %s %" PRId64, stage->name,
                                     iterator->loop->name,
                                     position < 0 ? position + stage->rank + 1 : position),
                        "rf", false, &partial));
    Text order = {.arena = replay->arena};
    bool moved = false;
    for (int i = 0; i < reduced.count; i++) {
        text_add(&order, " %s", reduced.items[i]->name);
        moved |= !same_text(reduced.items[i]->name,
                            partial->stage->loops.items[partial->stage->rank + i]->name);
    }
    if (moved)
        TRY(APPLY(replay, "reorder %s%s", partial->stage->name, order.data));
    reset_iterators(replay, partial);
    return success();
}

/* A signature has a letter for each field after the name: number, list of numbers, or string. */
static const struct {
    const char *name, *signature;
    Error (*apply)(Replay *replay);
} kinds[] = {
    {"SP", "nnnln", apply_split},
    {"FSP", "nnnn", apply_follow_split},
    {"FFSP", "nnlnn", apply_follow_fused_split},
    {"RE", "nl", apply_reorder},
    {"FU", "nl", apply_fuse},
    {"AN", "nnn", apply_annotation},
    {"PR", "nns", apply_pragma},
    {"SA", "nnnn", apply_storage_align},
    {"CA", "nnn", apply_compute_at},
    {"CI", "n", apply_compute_inline},
    {"CR", "n", apply_compute_root},
    {"CHR", "nsl", apply_cache_read},
    {"CHW", "ns", apply_cache_write},
    {"RF", "nnn", apply_rfactor},
};

static bool read_field(Replay *replay, const json_t *field, char letter, int64_t *number)
{
    if (letter == 's')
        return (replay->text = json_string_value(field));
    *number = json_is_true(field);
    if (letter == 'n')
        return json_is_boolean(field) || json_whole(field, number);
    replay->list = (Integers){0};
    for (size_t i = 0; json_whole(json_array_get(field, i), number); i++)
        PUSH(replay->arena, replay->list, *number);
    return json_is_array(field) && (size_t)replay->list.count == json_array_size(field);
}

Error replay_step(Replay *replay, const json_t *step)
{
    const char *name = json_string_value(json_array_get(step, 0));
    PUSH(replay->arena, replay->splits, (Lengths){0});
    for (int i = 0; name && i < COUNT(kinds); i++) {
        if (!same_text(kinds[i].name, name))
            continue;
        replay->result->cause = arena_format(replay->arena, "a step %s cannot be applied", name);
        const char *signature = kinds[i].signature;
        bool fits = json_array_size(step) == strlen(signature) + 1;
        for (size_t at = 1; at < json_array_size(step) && fits; at++)
            fits = read_field(replay, json_array_get(step, at), signature[at - 1],
                              &replay->numbers[at]);
        if (!fits)
            return failure("its fields are not those of %s", name);
        TRY(find_numbered_stage(replay, replay->numbers[1], &replay->subject));
        return kinds[i].apply(replay);
    }
    replay->result->cause = "a step is of an unknown kind";
    return failure("Ansor has no such step");
}
