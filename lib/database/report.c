#include "database/report.h"

#include "base/text.h"

#include <inttypes.h>
#include <math.h>

static const ReportRow heading = {{"task", "id", "FLOP", "weight", "GFLOP/s", "latency",
                                   "weighted latency", "trials", "done", "failures"}};

static bool has_failed(const TaskProgress *task)
{
    return !task->best && task->failures.count > 0;
}

static bool is_done(const TaskProgress *task, const Stopping *stopping)
{
    return starts_with_any(task->id, &stopping->done) ||
           (stopping->max_errors > 0 && task->errors_in_a_row >= stopping->max_errors) ||
           (stopping->early_stopping > 0 && task->best &&
            task->trials_since_gain >= stopping->early_stopping);
}

/* Not finite if there is no time, or only an emulator's. */
static double gigaflops(const TaskProgress *task)
{
    if (task->seconds <= 0 || same_text(task->kind, "emulated"))
        return NAN;
    return task->flops / task->seconds / 1e9;
}

static const char *latency_text(Arena *arena, double seconds)
{
    if (seconds >= 1)
        return arena_format(arena, "%.3f s", seconds);
    return seconds >= 1e-3 ? arena_format(arena, "%.3f ms", seconds * 1e3)
                           : arena_format(arena, "%.3f us", seconds * 1e6);
}

static const char *failures_text(Arena *arena, const TaskProgress *task)
{
    Text text = {.arena = arena};
    for (int i = 0; i < task->failures.count; i++)
        text_add(&text, "%s%" PRId64 " %s", i > 0 ? ", " : "", task->failures.items[i].count,
                 task->failures.items[i].text);
    return task->failures.count > 0 ? text_string(&text) : "-";
}

static ReportRow task_row(Arena *arena, const TaskProgress *task, const Stopping *stopping)
{
    ReportRow row = {{task->name, arena_format(arena, "%.8s", task->id),
                      arena_format(arena, "%.4g", task->flops),
                      arena_format(arena, "%g", task->weight), "-", "-", "-",
                      arena_format(arena, "%" PRId64, task->trials),
                      is_done(task, stopping) ? "yes" : "no", failures_text(arena, task)}};
    if (has_failed(task))
        row.cells[COLUMN_DONE] = "failed";
    if (!task->best)
        return row;
    const char *kind = record_kind(task->best);
    if (kind && !same_text(kind, "warm"))
        row.cells[COLUMN_TASK] = arena_format(arena, "%s (%s)", task->name, kind);
    if (isfinite(gigaflops(task)))
        row.cells[COLUMN_SPEED] = arena_format(arena, "%.2f", gigaflops(task));
    row.cells[COLUMN_LATENCY] = latency_text(arena, task->seconds);
    row.cells[COLUMN_WEIGHTED] = latency_text(arena, task->weight * task->seconds);
    return row;
}

static ReportRow total_row(Arena *arena, const Progress *progress)
{
    ReportRow row = {{"total", "", "", "", "", "", "-",
                      arena_format(arena, "%" PRId64, progress->trials), "", ""}};
    if (progress->untimed < progress->tasks.count)
        row.cells[COLUMN_WEIGHTED] = latency_text(arena, progress->weighted_seconds);
    if (progress->untimed > 0)
        row.cells[COLUMN_FAILURES] =
            arena_format(arena, "(without %d task%s with no time)", progress->untimed,
                         progress->untimed == 1 ? "" : "s");
    return row;
}

static void add_row(Text *text, const ReportRow *row, const int *widths)
{
    for (int column = 0; column < REPORT_COLUMNS; column++) {
        text_add(text, "%*s  ", is_number_column(column) ? widths[column] : -widths[column],
                 row->cells[column]);
    }
    while (text->data[text->length - 1] == ' ')
        text->length--;
    text_add(text, "\n");
}

ReportRow *report_rows(Arena *arena, const Progress *progress, const Stopping *stopping)
{
    LIST(ReportRow) rows = {0};
    PUSH(arena, rows, heading);
    for (int i = 0; i < progress->tasks.count; i++)
        PUSH(arena, rows, task_row(arena, &progress->tasks.items[i], stopping));
    PUSH(arena, rows, total_row(arena, progress));
    return rows.items;
}

const char *report_table(Arena *arena, const Progress *progress, const Stopping *stopping)
{
    const ReportRow *rows = report_rows(arena, progress, stopping);
    int count = progress->tasks.count + 2;
    int widths[REPORT_COLUMNS] = {0};
    for (int i = 0; i < count; i++) {
        for (int column = 0; column < REPORT_COLUMNS; column++) {
            int width = (int)strlen(rows[i].cells[column]);
            widths[column] = width > widths[column] ? width : widths[column];
        }
    }
    Text text = {.arena = arena};
    for (int i = 0; i < count; i++)
        add_row(&text, &rows[i], widths);
    return text_string(&text);
}

/* Jansson gives NULL for what is not finite, and "o?" packs that as null. */
static json_t *task_json(const TaskProgress *task, const Stopping *stopping)
{
    json_t *failures = json_object();
    for (int i = 0; i < task->failures.count; i++)
        json_object_set_new(failures, task->failures.items[i].text,
                            json_integer(task->failures.items[i].count));
    double seconds = task->best ? task->seconds : NAN;
    const json_t *fields = json_object_get(task->best, "task");
    return json_pack(
        "{s:s, s:s, s:s, s:f, s:f, s:s?, s:o?, s:o?, s:o?, s:I, s:I, s:I, s:o, s:b, s:b, s:O?, "
        "s:O?}",
        "name", task->name, "id", task->id, "family", task->family, "flops", task->flops, "weight",
        task->weight, "kind", task->best ? task->kind : NULL, "gflops", json_real(gigaflops(task)),
        "seconds", json_real(seconds), "weighted_seconds", json_real(task->weight * seconds),
        "trials", (json_int_t)task->trials, "trials_since_gain",
        (json_int_t)task->trials_since_gain, "errors_in_a_row", (json_int_t)task->errors_in_a_row,
        "failures", failures, "failed", has_failed(task), "done", is_done(task, stopping), "params",
        json_object_get(fields, "params"), "target", json_object_get(fields, "target"));
}

json_t *report_json(const Progress *progress, const Stopping *stopping)
{
    json_t *tasks = json_array();
    for (int i = 0; i < progress->tasks.count; i++)
        json_array_append_new(tasks, task_json(&progress->tasks.items[i], stopping));
    return json_pack("{s:o, s:{s:o?, s:I, s:i}}", "tasks", tasks, "total", "weighted_seconds",
                     json_real(progress->weighted_seconds), "trials", (json_int_t)progress->trials,
                     "untimed_tasks", progress->untimed);
}

const char *report_next(Arena *arena, const Progress *progress, const Stopping *stopping)
{
    const int *steepest = tasks_by(arena, progress, progress_gradient);
    Text text = {.arena = arena};
    for (int i = 0; i < progress->tasks.count; i++) {
        const TaskProgress *task = &progress->tasks.items[steepest[i]];
        if (task->best && !is_done(task, stopping))
            text_add(&text, "%s\n", task->id);
    }
    return text_string(&text);
}
