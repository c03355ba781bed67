#include "measure/session.h"

#include "base/text.h"
#include "measure/kernel.h"
#include "measure/result.h"
#include "target/cuda.h"
#include "task/task.h"

/* Benches of earlier tasks are kept within this, for streams whose tasks alternate. */
#define SPARE_BYTES 0x1p27

/* What is remembered of a task that is timed. */
typedef struct History {
    Id task;
    Control control;
    json_t *outcomes; /* by artifact.id */
} History;

/* Keeps at most `most` of the latest benches, and as many of those as fit in SPARE_BYTES. */
static void drop_benches(Session *session, int most)
{
    double bytes = 0;
    int kept = 0;
    while (kept < session->bench_count && kept < most &&
           (bytes += session->benches[kept].bytes) <= SPARE_BYTES)
        kept++;
    while (session->bench_count > kept)
        bench_free(&session->benches[--session->bench_count]);
}

Error session_bench(Session *session, const Task *task, DataSet data, const Bench **bench)
{
    if (same_text(session->refused_task.hex, task->id.hex))
        return error_failed(session->refusal);
    int found = 0;
    while (found < session->bench_count &&
           (session->benches[found].task != task || session->benches[found].data != data))
        found++;
    if (found == session->bench_count) {
        drop_benches(session, MAX_BENCHES - 1);
        found = session->bench_count++;
        Error error =
            bench_prepare(task, session->timeout, session->effort, &session->benches[found]);
        if (data == DATA_PLAIN)
            session->weakness = session->benches[found].weakness;
        else if (!error.failed)
            error = bench_fill(&session->benches[found], data);
        if (error.failed) {
            bench_free(&session->benches[--session->bench_count]);
            session->refused_task = task->id;
            session->refusal = failure("cannot run %s: %s", task->name, error.message);
            return error_failed(session->refusal);
        }
    }
    Bench latest = session->benches[found];
    memmove(&session->benches[1], &session->benches[0], sizeof latest * (size_t)found);
    session->benches[0] = latest;
    *bench = &session->benches[0];
    return success();
}

static void forget_passing_task(Session *session)
{
    drop_benches(session, 0);
    json_decref(session->passing_json);
    session->passing_json = NULL;
    arena_free(&session->passing_arena);
}

Error session_passing_task(Session *session, const json_t *record, const Task **task)
{
    json_t *json = json_object_get(record, "task");
    if (!json_is_object(json))
        return task_from_record(record, task);
    *task = &session->passing;
    if (json_equal(json, session->passing_json))
        return success();
    forget_passing_task(session);
    session->passing = (Task){0};
    TRY(task_from_json(&session->passing_arena, json, &session->passing));
    session->passing_json = json_incref(json);
    return success();
}

/* A bench is only prepared for a task that runs here, so an emulator's gets the host as target. */
static Error task_on_host(Session *session, const Task **task)
{
    for (int i = 0; i < session->bench_count; i++) {
        const Task *known = session->benches[i].task;
        if (!target_is_gpu(&known->target) && same_text(known->id.hex, (*task)->id.hex)) {
            *task = known;
            return success();
        }
    }
    Task *on_host = arena_copy(&session->arena, *task, sizeof **task);
    *task = on_host;
    return cuda_host_target(&session->arena, &on_host->target);
}

static Error find_emulation(Arena *arena, const json_t *record, const char **path)
{
    json_t *artifact = json_object_get(record, "artifact");
    json_t *emulation = json_object_get(artifact, "emulation");
    if (artifact && !emulation)
        return failure("the record was built for a GPU alone; run `kiln build --emulate`");
    json_t *stand_in = json_pack("{s:O*}", "artifact", emulation);
    Error error = find_artifact(arena, stand_in, path);
    json_decref(stand_in);
    return error;
}

Error session_check(Session *session, Arena *arena, const Task *task, json_t *record, DataSet data,
                    bool emulated, bool timed)
{
    const char *name = record_text(record, "artifact", "name"); /* of an exported kernel */
    Library library = {.name = name && !emulated ? name : "kernel", .emulated = emulated};
    const Bench *bench;
    Report report;
    TRY((emulated ? find_emulation : find_artifact)(arena, record, &library.path));
    if (emulated)
        TRY(task_on_host(session, &task));
    TRY(session_bench(session, task, data, &bench));
    TRY(check_on_bench(bench, library, &report));
    const Samples *call = &report.samples[0];
    if (timed)
        set_measured(record, &(Timing){report.verdict, call->seconds[0], .samples = *call});
    else
        set_checked(record, &report.verdict);
    return success();
}

/* A warm time is no scale for cold ones, nor the reverse. */
static bool suits_method(const Session *session, const json_t *record)
{
    static const char *const kinds[] = {
        [COLD_NOTHING] = "warm", [COLD_CONSTANTS] = "cold-constants", [COLD_EVERYTHING] = "cold"};
    return record_suits_kind(record, kinds[session->method.cold]);
}

typedef struct {
    Stream stream;
    Session *session;
} BaselineFile;

static Error visit_baseline(Arena *arena, json_t *record, void *context)
{
    (void)arena;
    BaselineFile *file = context;
    if (ranking_check(record).failed || !suits_method(file->session, record))
        return success();
    return ranking_add_visited(&file->session->baseline, record, &file->stream);
}

Error session_read_baseline(Session *session, const Command *command, const char *path)
{
    BaselineFile file = {{.may_be_unreadable = true, .only = ranking_fields}, session};
    PUSH(&session->arena, file.stream.files, path);
    return read_records(command, &file.stream, visit_baseline, &file);
}

Error session_add_baseline(Session *session, const json_t *record)
{
    TRY(ranking_check(record));
    return suits_method(session, record) ? ranking_add(&session->baseline, record) : success();
}

static History *history_of(Session *session, const Task *task)
{
    for (int i = session->histories.count - 1; i >= 0; i--) {
        if (same_text(session->histories.items[i]->task.hex, task->id.hex))
            return session->histories.items[i];
    }
    History *history = NEW(&session->arena, History);
    *history = (History){.task = task->id, .outcomes = json_object()};
    int ranked = ranking_find(&session->baseline, task->id.hex);
    if (ranked >= 0)
        history->control = baseline_control(&session->arena, &session->baseline, ranked);
    history->control.foreign = session->foreign_baseline;
    PUSH(&session->arena, session->histories, history);
    return history;
}

Error session_time(Session *session, Arena *arena, const Task *task, json_t *record)
{
    const char *path;
    TRY(find_artifact(arena, record, &path));
    History *history = history_of(session, task);
    const char *artifact = record_text(record, "artifact", "id");
    json_t *known = json_object_get(history->outcomes, artifact);
    if (known) {
        json_object_update(record, known);
        return success();
    }
    const Bench *bench;
    Timing timing;
    TRY(session_bench(session, task, DATA_PLAIN, &bench));
    TRY(time_candidate(&session->arena, bench, &session->method, path, &history->control, &timing));
    set_measured(record, &timing);
    const char *field = record_failed(record) ? "error" : "result";
    json_object_set_new(history->outcomes, artifact,
                        json_pack("{sO}", field, json_object_get(record, field)));
    return success();
}

void session_free(Session *session)
{
    forget_passing_task(session);
    for (int i = 0; i < session->histories.count; i++)
        json_decref(session->histories.items[i]->outcomes);
    ranking_free(&session->baseline);
    arena_free(&session->arena);
}
