/* Translates an Ansor record: its steps, then its annotations, then its layout option. */
#include "base/text.h"
#include "schedule/bounds.h"
#include "tvm/formats.h"
#include "tvm/numbering.h"
#include "tvm/replay.h"

/* Ansor's first months, in Unix time, when it numbered stages another way. */
enum { FIRST_RELEASED = 1590969600, RENUMBERED = 1602979200 };

static bool has_old_numbering(const json_t *record)
{
    double timestamp = json_number_value(json_object_get(logged_outcome(record), "timestamp"));
    return !json_object_get(logged_part(record, "task"), "hardware_params") &&
           timestamp >= FIRST_RELEASED && timestamp < RENUMBERED;
}

/* On a CPU, the blocks of a GPU's schedule are shared among threads, and its threads are loops. */
static Error add_mark(Replay *replay, const Stage *stage, const Loop *loop, Annotation annotation)
{
    if (annotation.mark == MARK_BIND && schedule_is_for_gpu(replay->schedule))
        return APPLY(replay, "bind %s %s %s", stage->name, loop->name, annotation.word);
    if (annotation.mark == MARK_BIND) {
        bool outermost = stage->place == PLACE_ROOT && stage->loops.items[0] == loop;
        bool shared = outermost && strstr(annotation.word, "blockIdx") && !loop->reduces;
        return shared ? APPLY(replay, "parallel %s %s", stage->name, loop->name) : success();
    }
    if (annotation.mark == MARK_VECTORIZE &&
        (loop_has_attached(replay->schedule, loop) || stage_has_mark(stage, MARK_VECTORIZE)))
        return success();
    return APPLY(replay, "%s %s %s", annotation.word, stage->name, loop->name);
}

/* From the inside out, so that of two vectorised loops the inner is kept. */
static Error add_marks(Replay *replay, const AnsorStage *stage)
{
    if (stage->scope && stage->stage->place == PLACE_AT && schedule_is_for_gpu(replay->schedule))
        TRY(APPLY(replay, "scope %s %s", stage->stage->name, stage->scope));
    for (int i = stage->iterators.count - 1; i >= 0 && stage->stage->place != PLACE_INLINE; i--) {
        const Iterator *iterator = &stage->iterators.items[i];
        if (iterator->loop && iterator->annotation)
            TRY(add_mark(replay, stage->stage, iterator->loop, annotations[iterator->annotation]));
    }
    return success();
}

/* Ansor repacks a tensor only for a reduction that reads it at plain indices. */
static bool is_free_of_layout(const Schedule *schedule, const Stage *constant)
{
    Arena *arena = schedule->ir->arena;
    bool reduced = false;
    for (int i = 0; i < schedule->stages.count && constant->rank > 1; i++) {
        const Stage *reader = schedule->stages.items[i];
        if (stage_reads(arena, reader, NULL, constant))
            return false;
        Values loads = stage_loads(arena, reader, reader->body);
        for (int j = 0; j < loads.count; j++) {
            if (loads.items[j]->buffer != constant->buffer)
                continue;
            if (loads.items[j]->uses.traits & USES_OPAQUE)
                return false;
            reduced |= reader->reducer != REDUCE_NONE;
        }
    }
    return reduced;
}

/* Constants stand for the tensors that TVM marks as free of layout. */
static Error add_layouts(Replay *replay, const json_t *logged)
{
    const Schedule *schedule = replay->schedule;
    int64_t option = layout_option(logged);
    if (option < 0 || option >= LAYOUT_COUNT)
        return failure("there is no layout option %lld", (long long)option);
    Stages constants = {0};
    for (int i = 0; i < schedule->stages.count; i++) {
        Stage *stage = schedule->stages.items[i];
        if (stage->role == ROLE_CONST && is_free_of_layout(schedule, stage))
            PUSH(replay->arena, constants, stage);
    }
    for (int i = 0; i < constants.count; i++)
        TRY(APPLY(replay, "rewrite_layout %s %s", constants.items[i]->name, layout_modes[option]));
    return success();
}

/* Ansor always clears a reduction in loops of its own. Where the sums stay in registers, kiln needs
 * none. */
static Error add_initialisations(Replay *replay)
{
    for (int i = 0; i < replay->stages.count && !schedule_is_for_gpu(replay->schedule); i++) {
        const Stage *stage = replay->stages.items[i]->stage;
        if (stage->nest && stage->reducer && tests_first_step_often(stage->nest))
            TRY(APPLY(replay, "decompose_reduction %s", stage->name));
    }
    return success();
}

static Error replay_steps(Replay *replay, const json_t *steps)
{
    for (size_t i = 0; i < json_array_size(steps); i++) {
        Error error = replay_step(replay, json_array_get(steps, i));
        if (error.failed)
            return failure("Ansor's step %zu, %.200s: %s", i,
                           json_text(replay->arena, json_array_get(steps, i),
                                     JSON_ENCODE_ANY | JSON_ENSURE_ASCII),
                           error.message);
    }
    return success();
}

Error translate_ansor(Arena *arena, const Task *task, const json_t *record, Translation *result)
{
    Replay replay = {.arena = arena, .schedule = schedule_new(arena, task), .result = result};
    PUSH(arena, result->template, "# sketch imported");
    Stages stages = ansor_stages(replay.schedule, has_old_numbering(record));
    for (int i = 0; i < stages.count; i++)
        replay_add_stage(&replay, stages.items[i], i);
    TRY(replay_steps(&replay, json_object_get(logged_part(record, "schedule"), "steps")));

    result->cause = "an annotation is refused";
    for (int i = 0; i < replay.stages.count; i++)
        TRY(add_marks(&replay, replay.stages.items[i]));
    result->cause = "the schedule is not legal for the workload";
    const json_t *logged = logged_part(record, "task");
    if (!is_gpu_kind(target_kind(arena, logged)))
        TRY(add_layouts(&replay, logged));
    TRY(infer_bounds(replay.schedule));
    TRY(add_initialisations(&replay));
    result->steps = replay.schedule->steps;
    return success();
}
