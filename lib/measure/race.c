#include "measure/race.h"

#include "base/integer.h"
#include "base/text.h"
#include "measure/result.h"

int count_races(const Entrant *entrants, int count)
{
    json_t *tasks = json_object();
    for (int i = 0; i < count; i++) {
        if (entrants[i].task)
            json_object_set_new(tasks, entrants[i].task->id.hex, json_true());
    }
    int races = (int)json_object_size(tasks);
    json_decref(tasks);
    return races;
}

/* More libraries than one child holds run in heats. */
static Error run_heats(Session *session, const Task *task, const Strings *paths, double seconds,
                       Timing *timings)
{
    double end = seconds_now() + seconds;
    const Bench *bench;
    TRY(session_bench(session, task, DATA_PLAIN, &bench));
    for (int first = 0; first < paths->count; first += MAX_RUNNERS) {
        int count = (int)smaller(MAX_RUNNERS, paths->count - first);
        double share = (end - seconds_now()) * count / (paths->count - first);
        TRY(time_race(bench, &session->method, paths->items + first, count, seconds_now() + share,
                      timings + first));
    }
    return success();
}

/* Records that share an artifact share a runner. */
static int place_of(Arena *arena, Strings *paths, const char *path)
{
    for (int place = 0; place < paths->count; place++) {
        if (same_text(paths->items[place], path))
            return place;
    }
    PUSH(arena, *paths, path);
    return paths->count - 1;
}

Error race_first_task(Session *session, Entrant *entrants, int count, double seconds)
{
    const Task *task = entrants[0].task;
    const Id id = task->id;
    Arena arena = {0};
    Strings paths = {0};
    int *runners = NEW_ARRAY(&arena, int, count);
    for (int i = 0; i < count; i++) {
        bool races = entrants[i].task && same_text(entrants[i].task->id.hex, id.hex);
        runners[i] = races ? place_of(&arena, &paths, entrants[i].path) : -1;
        entrants[i].task = races ? NULL : entrants[i].task;
    }
    Timing *timings = NEW_ARRAY(&arena, Timing, paths.count);
    Error error = run_heats(session, task, &paths, seconds, timings);
    Id race = new_race_id();
    for (int i = 0; i < count; i++) {
        if (runners[i] < 0)
            continue;
        entrants[i].problem = error;
        if (error.failed)
            continue;
        set_measured(entrants[i].record, &timings[runners[i]]);
        set_race(entrants[i].record, race);
    }
    arena_free(&arena);
    return error;
}
