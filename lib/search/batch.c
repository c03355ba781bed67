#include "search/batch.h"

#include "schedule/step.h"

/* Fruitless draws in a row, beyond a few for each candidate found, after which a space counts as
 * used up. */
enum { PATIENCE = 300 };

/* Returns whether the steps are new. */
static bool note_steps(Batch *batch, const Strings *steps)
{
    size_t before = json_object_size(batch->seen);
    json_object_set_new(batch->seen, steps_id(steps).hex, json_true());
    return json_object_size(batch->seen) > before;
}

static Error write_candidate(Batch *batch, Arena *arena, const Origin *origin, const Strings *steps,
                             Error refusal)
{
    if (refusal.failed && batch->invalid++ == 0)
        batch->refusal = refusal;
    if (refusal.failed && !batch->exhaustive)
        return success();
    json_t *record = candidate_new(arena, batch->base, origin, steps);
    if (refusal.failed)
        record_fail(record, PIPE_SAMPLE, FAULT_INVALID_SCHEDULE, refusal.message);
    else
        batch->written++;
    Error error = record_write(record);
    json_decref(record);
    return error;
}

Error batch_offer_steps(Batch *batch, Arena *arena, const Origin *origin, const Strings *steps)
{
    if (!batch->exhaustive && !note_steps(batch, steps))
        return success();
    Schedule *schedule = NULL;
    Error refusal =
        batch->trusting ? success() : schedule_replay(arena, batch->task, steps, &schedule);
    if (refusal.failed && origin->template)
        refusal = template_locate(arena, origin->template, origin->point, refusal);
    return write_candidate(batch, arena, origin, steps, refusal);
}

Error batch_offer(Batch *batch, Arena *arena, const Origin *origin)
{
    Strings steps = {0};
    Error error = template_steps(arena, origin->template, origin->point, &steps);
    return error.failed ? write_candidate(batch, arena, origin, &steps, error)
                        : batch_offer_steps(batch, arena, origin, &steps);
}

void batch_exclude(Batch *batch, Arena *arena, const Origin *origin)
{
    Strings steps = {0};
    if (!template_steps(arena, origin->template, origin->point, &steps).failed)
        note_steps(batch, &steps);
}

Error batch_fill(Batch *batch, int64_t wanted, Drawer *draw, void *context)
{
    for (int64_t fruitless = 0;
         batch->written < wanted && fruitless < PATIENCE + (4 * batch->written);) {
        int64_t before = batch->written;
        Arena arena = {0};
        Error error = draw(batch, &arena, context);
        arena_free(&arena);
        TRY(error);
        fruitless = batch->written > before ? 0 : fruitless + 1;
    }
    return success();
}
