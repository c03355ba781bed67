#include "database/merged.h"

#include "base/text.h"
#include "database/program.h"
#include "database/ranking.h"
#include "task/read.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

/* One program, or one ranking of records: of a file, or of all the databases together. */
typedef struct {
    const char *tier; /* the option that named it */
    const char *name;
    const char *arguments[3]; /* of a program */
    Ranking *ranking;
} Source;

struct Merged {
    Arena arena;
    const Command *command;
    const char *kind;
    LIST(Source) sources; /* in the order that they are asked */
    json_t *targets;      /* one that the files have, for each workload id */
    Stream stream;        /* of the source being read, which is the last */
};

/* A question, and what it turns out to mean once its ids are recomputed. */
typedef struct {
    const json_t *record;
    const char *stated_key;
    bool was_read;
    Error damage;
    Task task;
    json_t *fresh; /* the record with no more than a task, as `kiln task` would write it */
} Question;

static const char analytic[] = "analytic";

static const char *const skimmed_fields[] = {
    RANKING_FIELDS,
    "task.params",
    "task.sizes",
    "task.at",
    "task.exact",
    "task.workload.id",
    "task.target.arch",
    "task.target.cpu",
    "task.target.features",
    "task.target.threads",
    NULL,
};

/* The id is trusted, but it goes stale when a record is edited with jq. So the key also has the
 * parts that people edit, and a record for another target or shape can never be found. */
const char *task_key(Arena *arena, const json_t *record)
{
    static const char *const of_task[] = {"params", "sizes", "at", "exact"};
    static const char *const of_target[] = {"arch", "cpu", "features", "threads"};
    const json_t *task = json_object_get(record, "task");
    const json_t *target = json_object_get(task, "target");
    uint64_t hash = 0;
    for (int i = 0; i < COUNT(of_task); i++)
        hash = hash_json(json_object_get(task, of_task[i]), hash + 1);
    for (int i = 0; i < COUNT(of_target); i++)
        hash = hash_json(json_object_get(target, of_target[i]), hash + 1);
    const char *id = record_text(record, "task", "id");
    return id ? arena_format(arena, "%s%" PRIx64, id, hash) : NULL;
}

const char *describe_target(Arena *arena, const json_t *record)
{
    const json_t *task = json_object_get(record, "task");
    const char *cpu = record_text(task, "target", "cpu");
    double threads = json_number_value(json_object_get(json_object_get(task, "target"), "threads"));
    return cpu ? arena_format(arena, "%s with %g thread%s", cpu, threads, threads == 1 ? "" : "s")
               : "no target";
}

static const char *first_program(const Strings *names)
{
    for (int i = 0; i < names->count; i++)
        if (same_text(names->items[i], analytic) || is_program(names->items[i]))
            return names->items[i];
    return NULL;
}

Error merged_check(const MergedSources *sources)
{
    const char *program = first_program(&sources->databases);
    if (program)
        return failure("%s is a program, so it has no times for --db to compare; give it to "
                       "--prefer or --fallback",
                       program);
    program = first_program(&sources->preferred);
    program = program ? program : first_program(&sources->fallbacks);
    if (program && sources->listing)
        return failure("%s is a program, so it cannot be listed: it only answers for a given task",
                       program);
    return success();
}

static Error index_record(Arena *arena, json_t *record, void *context)
{
    Merged *merged = context;
    Error error = ranking_check(record);
    if (error.failed)
        return skip_record(merged->command, &merged->stream, error.message);
    if (!record_suits_kind(record, merged->kind))
        return success();
    const char *workload = record_text(json_object_get(record, "task"), "workload", "id");
    if (workload && record_has_result(record) && !json_object_get(merged->targets, workload))
        json_object_set_new(merged->targets, workload, json_string(describe_target(arena, record)));
    Ranking *ranking = merged->sources.items[merged->sources.count - 1].ranking;
    return ranking_add_under(ranking, task_key(arena, record), record, &merged->stream);
}

static Error add_files(Merged *merged, const char *tier, Strings files, int64_t *damaged)
{
    Ranking *ranking = ranking_new(0);
    /* A schedule may be pinned without a time, but then it is not the fastest of anything. */
    if (!same_text(tier, "db") && !merged->kind)
        ranking_admit_untimed(ranking);
    PUSH(&merged->arena, merged->sources, (Source){tier, .ranking = ranking});
    if (files.count == 0)
        return success();
    merged->stream = (Stream){.files = files, .only = skimmed_fields};
    TRY(read_records(merged->command, &merged->stream, index_record, merged));
    *damaged += merged->stream.damaged;
    return success();
}

/* It is a script like any other source, and is installed beside the commands. */
static Error add_analytic(Merged *merged, const char *tier)
{
    char *own = realpath("/proc/self/exe", arena_alloc(&merged->arena, PATH_MAX));
    if (!own)
        return failure("cannot find where kiln is installed: %s", strerror(errno));
    *strrchr(own, '/') = '\0';
    const char *script = arena_format(&merged->arena, "%s/analytic.bash", own);
    PUSH(&merged->arena, merged->sources, (Source){tier, analytic, {"bash", script}, NULL});
    return success();
}

static Error add_program(Merged *merged, const char *tier, const char *name)
{
    if (access(name, X_OK) != 0)
        return failure("%s is a program, but it is not executable (chmod +x makes it so)", name);
    const char *path = strchr(name, '/') ? name : arena_format(&merged->arena, "./%s", name);
    PUSH(&merged->arena, merged->sources, (Source){tier, name, {path}, NULL});
    return success();
}

static Error add_each(Merged *merged, const char *tier, const Strings *names, int64_t *damaged)
{
    for (int i = 0; i < names->count; i++) {
        if (same_text(names->items[i], analytic))
            TRY(add_analytic(merged, tier));
        else if (is_program(names->items[i]))
            TRY(add_program(merged, tier, names->items[i]));
        else
            TRY(add_files(merged, tier, (Strings){&names->items[i], 1, 1}, damaged));
    }
    return success();
}

Error merged_open(const Command *command, const MergedSources *sources, int64_t *damaged,
                  Merged **merged)
{
    Arena arena = {0};
    Merged *own = *merged = NEW(&arena, Merged);
    *own = (Merged){arena, command, sources->kind, .targets = json_object()};
    TRY(add_each(own, "prefer", &sources->preferred, damaged));
    TRY(add_files(own, "db", sources->databases, damaged));
    return add_each(own, "fallback", &sources->fallbacks, damaged);
}

void merged_free(Merged *merged)
{
    for (int i = 0; i < merged->sources.count; i++)
        if (merged->sources.items[i].ranking)
            ranking_free(merged->sources.items[i].ranking);
    json_decref(merged->targets);
    Arena arena = merged->arena;
    arena_free(&arena);
}

/* Parsing a workload is slow beside finding a key, so it waits until it is needed. */
static Error read_question(Arena *arena, Question *question)
{
    if (question->was_read)
        return question->damage;
    question->was_read = true;
    json_t *json = json_object_get(question->record, "task");
    question->damage = task_from_json(arena, json, &question->task);
    TRY(question->damage);
    json_t *task = task_to_json(&question->task);
    json_object_update_missing(task, json);
    question->fresh = json_copy((json_t *)question->record);
    json_object_set_new(question->fresh, "task", task);
    record_begin(question->fresh, PIPE_SAMPLE);
    return success();
}

static void note_origin(json_t *answer, const char *tier, const char *name, int64_t line)
{
    json_t *origin = json_pack("{s:s, s:o}", "tier", tier, "source", lenient_string(name));
    if (line > 0)
        json_object_set_new(origin, "line", json_integer(line));
    json_object_set_new(answer, "lookup", origin);
}

/* The best that can be built: a time imported without its steps cannot. */
static Error fetch_best(const Source *source, int task, json_t **answer)
{
    int count = 0;
    for (int place = 0; task >= 0 && place < ranking_count(source->ranking, task); place++) {
        TRY(ranking_record(source->ranking, task, place, answer));
        if (json_is_array(json_object_get(json_object_get(*answer, "schedule"), "steps"))) {
            const Standing *standing = ranking_standings(source->ranking, task, &count)[place];
            note_origin(*answer, source->tier, standing->text.file->path, standing->line);
            return success();
        }
        json_decref(*answer);
    }
    *answer = NULL;
    return success();
}

/* What the id does not cover, and has no bearing on the code, is the asker's to say. */
static void adopt(json_t *answer, const json_t *question)
{
    static const char *const askers[] = {"name", "weight", "inputs"};
    for (int i = 0; i < COUNT(askers); i++) {
        json_t *value = json_object_get(json_object_get(question, "task"), askers[i]);
        if (value)
            json_object_set(json_object_get(answer, "task"), askers[i], value);
    }
    json_t *unknown = json_copy((json_t *)question);
    record_begin(unknown, PIPE_SAMPLE);
    json_object_del(unknown, "task");
    json_object_update(answer, unknown);
    json_decref(unknown);
}

static Error ask_files(const Source *source, Arena *arena, Question *question, json_t **answer)
{
    int task = question->stated_key ? ranking_find(source->ranking, question->stated_key) : -1;
    if (task < 0 && ranking_tasks(source->ranking) > 0 && !read_question(arena, question).failed)
        task = ranking_find(source->ranking, task_key(arena, question->fresh));
    TRY(fetch_best(source, task, answer));
    if (*answer)
        adopt(*answer, question->record);
    return success();
}

static Error ask(const Source *source, Arena *arena, Question *question, json_t **answer)
{
    if (source->ranking)
        return ask_files(source, arena, question, answer);
    TRY(read_question(arena, question));
    Error error = ask_program(arena, source->arguments, question->fresh, &question->task, answer);
    if (error.failed)
        return failure("%s %s", source->name, error.message);
    if (*answer)
        note_origin(*answer, source->tier, source->name, 0);
    return success();
}

Error merged_answer(Merged *merged, Arena *arena, const json_t *question, json_t **answer)
{
    Question asked = {.record = question, .stated_key = task_key(arena, question)};
    Error error = success();
    *answer = NULL;
    for (int i = 0; i < merged->sources.count && !*answer && !error.failed; i++)
        error = ask(&merged->sources.items[i], arena, &asked, answer);
    json_decref(asked.fresh);
    return error;
}

const char *merged_explain_miss(Merged *merged, Arena *arena, const json_t *question)
{
    const char *key = task_key(arena, question);
    for (int i = 0; key && i < merged->sources.count; i++) {
        const Ranking *ranking = merged->sources.items[i].ranking;
        if (ranking && ranking_find(ranking, key) >= 0)
            return "; the files have it, but every record of it failed, or has no time";
    }
    const char *workload = record_text(json_object_get(question, "task"), "workload", "id");
    const char *target = json_string_value(json_object_get(merged->targets, workload));
    if (!target)
        return "";
    if (same_text(target, describe_target(arena, question)))
        return "; the files have this workload with other features, inputs, --at or --exact";
    return arena_format(arena, "; the files have this workload for %s", target);
}

Error merged_list(Merged *merged, RecordVisitor *visit, void *context)
{
    for (int i = 0; i < merged->sources.count; i++) {
        const Source *source = &merged->sources.items[i];
        for (int task = 0; task < ranking_tasks(source->ranking); task++) {
            json_t *record = NULL;
            TRY(fetch_best(source, task, &record));
            Arena arena = {0};
            Error error = record ? visit(&arena, record, context) : success();
            arena_free(&arena);
            json_decref(record);
            TRY(error);
        }
    }
    return success();
}
