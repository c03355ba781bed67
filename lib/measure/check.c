#include "measure/check.h"

#include "base/base64.h"
#include "base/file.h"
#include "measure/kernel.h"

/* What the calls leave of the time, but at least half, goes to the references. */
static Error check_natively(Bench *bench, const Task *task, const json_t *record, Library library,
                            double seconds, Verdict *verdict, Error *weakness)
{
    Report report;
    double calls = 2 * PLACE_COUNT * task->point_count * record_number(record, "result", "seconds");
    double third = fmax(seconds - calls, seconds / 2) / 3;
    TRY(bench_prepare(task, 0, (Effort){EFFORT_FULL, 2 * third}, bench));
    *weakness = bench->weakness;
    TRY(check_on_bench(bench, library, &report));
    if (report.verdict.passed) {
        bench->effort = (Effort){EFFORT_SECOND_PASS, third};
        TRY(bench_fill(bench, hard_data_for(record)));
        TRY(check_on_bench(bench, library, &report));
    }
    report.verdict.hurried =
        bench->hurried || report.samples[0].seconds[0] > longest_repeated_call(bench);
    *verdict = report.verdict;
    return success();
}

static Error check_under_qemu(Arena *arena, const Task *task, const json_t *model, Library library,
                              Verdict *verdict, Error *weakness)
{
    char *bytes = NULL;
    size_t length = 0;
    TRY(file_read(arena, library.path, INT32_MAX, &bytes, &length));
    json_t *record = json_pack("{si so sO s{ss ss ss}}", "v", RECORD_VERSION, "task",
                               task_to_json(task), "schedule", json_object_get(model, "schedule"),
                               "artifact", "id", id_of_bytes(bytes, length).hex, "code",
                               base64_encode(arena, bytes, length), "name", library.name);
    Error error = qemu_run_record(arena, &task->target, record, true, true, 0, weakness);
    const char *fault = record_text(record, "error", "message");
    if (json_object_get(record, "result"))
        *verdict = (Verdict){.passed = true};
    else
        *verdict = (Verdict){.kind = FAULT_UNKNOWN, .fault = failure("%s", fault ? fault : "")};
    json_decref(record);
    return error;
}

Error check_library(const Task *task, const json_t *record, const char *path, const char *name,
                    double seconds, Verdict *verdict, Error *weakness)
{
    Arena arena = {0};
    Bench bench = {0};
    Library library = {path, name, false};
    *weakness = success();
    Error error = qemu_is_needed(&task->target)
                      ? check_under_qemu(&arena, task, record, library, verdict, weakness)
                      : check_natively(&bench, task, record, library, seconds, verdict, weakness);
    bench_free(&bench);
    arena_free(&arena);
    return error;
}
