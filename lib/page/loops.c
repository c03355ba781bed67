/* A record's loops, and the part of the page that shows a winner's. */
#include "page/sections.h"

#include "schedule/step.h"

Error loops_of_record(Arena *arena, const json_t *record, Program **program)
{
    const Task *task = NULL;
    Strings steps = {0};
    Schedule *schedule = NULL;
    TRY(task_from_record(record, &task));
    TRY(record_steps(arena, record, &steps));
    TRY(schedule_replay(arena, task, &steps, &schedule));
    return lower_schedule(schedule, LOWER_TO_LOOPS, program);
}

static void add_listing(Arena *arena, Text *html, const char *title, const char *text, bool open)
{
    text_add(html, "<details%s><summary>%s</summary><pre>%s</pre></details>\n", open ? " open" : "",
             title, escaped(arena, text));
}

void add_winner(Text *html, const json_t *best)
{
    SCOPED_ARENA(arena);
    Program *program = NULL;
    Error error = loops_of_record(&arena, best, &program);
    if (error.failed) {
        add_note(html, "The winner's loops cannot be shown: %s", error.message);
    } else {
        Text loops = {.arena = &arena};
        print_program(&loops, program);
        add_listing(&arena, html, "The winner's loops", text_string(&loops), true);
    }
    Strings steps = {0};
    if (!record_steps(&arena, best, &steps).failed && steps.count > 0) {
        Text lines = {.arena = &arena};
        for (int i = 0; i < steps.count; i++)
            text_add(&lines, "%s\n", steps.items[i]);
        add_listing(&arena, html, "Its schedule", text_string(&lines), false);
    }
    const char *source = record_text(best, "task.workload", "source");
    if (source)
        add_listing(&arena, html, "The workload", source, false);
}
