#include "tvm/importer.h"

#include "base/text.h"
#include "database/spool.h"
#include "record/skim.h"
#include "tvm/formats.h"
#include "tvm/tasks.h"
#include "tvm/translate.h"

#include <inttypes.h>

typedef struct {
    const char *cause;
    const char *example; /* or NULL */
    int64_t count;
} Untranslated;

/* A record that waits until all the keys are known. */
typedef struct {
    Spooled text;
    int64_t line;
} Waiting;

typedef struct {
    Arena *arena;
    Importing *options;
    bool translates;
    LoggedTasks logged;
    Spool spool;
    LIST(Waiting) waiting;
    int64_t translated;
    LIST(Untranslated) causes;
} Importer;

static Error take_record(Arena *arena, json_t *record, void *context)
{
    Importer *importer = context;
    if (!importer->translates && !importer->options->list_keys)
        return record_write(record);
    find_logged_task(&importer->logged, record)->records++;
    if (!importer->translates)
        return success();
    const Stream *stream = &importer->options->logs.stream;
    const char *text = json_text(arena, record, JSON_COMPACT);
    Waiting waiting = {.line = stream->line};
    TRY(spool_put(&importer->spool, text, strlen(text), stream->file, -1, &waiting.text));
    PUSH(importer->arena, importer->waiting, waiting);
    return success();
}

static void count_cause(Importer *importer, const char *cause, const char *where,
                        const char *detail)
{
    int place = 0;
    while (place < importer->causes.count && !same_text(importer->causes.items[place].cause, cause))
        place++;
    if (place == importer->causes.count) {
        Arena *arena = importer->arena;
        PUSH(arena, importer->causes,
             (Untranslated){arena_format(arena, "%s", cause),
                            *detail ? arena_format(arena, "%s: %s", where, detail) : NULL, 0});
    }
    importer->causes.items[place].count++;
}

static Error translate(Arena *arena, const LoggedTask *task, const json_t *record,
                       Translation *result)
{
    const MappedTask *mapped = &task->mapped;
    if (has_format(record, "metaschedule")) {
        result->cause = "MetaSchedule's traces are not translated";
        return failure("%s", "");
    }
    if (!mapped->task) {
        result->cause = task->cause;
        return failure("%s", task->detail ? task->detail : "");
    }
    if (!json_object_get(record, "schedule"))
        return success();
    if (has_format(record, "ansor"))
        return translate_ansor(arena, mapped->task, record, result);
    if (mapped->template)
        return translate_autotvm(arena, mapped->task, mapped->template, record, result);
    result->cause = "an AutoTVM config needs --template";
    return failure("%s", "");
}

static void set_schedule(json_t *record, const Translation *result)
{
    json_t *logged = json_incref(logged_part(record, "schedule"));
    json_t *schedule = json_pack("{s:s}", "id", "");
    json_object_set_new(record, "schedule", schedule);
    if (result->template.count > 0 && json_object_size(result->knobs) > 0) {
        json_t *lines = json_array();
        for (int i = 0; i < result->template.count; i++)
            json_array_append_new(lines, json_string(result->template.items[i]));
        json_object_set_new(schedule, "template", lines);
        json_object_set(schedule, "knobs", result->knobs);
    }
    record_set_steps(record, &result->steps);
    json_object_set(logged, "translated_to", json_object_get(schedule, "id"));
    json_object_set_new(schedule, "tvm", logged);
    /* With an id, TVM's failure would withdraw the times that these steps have here. */
    if (record_failed(record))
        json_object_del(schedule, "id");
}

/* In place; or counts the cause, names it in the record and returns false. */
static bool translate_record(Importer *importer, Arena *arena, json_t *record, const char *where)
{
    const LoggedTask *task = find_logged_task(&importer->logged, record);
    Translation result = {.knobs = json_object(), .cause = ""};
    Error error = translate(arena, task, record, &result);
    if (error.failed) {
        count_cause(importer, result.cause, where, error.message);
        json_object_set_new(
            logged_part(record, "schedule"), "untranslated",
            json_sprintf("%s%s%s", result.cause, *error.message ? ": " : "", error.message));
    } else {
        json_t *own = json_copy(task->mapped.json);
        json_object_set(own, "tvm", logged_part(record, "task"));
        json_object_set_new(record, "task", own);
        if (json_object_get(record, "schedule"))
            set_schedule(record, &result);
        importer->translated++;
    }
    json_decref(result.knobs);
    return !error.failed;
}

static Error write_waiting(Importer *importer, Arena *arena, const Waiting *waiting)
{
    const char *where = arena_format(arena, "%s:%" PRId64, waiting->text.file->path, waiting->line);
    const char *text = NULL;
    TRY(spool_get(arena, &importer->spool, &waiting->text, &text));
    json_error_t problem;
    json_t *record = record_parse(text, waiting->text.length, &problem);
    if (!record)
        return failure("%s: cannot read the record again: %s", where, problem.text);
    bool translated = translate_record(importer, arena, record, where);
    importer->options->logs.stream.failed += !translated;
    Error error =
        translated || !importer->options->only_translated ? record_write(record) : success();
    json_decref(record);
    return error;
}

static void print_summary(const Importer *importer)
{
    const Logs *logs = &importer->options->logs;
    fprintf(stderr, "kiln import: %" PRId64 " record%s", logs->records,
            logs->records == 1 ? "" : "s");
    if (importer->translates)
        fprintf(stderr, ", %" PRId64 " translated", importer->translated);
    if (logs->stream.damaged)
        fprintf(stderr, "; damaged lines: %" PRId64, logs->stream.damaged);
    if (logs->indented)
        fprintf(stderr, "; left out, as Ansor does, for starting with a space: %" PRId64,
                logs->indented);
    if (logs->modules)
        fprintf(stderr, "; MetaSchedule's workloads, which have no times: %" PRId64, logs->modules);
    fputc('\n', stderr);
    for (int i = 0; i < importer->causes.count; i++) {
        const Untranslated *cause = &importer->causes.items[i];
        fprintf(stderr, "  %" PRId64 " not translated: %s%s%s\n", cause->count, cause->cause,
                cause->example ? ", such as " : "", cause->example ? cause->example : "");
    }
    if (importer->logged.doubt)
        fprintf(stderr,
                "  the numbers in the key %s are not the workload's, so its times may be those of "
                "another shape (see -D)\n",
                importer->logged.doubt);
}

static Error import(const Command *command, Importer *importer)
{
    Importing *options = importer->options;
    LoggedTasks *logged = &importer->logged;
    if (options->map) {
        TRY(read_map(importer->arena, options->map, &options->given, &logged->mappings));
    } else if (options->given.workload) {
        PUSH(importer->arena, logged->mappings, options->given);
        json_incref(options->given.pattern);
    }
    TRY(prepare_mappings(logged));
    TRY(read_logs(command, &options->logs, take_record, importer));
    map_logged_tasks(logged);
    for (int i = 0; i < importer->waiting.count; i++) {
        Arena arena = {0};
        Error error = write_waiting(importer, &arena, &importer->waiting.items[i]);
        arena_free(&arena);
        TRY(error);
    }
    for (int i = 0; i < logged->tasks.count && options->list_keys; i++) {
        const LoggedTask *task = &logged->tasks.items[i];
        printf("%s  # %" PRId64 " for %s\n", task->text, task->records, task->kind);
    }
    print_summary(importer);
    return importer->waiting.count > 0 && importer->translated == 0
               ? failure("no record could be translated")
               : success();
}

Error import_logs(Arena *arena, const Command *command, Importing *options)
{
    Importer importer = {arena, options, options->map || options->given.workload,
                         .logged = {.arena = arena}};
    Error error = import(command, &importer);
    free_logged_tasks(&importer.logged);
    spool_free(&importer.spool);
    return error;
}
