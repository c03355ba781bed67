/* Which task has the next round, and when a task is done. */
#include "base/integer.h"
#include "search/tuning.h"

enum { MOST_BARREN_ROUNDS = 6 };

static bool is_searching(const TaskAccount *task, bool time_is_up)
{
    return !task->done && !(time_is_up && (task->has_kernel || task->rounds >= OPENING_ROUNDS));
}

static int64_t used_by(const Tuning *tuning, int task)
{
    return tuning->budget.trials == NO_LIMIT ? tuning->tasks[task].time
                                             : tuning->tasks[task].trials;
}

Turn choose_turn(const Tuning *tuning, bool time_is_up)
{
    const TaskAccount *tasks = tuning->tasks;
    int searching = 0;
    int64_t total = 0;
    for (int task = 0; task < tuning->task_count; task++) {
        if (is_searching(&tasks[task], time_is_up)) {
            searching++;
            total += used_by(tuning, task);
        }
    }
    int neediest = -1;
    int steepest = -1;
    for (int task = 0; task < tuning->task_count; task++) {
        if (!is_searching(&tasks[task], time_is_up))
            continue;
        bool is_owed = tasks[task].rounds < OPENING_ROUNDS ||
                       (!tasks[task].has_kernel && used_by(tuning, task) * searching <= total);
        if (is_owed && (neediest < 0 || used_by(tuning, task) < used_by(tuning, neediest)))
            neediest = task;
        if (steepest < 0 || tasks[task].gradient > tasks[steepest].gradient)
            steepest = task;
    }
    int task = neediest >= 0 ? neediest : steepest;
    return (Turn){task, task >= 0 && tasks[task].rounds < OPENING_ROUNDS ? searching : 1,
                  neediest < 0 && searching > 1};
}

int64_t trials_in_hand(const TuningBudget *budget, const TaskAccount *task)
{
    int64_t room = LARGEST_BATCH;
    if (budget->max_errors > 0)
        room = smaller(room, budget->max_errors - task->errors_in_a_row);
    if (budget->early_stopping > 0 && task->has_kernel)
        room = smaller(room, budget->early_stopping - task->trials_since_gain);
    return larger(room, 0);
}

const char *task_fate(const Tuning *tuning, int64_t now, int64_t proposed)
{
    const TaskAccount *task = &tuning->tasks[tuning->round.task];
    if (tuning->budget.max_errors > 0 && task->errors_in_a_row >= tuning->budget.max_errors)
        return "given-up";
    if (trials_in_hand(&tuning->budget, task) == 0)
        return "stopped-early";
    bool finds_nothing = proposed == 0 || task->barren_rounds >= MOST_BARREN_ROUNDS;
    return finds_nothing && !out_of_time(tuning, now) ? "exhausted" : "";
}
