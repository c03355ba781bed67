#include "search/state.h"

#include "base/file.h"
#include "base/integer.h"
#include "base/text.h"
#include "database/progress.h"
#include "database/seen.h"
#include "record/output.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Of the file `state`. It goes up with any change to the types in search/tuning.h. */
enum { STATE_VERSION = 1 };

const char *state_file(const TuningState *state, int task, const char *name)
{
    return task == WHOLE_TUNING ? arena_format(state->arena, "%s/%s", state->folder, name)
                                : arena_format(state->arena, "%s/%d/%s", state->folder, task, name);
}

static Error count_line(const Line *line, void *count)
{
    *(int64_t *)count = line->number;
    return success();
}

int64_t state_lines(const TuningState *state, int task, const char *name)
{
    int64_t count = 0;
    Error error = read_first_lines(state_file(state, task, name), 0, count_line, &count);
    return error.failed ? 0 : count;
}

Error state_write(const TuningState *state, int task, const char *name, const char *mode,
                  const char *text)
{
    const char *path = state_file(state, task, name);
    FILE *file = fopen(path, mode);
    bool written = file && fputs(text, file) >= 0;
    if (!file || fclose(file) != 0 || !written)
        return failure("cannot write %s: %s", path, strerror(errno));
    return success();
}

static size_t tuning_bytes(int task_count)
{
    return sizeof(Tuning) + ((size_t)task_count * sizeof(TaskAccount));
}

Error state_open(TuningState *state)
{
    const char *path = state_file(state, WHOLE_TUNING, "state");
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0)
        return failure("cannot open %s, which 'kiln round start' makes: %s", path, strerror(errno));
    size_t bytes = (size_t)lseek(descriptor, 0, SEEK_END);
    Tuning *tuning = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    close(descriptor);
    if (tuning == MAP_FAILED || tuning->version != STATE_VERSION ||
        bytes != tuning_bytes(tuning->task_count))
        return failure("%s is damaged, or from another version of kiln", path);
    state->tuning = tuning;
    for (int task = 0; task < tuning->task_count; task++)
        tuning->tasks[task].done = access(state_file(state, task, "done"), F_OK) == 0;
    return success();
}

Error state_create(TuningState *state, TuningBudget budget, int64_t started)
{
    int count = 0;
    for (; access(state_file(state, count, "task"), F_OK) == 0; count++) {
        TRY(state_write(state, count, "history", "a", ""));
        TRY(state_write(state, count, "tried", "a", ""));
    }
    if (count == 0)
        return failure("there is no task in %s", state_file(state, 0, "task"));
    Tuning *tuning = arena_alloc(state->arena, tuning_bytes(count));
    *tuning = (Tuning){STATE_VERSION, budget, started, .task_count = count};
    TRY(file_write(state_file(state, WHOLE_TUNING, "state"), tuning, tuning_bytes(count)));
    TRY(state_open(state));
    const char *speed = NULL;
    for (int task = 0; task < count; task++)
        TRY(review_task(state, task, &speed));
    return success();
}

typedef struct {
    Stream stream;
    Progress progress;
} Review;

static Error add_to_review(Arena *arena, json_t *record, void *context)
{
    (void)arena;
    Review *review = context;
    return ranking_check(record).failed ? success()
                                        : progress_add(&review->progress, record, &review->stream);
}

/* The tasks' own records come first, to number them, and last, as they have this call's weights. */
static Error read_histories(const TuningState *state, int first, int count, Review *review)
{
    static const char *const names[] = {"task", "history", "task"};
    *review = (Review){.stream.only = progress_fields, .progress.arena = state->arena};
    for (int name = 0; name < COUNT(names); name++)
        for (int task = first; task < first + count; task++)
            PUSH(state->arena, review->stream.files, state_file(state, task, names[name]));
    TRY(read_records(state->command, &review->stream, add_to_review, review));
    if (review->progress.tasks.count < count)
        return failure("each folder in %s needs a task of its own", state->folder);
    return progress_finish(&review->progress);
}

static const char *three_digits(Arena *arena, double number)
{
    return arena_format(arena, number >= 100 ? "%.0f" : "%.3g", number);
}

static const char *describe_speed(Arena *arena, const TaskProgress *task)
{
    static const char *const units[] = {"s", "ms", "us"};
    int unit = (task->seconds < 1) + (task->seconds < 1e-3);
    Text text = {.arena = arena};
    text_add(&text, "%s %s", three_digits(arena, task->seconds * pow(1e3, unit)), units[unit]);
    if (task->flops > 0 && task->seconds > 0 && !same_text(task->kind, "emulated"))
        text_add(&text, " (%s GFLOP/s)", three_digits(arena, task->flops / task->seconds / 1e9));
    if (!same_text(task->kind, "measured"))
        text_add(&text, ", %s", is_result_kind(task->kind) ? task->kind : "of an unknown kind");
    return text_string(&text);
}

Error review_task(const TuningState *state, int task, const char **speed)
{
    Review review;
    Error error = read_histories(state, task, 1, &review);
    if (!error.failed) {
        const TaskProgress *found = &review.progress.tasks.items[0];
        TaskAccount *account = &state->tuning->tasks[task];
        account->has_kernel = found->best != NULL;
        account->trials_since_gain = smaller(found->trials_since_gain, account->trials);
        account->errors_in_a_row = smaller(found->errors_in_a_row, account->trials);
        account->call_cost = (int64_t)fmin(found->seconds * 1e3, 1e9);
        *speed = found->best ? describe_speed(state->arena, found) : "";
        size_t length = 0;
        char *best = found->best ? format_line(found->best, &length) : NULL;
        error = state_write(state, task, "best", "w",
                            best ? arena_string(state->arena, best, length) : "");
        free(best);
    }
    progress_free(&review.progress);
    return error;
}

Error review_gradients(const TuningState *state)
{
    Review review;
    Error error = read_histories(state, 0, state->tuning->task_count, &review);
    for (int task = 0; task < state->tuning->task_count && !error.failed; task++) {
        const TaskProgress *found = &review.progress.tasks.items[task];
        state->tuning->tasks[task].gradient =
            found->best ? progress_gradient(&review.progress, found) : -INFINITY;
    }
    progress_free(&review.progress);
    return error;
}

typedef struct {
    Stream stream;
    Seen seen;
    int64_t room;
    Text picked;
} Picking;

static Error pick_if_unseen(Arena *arena, json_t *record, void *context)
{
    (void)arena;
    Picking *picking = context;
    if (picking->room > 0 && !record_failed(record) && !seen_has(&picking->seen, record)) {
        picking->room--;
        seen_add(&picking->seen, record);
        text_add(&picking->picked, "%.*s\n", (int)picking->stream.length, picking->stream.text);
    }
    return success();
}

static Error remember(Arena *arena, json_t *record, void *seen)
{
    (void)arena;
    seen_add(seen, record);
    return success();
}

Error propose_untried(const TuningState *state, Strings files, int64_t most)
{
    static const char *const ids[] = {"v", "task.id", "schedule.id", "artifact.id", "error", NULL};
    const RoundPlan *round = &state->tuning->round;
    int64_t room = smaller(most, round->batch - state_lines(state, WHOLE_TUNING, "proposed"));
    if (room <= 0)
        return success();
    const char *known[] = {state_file(state, round->task, "history"),
                           state_file(state, round->task, "tried")};
    Picking picking = {{.files = files, .only = ids}, .room = room, .picked.arena = state->arena};
    Stream past = {.files = {known, 2, 2}, .only = ids, .may_be_unreadable = true};
    Error error = read_records(state->command, &past, remember, &picking.seen);
    if (!error.failed)
        error = read_records(state->command, &picking.stream, pick_if_unseen, &picking);
    seen_free(&picking.seen);
    TRY(error);
    TRY(state_write(state, round->task, "tried", "a", text_string(&picking.picked)));
    return state_write(state, WHOLE_TUNING, "proposed", "a", text_string(&picking.picked));
}
