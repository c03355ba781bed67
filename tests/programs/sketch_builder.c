/* usage: sketch_builder UNROLLED_AXIS < TASK
 * Writes a sketch for the last stage of a task, and prints it with what its live schedule refused.
 */
#include "sketch/builder.h"

#include <stdio.h>
#include <stdlib.h>

static Error write_sketch(Arena *arena, const Task *task, int unrolled, Sketches *sketches)
{
    Builder start = builder_start(arena, task);
    const Stages *stages = &start.draft->live->stages;
    const Stage *stage = stages->items[stages->count - 1];
    KnobRef width = sketch_number_knob(start, stage, "columns", NUMBERS(8, 16));
    LoopRef lanes = sketch_split_inner(start, axis_loop(stage, 1), chosen(width), ".in");

    /* A fork's steps must not reach the draft that it came from. */
    sketch_unroll(builder_fork(start), LOOPS(lanes));

    Builder later = {start.draft, .section = SECTION_PACKS};
    sketch_unroll(later, LOOPS(unrolled < 0 ? lanes : axis_loop(stage, unrolled)));
    sketch_vectorize(when(start, width, "8"), lanes);
    return builder_finish(start, "trial", 1, sketches);
}

int main(int argc, char **argv)
{
    Arena arena = {0};
    json_t *record = json_loadf(stdin, 0, NULL);
    const Task *task = NULL;
    Sketches sketches = {0};
    if (argc != 2 || task_from_record(record, &task).failed ||
        write_sketch(&arena, task, (int)strtol(argv[1], NULL, 10), &sketches).failed)
        return 2;
    const Sketch *sketch = &sketches.items[0];
    for (int i = 0; i < sketch->template->source.count; i++)
        puts(sketch->template->source.items[i]);
    if (sketch->refusal)
        printf("refused: %s\n", sketch->refusal);
    json_decref(record);
    arena_free(&arena);
    return 0;
}
