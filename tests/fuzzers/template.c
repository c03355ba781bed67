/* Templates: their knobs and conditions, and the steps that some of their points give. */
// folders: schedule ir task target workload store base
// seeds: examples/*.template tests/fixtures/*/*.template tests/fixtures/*/*.steps
#include "schedule/template.h"

#include "base/file.h"
#include "fuzzer.h"
#include "schedule/step.h"
#include "task/task.h"

static const char source[] = "input A: f32[24, 20]\n"
                             "const B: f32[20, 32]\n"
                             "let C: f32[i < 24, j < 32] = sum over k < 20: A[i, k] * B[k, j]\n"
                             "output Y: f32[i < 24, j < 32] = max(C[i, j], 0)\n";

static const Task *fixed_task(void)
{
    static Arena arena;
    static Task task;
    static json_t *json;
    if (!json) {
        Target target;
        REQUIRE(accepted(target_from_name(&arena, "x86-64-v3", &target)));
        json = json_pack("{s:{s:s}, s:o}", "workload", "source", source, "target",
                         target_to_json(&target));
        REQUIRE(accepted(task_from_json(&arena, json, &task)));
    }
    return &task;
}

static void replay_point(Arena *arena, const Template *template, int64_t index)
{
    Point point = template_point(arena, template, index);
    for (int i = 0; i < template->knobs.count; i++) {
        const Knob *knob = &template->knobs.items[i];
        json_t *value = knob_to_json(arena, knob, point[i]);
        int64_t choice = 0;
        knob_nearest(arena, knob, value, &choice);
        json_decref(value);
    }
    Strings steps = {0};
    Schedule *schedule = NULL;
    if (!accepted(template_steps(arena, template, point, &steps)))
        return;
    Error refusal = schedule_replay(arena, fixed_task(), &steps, &schedule);
    if (!accepted(refusal))
        REQUIRE(!accepted(template_locate(arena, template, point, refusal)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Arena arena = {0};
    char *text = NULL;
    if (accepted(file_read_text(&arena, input_file(data, size), size, &text))) {
        Strings lines = split_lines(&arena, text);
        Template *template = NULL;
        if (accepted(template_parse(&arena, fixed_task(), "fuzzed", &lines, &template))) {
            int64_t count = template_count(template);
            replay_point(&arena, template, 0);
            if (count > 1)
                replay_point(&arena, template, count - 1);
        }
    }
    arena_free(&arena);
    return 0;
}
