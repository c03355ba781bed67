/* Reads one of Ansor's steps, and hands it to the function for its kind. */
#include "tvm/replay.h"

#include "base/text.h"
#include "schedule/step.h"

#include <inttypes.h>

Error replay_apply(Replay *replay, const char *step, const char *pattern)
{
    TRY(schedule_apply(replay->schedule, step));
    PUSH(replay->arena, replay->result->template, pattern ? pattern : step);
    return success();
}

void reset_iterators(Replay *replay, AnsorStage *stage)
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

const json_t *step_field(const Replay *replay, size_t position)
{
    return json_array_get(replay->step, position);
}

/* Checked already, by the step's signature. */
int64_t number_at(const Replay *replay, size_t position)
{
    int64_t number = json_is_true(step_field(replay, position));
    json_whole(step_field(replay, position), &number);
    return number;
}

Integers list_at(const Replay *replay, size_t position)
{
    return key_numbers(replay->arena, step_field(replay, position));
}

Error find_numbered_stage(const Replay *replay, int64_t number, AnsorStage **stage)
{
    if (number < 0 || number >= replay->stages.count)
        return failure("there is no stage %" PRId64 ": the workload has %d", number,
                       replay->stages.count);
    *stage = replay->stages.items[number];
    return success();
}

Error find_iterator(const AnsorStage *stage, int64_t number, Iterator **iterator)
{
    if (number < 0 || number >= stage->iterators.count)
        return failure("there is no loop %" PRId64 ": %s has %d", number, stage->stage->name,
                       stage->iterators.count);
    *iterator = &stage->iterators.items[number];
    return success();
}

/* A signature has a letter for each field after the stage: number, list of numbers, or string. */
static const struct {
    const char *name, *signature;
    Error (*apply)(Replay *replay);
} kinds[] = {
    {"SP", "nnln", apply_split},
    {"FSP", "nnn", apply_follow_split},
    {"FFSP", "nlnn", apply_follow_fused_split},
    {"RE", "l", apply_reorder},
    {"FU", "l", apply_fuse},
    {"AN", "nn", apply_annotation},
    {"PR", "ns", apply_pragma},
    {"SA", "nnn", apply_storage_align},
    {"CA", "nn", apply_compute_at},
    {"CI", "", apply_compute_inline},
    {"CR", "", apply_compute_root},
    {"CHR", "sl", apply_cache_read},
    {"CHW", "s", apply_cache_write},
    {"RF", "nn", apply_rfactor},
};

static bool fits_letter(const json_t *json, char letter)
{
    int64_t number = 0;
    if (letter == 's')
        return json_is_string(json);
    if (letter == 'n')
        return json_is_boolean(json) || json_whole(json, &number);
    for (size_t i = 0; i < json_array_size(json); i++) {
        if (!json_whole(json_array_get(json, i), &number))
            return false;
    }
    return json_is_array(json);
}

static bool fits_signature(const json_t *step, const char *signature)
{
    bool fits =
        json_array_size(step) == strlen(signature) + 2 && fits_letter(json_array_get(step, 1), 'n');
    for (size_t i = 0; signature[i]; i++)
        fits = fits && fits_letter(json_array_get(step, i + 2), signature[i]);
    return fits;
}

Error replay_step(Replay *replay, const json_t *step)
{
    const char *name = json_string_value(json_array_get(step, 0));
    replay->step = step;
    PUSH(replay->arena, replay->splits, (Lengths){0});
    for (int i = 0; name && i < COUNT(kinds); i++) {
        if (!same_text(kinds[i].name, name))
            continue;
        replay->result->cause = arena_format(replay->arena, "a step %s cannot be applied", name);
        if (!fits_signature(step, kinds[i].signature))
            return failure("its fields are not those of %s", name);
        TRY(find_numbered_stage(replay, number_at(replay, 1), &replay->subject));
        return kinds[i].apply(replay);
    }
    replay->result->cause = "a step is of an unknown kind";
    return failure("Ansor has no such step");
}
