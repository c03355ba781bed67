#include "page/page.h"

#include "base/file.h"
#include "base/integer.h"
#include "base/version.h"
#include "page/sections.h"

#include <math.h>

/* These keep the page of a large database to a few megabytes. */
enum { MOST_SECTIONS = 100, POINTS_IN_ALL = 12000, MOST_POINTS = 1500 };

static const char style[] =
    "body{font:15px/1.5 system-ui,sans-serif;color:#23272d;background:#fff;max-width:1140px;"
    "margin:0 auto;padding:24px}\n"
    "h1{margin:0}h2{margin:40px 0 12px;padding-bottom:4px;border-bottom:2px solid #d1491c}\n"
    "h3{margin:0;overflow-wrap:anywhere}h4{margin:12px 0 0}a{color:#1f5fa8;text-decoration:none}\n"
    "nav a{margin-right:20px}section{padding:20px 0;border-bottom:1px solid #d9dce1}\n"
    ".shares{max-width:560px;margin-top:20px}\n"
    ".scroll{overflow:auto}.key{max-height:720px;margin-top:12px}.key td{padding:1px 8px}\n"
    "table{border-collapse:collapse;width:100%;font-size:14px;font-variant-numeric:tabular-nums}\n"
    "th,td{padding:4px 8px;text-align:left;white-space:nowrap;vertical-align:top;"
    "border-bottom:1px solid #e8eaed}\n"
    "th{color:#565d66;font-weight:600}.number{text-align:right}.total td{font-weight:600}\n"
    ".wrap{white-space:normal;overflow-wrap:anywhere;min-width:12em}.bad{color:#b3261e}\n"
    ".figures{display:flex;flex-wrap:wrap;gap:0 28px}.figures>*{flex:1 1 380px;min-width:0}\n"
    ".figures>figure{flex-basis:500px}figure{margin:0 0 12px}svg{width:100%;display:block}\n"
    "figcaption,.note{color:#565d66;font-size:13px;margin:4px 0;overflow-wrap:anywhere}\n"
    ".warning{background:#fff4d6;border-left:4px solid #e0a100;padding:6px 12px}\n"
    "pre,code{font:12.5px/1.4 ui-monospace,monospace}summary{cursor:pointer;font-weight:600}\n"
    "pre{background:#f5f6f8;padding:12px;margin:6px 0 10px;max-height:640px;overflow:auto}\n";

static const char *kind_warning(const char *kind)
{
    if (same_text(kind, "imported"))
        return "These times were imported from another tuner's log. They are not of kiln's code.";
    if (same_text(kind, "emulated"))
        return "These times are an emulator's. They say nothing of the speed on real hardware.";
    if (same_text(kind, "fake"))
        return "These times are fake. Nothing was run.";
    return "These times are of a kind that this kiln does not know.";
}

static bool is_unmeasured(const TaskProgress *task)
{
    return task->best && !same_text(task->kind, "measured");
}

/* `link` is the number of the row's section, or 0. */
static void add_row(Text *html, const char *tag, const char *number, const ReportRow *row, int link)
{
    text_add(html, "<%s class=\"number\">%s</%s>", tag, number, tag);
    for (int column = 0; column < REPORT_COLUMNS; column++) {
        const char *cell = escaped(html->arena, row->cells[column]);
        if (column == COLUMN_TASK && link > 0)
            cell = arena_format(html->arena, "<a href=\"#task-%d\">%s</a>", link, cell);
        const char *look = is_number_column(column) ? "number" : "";
        if (column == COLUMN_FAILURES || column == COLUMN_TASK)
            look = "wrap";
        if (column == COLUMN_DONE && same_text(cell, "failed"))
            look = "bad";
        text_add(html, "<%s class=\"%s\">%s</%s>", tag, look, cell, tag);
    }
    text_add(html, "</tr>\n");
}

static void add_table(Text *html, const Progress *progress, const Stopping *stopping,
                      const bool *has_section)
{
    ReportRow *rows = report_rows(html->arena, progress, stopping);
    bool unmeasured = false;
    text_add(html, "<div class=\"scroll\"><table>\n<tr>");
    add_row(html, "th", "#", &rows[0], 0);
    for (int i = 0; i < progress->tasks.count; i++) {
        const TaskProgress *task = &progress->tasks.items[i];
        unmeasured = unmeasured || is_unmeasured(task);
        if (task->best && !is_real_time(task->kind))
            rows[i + 1].cells[COLUMN_SPEED] = "-";
        text_add(html, "<tr>");
        add_row(html, "td", arena_format(html->arena, "%d", i + 1), &rows[i + 1],
                has_section[i] ? i + 1 : 0);
    }
    text_add(html, "<tr class=\"total\">");
    add_row(html, "td", "", &rows[progress->tasks.count + 1], 0);
    text_add(html, "</table></div>\n");
    if (unmeasured)
        text_add(html, "<p class=\"warning\">A time with its kind beside the task's name was not "
                       "measured by kiln. The total includes it.</p>\n");
}

static void add_facts(Text *html, const TaskProgress *task)
{
    Text facts = {.arena = html->arena};
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (record_value(task->best, "task", "params"), name, value) {
        text_add(&facts, "%s%s=", facts.length ? ", " : "", name);
        if (json_is_string(value)) /* an infinity, or a number that jq would change */
            text_add(&facts, "%s", json_string_value(value));
        else
            text_add(&facts, "%.10g", json_number_value(value));
    }
    const char *cpu = record_text(task->best, "task.target", "cpu");
    add_note(html, "%s%starget %s; task %s", text_string(&facts), facts.length ? "; " : "",
             cpu ? cpu : "unknown", task->id);
}

static Error add_task(Text *html, int number, const TaskProgress *task, const TaskHistory *history,
                      int points)
{
    text_add(html, "<section id=\"task-%d\"><h3>%d. %s</h3>\n", number, number,
             escaped(html->arena, task->name));
    if (task->best) {
        add_facts(html, task);
        if (is_unmeasured(task))
            text_add(html, "<p class=\"warning\">%s</p>\n", kind_warning(task->kind));
        TRY(add_search_figures(html, task, history, points));
        add_winner(html, task->best);
    } else {
        add_note(html, "It has no kernel: %s.",
                 task->failures.count > 0 ? "every candidate that was tried failed"
                                          : "no candidate has been timed");
    }
    text_add(html, "</section>\n");
    return success();
}

static double weighted_latency(const Progress *progress, const TaskProgress *task)
{
    (void)progress;
    return task->weight * task->seconds;
}

static const bool *choose_sections(Arena *arena, const Progress *progress)
{
    const int *costliest = tasks_by(arena, progress, weighted_latency);
    bool *chosen = NEW_ARRAY(arena, bool, progress->tasks.count);
    for (int i = 0; i < progress->tasks.count && i < MOST_SECTIONS; i++)
        chosen[costliest[i]] = true;
    return chosen;
}

static Error add_shares(Text *html, const Progress *progress)
{
    enum { MOST_SHARES = 16 };
    const int *costliest = tasks_by(html->arena, progress, weighted_latency);
    Bar bars[MOST_SHARES];
    int count = 0;
    for (; count < progress->tasks.count && count < MOST_SHARES; count++) {
        const TaskProgress *task = &progress->tasks.items[costliest[count]];
        double share =
            task->best ? weighted_latency(progress, task) / progress->weighted_seconds : 0;
        if (!(share > 0))
            break;
        bars[count] = (Bar){task->name, round(share * 1000) / 10};
    }
    if (count < 2)
        return success();
    text_add(html, "<div class=\"shares\">\n");
    TRY(add_bars(html, "Where the time goes",
                 "The costliest tasks, in percent of the weighted total.", bars, count));
    text_add(html, "</div>\n");
    return success();
}

static Error add_tasks(Text *html, const Progress *progress, const History *history,
                       const bool *has_section)
{
    int count = progress->tasks.count;
    if (count > MOST_SECTIONS)
        add_note(html,
                 "These are the %d tasks with the most weighted latency. `kiln report --task ID "
                 "--html F` shows any other.",
                 MOST_SECTIONS);
    for (int i = 0; i < count; i++) {
        int points = (int)smaller(MOST_POINTS, POINTS_IN_ALL / smaller(count, MOST_SECTIONS));
        if (has_section[i])
            TRY(add_task(html, i + 1, &progress->tasks.items[i], &history->tasks.items[i], points));
    }
    return success();
}

static void add_head(Text *html, const Progress *progress)
{
    long long trials = progress->trials;
    text_add(html,
             "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
             "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n"
             "<title>kiln tuning report</title>\n<style>\n%s</style></head><body>\n"
             "<h1>Tuning report</h1>\n",
             style);
    add_note(html, "%d task%s and %lld trial%s. Made by kiln " KILN_VERSION ".",
             progress->tasks.count, plural(progress->tasks.count), trials, plural(trials));
    text_add(html, "<nav><a href=\"#table\">Tuning table</a> <a href=\"#roofline\">Roofline</a> "
                   "<a href=\"#failures\">Failures</a> <a href=\"#tasks\">Tasks</a></nav>\n");
}

Error write_page(Arena *arena, const char *path, const Progress *progress, const History *history,
                 const Stopping *stopping)
{
    Text html = {.arena = arena};
    const bool *has_section = choose_sections(arena, progress);
    add_head(&html, progress);
    text_add(&html, "<h2 id=\"table\">Tuning table</h2>\n");
    add_table(&html, progress, stopping, has_section);
    TRY(add_shares(&html, progress));
    text_add(&html, "<h2 id=\"roofline\">Roofline</h2>\n");
    TRY(add_rooflines(&html, progress));
    text_add(&html, "<h2 id=\"failures\">Failures by cause</h2>\n");
    TRY(add_failures(&html, history));
    text_add(&html, "<h2 id=\"tasks\">Tasks</h2>\n");
    TRY(add_tasks(&html, progress, history, has_section));
    text_add(&html, "</body></html>\n");
    if (!same_text(path, "-"))
        return file_write(path, html.data, html.length);
    fputs(html.data, stdout);
    return success();
}
