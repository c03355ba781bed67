#include "tvm/importer.h"

#include "base/text.h"
#include "database/spool.h"
#include "tvm/formats.h"
#include "tvm/key.h"
#include "tvm/translate.h"

#include <inttypes.h>

/* The records that TVM would let compete: one key, on one kind of target. */
typedef struct {
    json_t *key;
    const char *text; /* the key, as a map takes it */
    const char *kind; /* of the target */
    int64_t records;
    MappedTask mapped;
    const char *cause, *detail; /* why there is no task */
} LoggedTask;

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
    Mappings mappings;
    LIST(LoggedTask) tasks;
    json_t *numbers;   /* of those tasks, by id */
    const char *doubt; /* set if the only key's numbers are not the workload's */
    Spool spool;
    LIST(Waiting) waiting;
    int64_t translated;
    LIST(Untranslated) causes;
} Importer;

/* Adds the record's task if it is new. */
static LoggedTask *find_logged_task(Importer *importer, const json_t *record)
{
    const char *id = record_text(record, "task", "id");
    if (!json_object_get(importer->numbers, id)) {
        const json_t *logged = logged_part(record, "task");
        LoggedTask task = {.key = key_of_task(logged),
                           .kind = target_kind(importer->arena, logged)};
        task.text = json_text(importer->arena, task.key, JSON_ENSURE_ASCII);
        json_object_set_new(importer->numbers, id, json_integer(importer->tasks.count));
        PUSH(importer->arena, importer->tasks, task);
    }
    return &importer->tasks.items[json_integer_value(json_object_get(importer->numbers, id))];
}

static void leave_out(LoggedTask *task, const char *cause, const char *detail)
{
    json_decref(task->mapped.json);
    task->mapped = (MappedTask){0};
    task->cause = cause;
    task->detail = detail;
}

/* The first mapping that is for the key decides. */
static void map_task(Importer *importer, LoggedTask *task)
{
    for (int i = 0; i < importer->mappings.count; i++) {
        const Mapping *mapping = &importer->mappings.items[i];
        if (mapping->pattern && !key_matches(task->key, mapping->pattern))
            continue;
        task->mapped = mapping->fixed;
        Error error = json_incref(task->mapped.json)
                          ? success()
                          : mapping_make_task(importer->arena, mapping, task->key, &task->mapped);
        if (error.failed)
            leave_out(task, "the workload cannot be made from the key",
                      arena_format(importer->arena, "%s", error.message));
        return;
    }
    leave_out(task, "no workload is given for the key", task->text);
}

/* A workload that names no key is for the log's only key, or else for those that it fits best. */
static void keep_best_fits(Importer *importer, const Workload *workload)
{
    int best = 0;
    bool several = false;
    int *fits = NEW_ARRAY(importer->arena, int, importer->tasks.count);
    for (int i = 0; i < importer->tasks.count; i++) {
        const LoggedTask *task = &importer->tasks.items[i];
        fits[i] = key_fit(importer->arena, task->key, workload);
        best = fits[i] > best ? fits[i] : best;
        several |= !same_text(task->text, importer->tasks.items[0].text);
    }
    for (int i = 0; i < importer->tasks.count; i++) {
        LoggedTask *task = &importer->tasks.items[i];
        if (several && (best == 0 || fits[i] < best))
            leave_out(task,
                      "the key is not the workload's, by its numbers (say which is with "
                      "--workload-key or --map)",
                      task->text);
        else if (best == 0 && key_numbers(importer->arena, task->key).count > 0)
            importer->doubt = task->text;
    }
}

static bool suits_target(const LoggedTask *task)
{
    return is_gpu_kind(task->kind) == target_is_gpu(&task->mapped.task->target);
}

/* A GPU's schedule can run on a CPU, but its times must not be ranked among a CPU's. */
static void check_target(const Importer *importer, LoggedTask *task)
{
    if (!task->mapped.task || suits_target(task))
        return;
    if (!is_gpu_kind(task->kind)) {
        leave_out(task, "a CPU's schedule has no threads for a GPU", NULL);
        return;
    }
    for (int i = 0; i < importer->tasks.count && task->mapped.task; i++) {
        const LoggedTask *other = &importer->tasks.items[i];
        if (other->mapped.task && suits_target(other) &&
            same_text(other->mapped.task->id.hex, task->mapped.task->id.hex))
            leave_out(task, "it is for a GPU, and the task has records for a CPU", NULL);
    }
}

/* Which workload a key stands for can depend on what other keys there are. */
static void map_logged_tasks(Importer *importer)
{
    for (int i = 0; i < importer->tasks.count; i++)
        map_task(importer, &importer->tasks.items[i]);
    const Mapping *only = importer->mappings.count == 1 ? importer->mappings.items : NULL;
    if (only && !only->pattern && only->fixed.task)
        keep_best_fits(importer, only->fixed.task->workload);
    for (int i = 0; i < importer->tasks.count; i++)
        check_target(importer, &importer->tasks.items[i]);
}

static Error take_record(Arena *arena, json_t *record, void *context)
{
    Importer *importer = context;
    if (!importer->translates && !importer->options->list_keys)
        return record_write(record);
    find_logged_task(importer, record)->records++;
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
    const LoggedTask *task = find_logged_task(importer, record);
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
    json_t *record = NULL;
    TRY(spool_record(&importer->spool, &waiting->text, &record));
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
    if (importer->doubt)
        fprintf(stderr,
                "  the numbers in the key %s are not the workload's, so its times may be those of "
                "another shape (see -D)\n",
                importer->doubt);
}

static Error import(const Command *command, Importer *importer)
{
    Importing *options = importer->options;
    TRY(find_mappings(importer->arena, options->map, &options->given, &importer->mappings));
    TRY(read_logs(command, &options->logs, take_record, importer));
    map_logged_tasks(importer);
    for (int i = 0; i < importer->waiting.count; i++) {
        Arena arena = {0};
        Error error = write_waiting(importer, &arena, &importer->waiting.items[i]);
        arena_free(&arena);
        TRY(error);
    }
    for (int i = 0; i < importer->tasks.count && options->list_keys; i++) {
        const LoggedTask *task = &importer->tasks.items[i];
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
                         .numbers = json_object()};
    Error error = import(command, &importer);
    for (int i = 0; i < importer.tasks.count; i++) {
        json_decref(importer.tasks.items[i].key);
        json_decref(importer.tasks.items[i].mapped.json);
    }
    for (int i = 0; i < importer.mappings.count; i++) {
        json_decref(importer.mappings.items[i].pattern);
        json_decref(importer.mappings.items[i].fixed.json);
    }
    json_decref(importer.numbers);
    spool_free(&importer.spool);
    return error;
}
