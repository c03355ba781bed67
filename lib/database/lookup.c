#include "database/lookup.h"

#include "base/file.h"
#include "base/text.h"
#include "database/program.h"
#include "database/query.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

/* One program, or one ranking of records: of a file, or of all the databases together. */
typedef struct {
    const char *tier; /* the option that named it */
    const char *name;
    const char *arguments[3]; /* of a program */
    Ranking *ranking;
} Source;

typedef struct {
    Arena *arena;
    const Command *command;
    Lookup *lookup;
    LIST(Source) sources; /* in the order that they are asked */
    Query query;          /* of the source being read, which is the last */
    json_t *targets;      /* one that the files have, for each workload id */
    json_t *asked;        /* a set */
    int64_t damaged;      /* lines of the sources */
    int64_t tasks, missed, broken;
} Job;

/* A question, and what it turns out to mean once its ids are recomputed. */
typedef struct {
    const json_t *record;
    Error damage;
    Task task;
    json_t *fresh; /* the record with no more than a task, as `kiln task` would write it */
} Question;

static const char analytic[] = "analytic";

static const char *const skimmed_fields[] = {RANKING_FIELDS, TARGET_FIELDS,      "task.params",
                                             "task.sizes",   "task.at",          "task.exact",
                                             "task.packing", "task.workload.id", NULL};

/* Equal for records of the same task, and NULL without a task.id. The id is trusted, but it goes
 * stale when a record is edited with jq. So the key also has the parts that people edit, and a
 * record for another target or shape can never be found. */
static const char *task_key(Arena *arena, const json_t *record)
{
    static const char *const of_task[] = {"params", "sizes", "at", "exact", "packing"};
    static const char *const of_target[] = {"arch", "cpu", "features", "threads"};
    uint64_t hash = 0;
    for (int i = 0; i < COUNT(of_task); i++)
        hash = hash_json(record_value(record, "task", of_task[i]), hash + 1);
    for (int i = 0; i < COUNT(of_target); i++)
        hash = hash_json(record_value(record, "task.target", of_target[i]), hash + 1);
    const char *id = record_text(record, "task", "id");
    return id ? arena_format(arena, "%s%" PRIx64, id, hash) : NULL;
}

/* "znver3 with 2 threads" */
static const char *describe_target(Arena *arena, const json_t *record)
{
    const char *cpu = record_text(record, "task.target", "cpu");
    double threads = record_number(record, "task.target", "threads");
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

Error check_sources(const Lookup *lookup)
{
    const char *program = first_program(&lookup->databases);
    if (program)
        return failure("%s is a program, so it has no times for --db to compare; give it to "
                       "--prefer or --fallback",
                       program);
    program = first_program(&lookup->preferred);
    program = program ? program : first_program(&lookup->fallbacks);
    if (program && lookup->listing)
        return failure("%s is a program, so it cannot be listed: it only answers for a given task",
                       program);
    return success();
}

static Error index_record(Arena *arena, json_t *record, void *context)
{
    Job *job = context;
    const char *workload = record_text(record, "task.workload", "id");
    if (workload && record_has_result(record) && !json_object_get(job->targets, workload))
        json_object_set_new(job->targets, workload, json_string(describe_target(arena, record)));
    const Source *source = &job->sources.items[job->sources.count - 1];
    /* A schedule may be pinned without a time, but then it is not the fastest of anything. */
    bool admit_untimed = !same_text(source->tier, "db") && !job->lookup->kind;
    return ranking_add_under(source->ranking, task_key(arena, record), admit_untimed, record,
                             &job->query.stream);
}

static Error add_files(Job *job, const char *tier, Strings files)
{
    PUSH(job->arena, job->sources, (Source){tier, .ranking = NEW(job->arena, Ranking)});
    if (files.count == 0)
        return success();
    job->query = (Query){job->command, .stream = {.files = files, .only = skimmed_fields},
                         .selection.kind = job->lookup->kind};
    TRY(query_read(&job->query, index_record, job));
    job->damaged += job->query.stream.damaged;
    return success();
}

/* It is a script like any other source, and is installed beside the commands. */
static Error add_analytic(Job *job, const char *tier)
{
    const char *script = NULL;
    TRY(file_beside_program(job->arena, "analytic.bash", &script));
    PUSH(job->arena, job->sources, (Source){tier, analytic, {"bash", script}, NULL});
    return success();
}

static Error add_program(Job *job, const char *tier, const char *name)
{
    if (access(name, X_OK) != 0)
        return failure("%s is a program, but it is not executable (chmod +x makes it so)", name);
    const char *path = strchr(name, '/') ? name : arena_format(job->arena, "./%s", name);
    PUSH(job->arena, job->sources, (Source){tier, name, {path}, NULL});
    return success();
}

static Error add_each(Job *job, const char *tier, const Strings *names)
{
    for (int i = 0; i < names->count; i++) {
        if (same_text(names->items[i], analytic))
            TRY(add_analytic(job, tier));
        else if (is_program(names->items[i]))
            TRY(add_program(job, tier, names->items[i]));
        else
            TRY(add_files(job, tier, (Strings){&names->items[i], 1, 1}));
    }
    return success();
}

/* Parsing a workload is slow beside finding a key, so it waits until it is needed. */
static Error read_question(Arena *arena, Question *question)
{
    if (question->fresh || question->damage.failed)
        return question->damage;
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
        if (json_is_array(record_value(*answer, "schedule", "steps"))) {
            const Standing *standing = ranking_standings(source->ranking, task, &count)[place];
            note_origin(*answer, source->tier, standing->text.file->path, standing->line);
            return success();
        }
        json_decref(*answer);
        *answer = NULL;
    }
    return success();
}

/* What the id does not cover, and has no bearing on the code, is the asker's to say. */
static void adopt(json_t *answer, const json_t *question)
{
    static const char *const askers[] = {"name", "weight", "inputs"};
    for (int i = 0; i < COUNT(askers); i++) {
        json_t *value = record_value(question, "task", askers[i]);
        if (value)
            json_object_set(json_object_get(answer, "task"), askers[i], value);
    }
    json_auto_t *unknown = json_copy((json_t *)question);
    record_begin(unknown, PIPE_SAMPLE);
    json_object_del(unknown, "task");
    json_object_update(answer, unknown);
}

static Error ask_files(const Source *source, Arena *arena, Question *question, json_t **answer)
{
    int task = ranking_find(source->ranking, task_key(arena, question->record));
    if (task < 0 && source->ranking->tasks.count > 0 && !read_question(arena, question).failed)
        task = ranking_find(source->ranking, task_key(arena, question->fresh));
    TRY(fetch_best(source, task, answer));
    if (*answer)
        adopt(*answer, question->record);
    return success();
}

/* Sets `answer` to a new record with `lookup`, or leaves it NULL for a miss. */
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

/* What the files do hold of a task that missed, as the end of a sentence; or "". */
static const char *explain_miss(Job *job, Arena *arena, const json_t *question)
{
    const char *key = task_key(arena, question);
    for (int i = 0; i < job->sources.count; i++) {
        const Ranking *ranking = job->sources.items[i].ranking;
        if (ranking && ranking_find(ranking, key) >= 0)
            return "; the files have it, but every record of it failed, or has no time";
    }
    const char *workload = record_text(question, "task.workload", "id");
    const char *target = json_string_value(json_object_get(job->targets, workload));
    if (!target)
        return "";
    if (same_text(target, describe_target(arena, question)))
        return "; the files have this workload with other features, inputs, --at or --exact";
    return arena_format(arena, "; the files have this workload for %s", target);
}

/* A database given as the question names each task many times. */
static bool is_repeat(Job *job, Arena *arena, const json_t *record)
{
    const char *key = task_key(arena, record);
    const char *name = record_text(record, "task", "name");
    if (!key || !json_object_get(record, "schedule"))
        return false;
    if (name && !job->lookup->listing)
        key = arena_format(arena, "%s %s", key, name);
    if (json_object_get(job->asked, key))
        return true;
    json_object_set_new(job->asked, key, json_true());
    return false;
}

static const char *title_of(Arena *arena, const json_t *record)
{
    const char *name = record_text(record, "task", "name");
    const char *id = record_text(record, "task", "id");
    return arena_format(arena, "%s (task %.8s, %s)", name ? name : "kernel", id ? id : "?",
                        describe_target(arena, record));
}

static Error report_miss(Job *job, Arena *arena, json_t *record)
{
    if (job->lookup->misses) {
        record_begin(record, PIPE_SAMPLE);
        return record_write(record);
    }
    job->missed++;
    fprintf(stderr, "kiln lookup: miss: no record for %s%s\n", title_of(arena, record),
            explain_miss(job, arena, record));
    return success();
}

static Error answer_one(Arena *arena, json_t *record, void *context)
{
    Job *job = context;
    if (!json_is_object(json_object_get(record, "task")))
        return skip_record(job->command, &job->lookup->stream, "the record has no task");
    json_object_del(record, "error"); /* of a candidate, and only its task is asked about */
    if (is_repeat(job, arena, record))
        return success();
    job->tasks++;
    json_auto_t *answer = NULL;
    Question question = {.record = record};
    Error error = success();
    for (int i = 0; i < job->sources.count && !answer && !error.failed; i++)
        error = ask(&job->sources.items[i], arena, &question, &answer);
    json_decref(question.fresh);
    if (error.failed) {
        job->broken++;
        fprintf(stderr, "kiln lookup: %s: %s\n", title_of(arena, record), error.message);
        return success();
    }
    if (!answer)
        return report_miss(job, arena, record);
    return job->lookup->misses ? success() : record_write(answer);
}

/* Asks about each task that a file has a hit for. */
static Error answer_all(Job *job)
{
    for (int i = 0; i < job->sources.count; i++) {
        const Source *source = &job->sources.items[i];
        for (int task = 0; task < source->ranking->tasks.count; task++) {
            SCOPED_ARENA(arena);
            json_auto_t *record = NULL;
            TRY(fetch_best(source, task, &record));
            if (record)
                TRY(answer_one(&arena, record, job));
        }
    }
    return success();
}

static Error open_and_answer(Job *job)
{
    Lookup *lookup = job->lookup;
    TRY(add_each(job, "prefer", &lookup->preferred));
    TRY(add_files(job, "db", lookup->databases));
    TRY(add_each(job, "fallback", &lookup->fallbacks));
    TRY(lookup->listing ? answer_all(job)
                        : read_records(job->command, &lookup->stream, answer_one, job));
    lookup->stream.damaged += job->damaged;
    if (job->missed + job->broken == 0)
        return success();
    return failure("no answer for %" PRId64 " of %" PRId64 " tasks%s", job->missed + job->broken,
                   job->tasks, job->broken ? "" : " (tune them, or add --fallback analytic)");
}

Error look_up(Arena *arena, const Command *command, Lookup *lookup)
{
    Job job = {arena, command, lookup, .targets = json_object(), .asked = json_object()};
    Error error = open_and_answer(&job);
    for (int i = 0; i < job.sources.count; i++)
        if (job.sources.items[i].ranking)
            ranking_free(job.sources.items[i].ranking);
    json_decref(job.targets);
    json_decref(job.asked);
    return error;
}
