/* Shares the time and the trials among rounds and races, and keeps back what the end will need. */
#include "base/integer.h"
#include "search/tuning.h"

/* Rounds. Times are in milliseconds. */
enum {
    SHORTEST_ROUND = 500, /* starting GNU parallel alone takes half of this */
    USUAL_ROUND = 2500,   /* the least that is worth the fixed costs of a round */
    LONGEST_ROUND = 8000, /* beyond this, the model learns too seldom */
    TIMED_ROUNDS = 15,    /* that a task should get, within those lengths */
    COUNTED_ROUNDS = 10,  /* the same with --trials */
    SEARCH_PERCENT = 15,  /* of a round's time, for scoring candidates */
    ROUND_TO_SEARCH = 5,  /* even the smallest search takes a while, which a round must be worth */
    ROUND_TO_SETUP = 12,  /* so does filling large tensors, which each round does again */
    LAST_ROUND_PERCENT = 150, /* of its length, so as to leave no time too short for a round */
    DRAWING_PART = 6,         /* of the budget, at most, for the opening's choice */
    SEARCHING_PART = 3,       /* of a round, at most, whatever scoring was thought to cost */
    CHECKING_PART = 12,       /* of a task's time, at most, for its candidates' reference */
    BUILD_MARGIN_PART = 4,    /* of the time left, at least, kept from building */
};

/* Batches and generations, in candidates. */
enum {
    FIRST_BATCH = 4,     /* small, so that even a slow task has a kernel soon */
    SECOND_BATCH = 16,   /* if time allows, once the first has shown what a trial costs */
    TELLING_TRIALS = 16, /* fewer are not likely to beat the choice made with no measuring */
    HURRIED_BATCH = 2,   /* the fewest that give a choice */
    HURRIED_TIME = 2000, /* a task with less may not finish FIRST_BATCH */
    BATCH_GROWTH = 4,    /* times the trials so far, so a wrong guess at their cost is cheap */
    SMALLEST_COUNTED_BATCH = 8, /* fewer are not worth the fixed costs of a round */
    LARGEST_COUNTED_BATCH = 64, /* with more, the model learns too seldom */
    LARGEST_BLIND_BATCH = 32,   /* until there is a kernel, since all of them may fail */
    MOST_DOUBLINGS = 8,         /* after barren rounds: they take any batch to LARGEST_BATCH */
    POPULATION_PER_TRIAL = 8,   /* so that the model has a choice for each place in the batch */
    SMALLEST_UNTIMED_POPULATION = 80, /* with no hurry, even a small batch gets a wide choice */
    LARGEST_UNTIMED_POPULATION = 384, /* nothing else would limit the time spent scoring */
    LARGEST_POPULATION = 512,         /* two for each place in the largest batch */
};

/* Races and the export. */
enum {
    EXPORT_COST = 150,        /* of one task's libraries, beyond compiling a candidate */
    RACE_SETUP_COST = 300,    /* to load and check its finalists, if their tensors are small */
    DATA_SETS = 2,            /* on which the export checks */
    CALLS_IN_A_CHECK = 3,     /* for each data set and scene, of which one will do in a hurry */
    LEAST_EXPORT_CHECK = 3,   /* times the search's, of which its first data set gets a third */
    TOLERATED_OVERRUN = 1000, /* and a tenth of the time, of which the user need not be told */
    RACES_PART = 20,          /* of a search's length, for all the finals: they find nothing new */
    RESERVE_PART = 4,         /* of the budget, at most, so that slow kernels still get a search */
    SHORTEST_RACE = 200,      /* in less, one disturbance could decide it */
    LONGEST_RACE = 3000,      /* a few finalists need no more */
    FINALS_OVERRUN = 400,     /* past the budget, for all tasks: a final is worth being late for */
    TURNS_IN_A_RACE = 3,      /* the fewest */
    MOST_FINALISTS = 6,       /* few, so that each gets many calls */
    HEAT_FINALISTS = 24,      /* single times are noisy, so the best may rank well down */
    TRIALS_FOR_A_HEAT = 4 * HEAT_FINALISTS, /* with fewer, its runners are not close */
    LONGEST_HEAT = 10000,                   /* however much time the search left over */
    HEAT_MARGIN = 3000,        /* to spare beyond a heat and its final, lest it crowd that out */
    LAST_INTERIM_PERCENT = 90, /* after it, too little descent is left to gain by a race */
};

static int64_t clamp(int64_t value, int64_t low, int64_t high)
{
    return value < low ? low : smaller(value, high);
}

static bool is_timed(const Tuning *tuning)
{
    return tuning->budget.time != NO_LIMIT;
}

/* Of one task's race, after a search of this length. */
static int64_t race_length(const Tuning *tuning, int64_t search)
{
    return clamp(search / RACES_PART / tuning->task_count, SHORTEST_RACE, LONGEST_RACE);
}

static int64_t race_setup(const TaskAccount *task)
{
    return RACE_SETUP_COST + task->setup_cost;
}

/* About the fewest that each finalist gets. */
static int64_t calls_in_a_race(const TaskAccount *task)
{
    return (CALLS_IN_A_CHECK * task->scenes) + TURNS_IN_A_RACE + 1;
}

static int64_t jobs_at_once(const Tuning *tuning)
{
    return clamp(tuning->budget.jobs, 1, tuning->task_count);
}

int64_t search_check_time(const Tuning *tuning)
{
    return is_timed(tuning) ? (tuning->budget.time / tuning->task_count / CHECKING_PART) + 1 : 0;
}

typedef enum { CHECKS_NONE, CHECKS_HURRIED, CHECKS_FULL } Checks;

/* Of exporting every task, with such references and calls. Kernels that run at once share the
 * cores, so only the rest is divided among the jobs. */
static int64_t export_cost(const Tuning *tuning, Checks checks)
{
    int64_t shared = 0;
    int64_t calls = 0;
    for (const TaskAccount *task = tuning->tasks; task < tuning->tasks + tuning->task_count;
         task++) {
        shared += EXPORT_COST + task->build_cost + (DATA_SETS * task->setup_cost);
        if (checks == CHECKS_NONE)
            continue;
        shared += checks == CHECKS_FULL ? task->check_cost : task->reference_cost;
        calls += DATA_SETS * task->scenes * task->call_cost *
                 (checks == CHECKS_FULL ? CALLS_IN_A_CHECK : 1);
    }
    return tuning->budget.exports ? (shared / jobs_at_once(tuning)) + calls : 0;
}

int64_t export_check_time(const Tuning *tuning, int64_t now)
{
    if (!is_timed(tuning))
        return 0;
    int64_t left = tuning->started + tuning->budget.time - now - export_cost(tuning, CHECKS_NONE);
    return larger(left * jobs_at_once(tuning) / tuning->task_count,
                  LEAST_EXPORT_CHECK * search_check_time(tuning));
}

static int64_t races_end(const Tuning *tuning)
{
    int64_t wanted = smaller(export_cost(tuning, CHECKS_FULL), tuning->budget.time / RESERVE_PART);
    return tuning->started + tuning->budget.time -
           larger(wanted, export_cost(tuning, CHECKS_HURRIED));
}

int64_t forced_length(const Tuning *tuning, int64_t now)
{
    int64_t length = now - tuning->started + export_cost(tuning, CHECKS_HURRIED);
    for (const TaskAccount *task = tuning->tasks; task < tuning->tasks + tuning->task_count;
         task++) {
        if (!task->has_kernel && !task->done)
            length += task->setup_cost + task->reference_cost + (task->scenes * task->call_cost);
    }
    int64_t time = tuning->budget.time;
    return is_timed(tuning) && length > time + (time / 10) + TOLERATED_OVERRUN ? length : 0;
}

int64_t telling_length(const Tuning *tuning, int64_t now)
{
    int64_t lacking = 0;
    for (const TaskAccount *task = tuning->tasks; task < tuning->tasks + tuning->task_count;
         task++) {
        if (task->has_kernel && !task->done && task->known_trials < TELLING_TRIALS)
            lacking +=
                SHORTEST_ROUND + task->setup_cost +
                ((TELLING_TRIALS - task->known_trials) * larger(task->trial_cost, task->call_cost));
    }
    /* With trials enough for all, a task that got few was not worth more. */
    bool ran_out = is_timed(tuning) && tuning->trials != tuning->budget.trials &&
                   tuning->trials < (int64_t)TELLING_TRIALS * tuning->task_count;
    /* The export and the races would each take their part of the longer time. */
    return ran_out && lacking > 0 ? larger(now - tuning->started, tuning->budget.time) +
                                        (lacking * RESERVE_PART / (RESERVE_PART - 2))
                                  : 0;
}

/* When searching must stop, to leave time for the races and the export. */
static int64_t search_end(const Tuning *tuning)
{
    int64_t reserve = 0;
    for (int task = 0; task < tuning->task_count; task++) {
        int64_t calls =
            tuning->tasks[task].call_cost * MOST_FINALISTS * calls_in_a_race(&tuning->tasks[task]);
        reserve += race_setup(&tuning->tasks[task]) +
                   larger(calls, race_length(tuning, tuning->budget.time));
    }
    return races_end(tuning) - smaller(reserve, tuning->budget.time / RESERVE_PART);
}

bool out_of_time(const Tuning *tuning, int64_t now)
{
    return is_timed(tuning) && tuning->tasks[tuning->round.task].has_kernel &&
           now >= search_end(tuning);
}

int64_t percent_spent(const Tuning *tuning, int64_t now)
{
    const TuningBudget *budget = &tuning->budget;
    return larger(is_timed(tuning) ? 100 * (now - tuning->started) / budget->time : 0,
                  budget->trials > 0 ? 100 * tuning->trials / budget->trials : 0);
}

/* The time that a round should take. */
static int64_t round_length(const Tuning *tuning, Turn turn, int64_t time_left)
{
    const TaskAccount *task = &tuning->tasks[turn.task];
    int64_t length =
        clamp(tuning->budget.time / TIMED_ROUNDS / tuning->task_count, USUAL_ROUND, LONGEST_ROUND);
    length = clamp(ROUND_TO_SEARCH * task->scoring_cost * SMALLEST_POPULATION / 1000, length,
                   LONGEST_ROUND);
    length = clamp(ROUND_TO_SETUP * task->setup_cost, length, LONGEST_ROUND);
    return time_left <= length * turn.sharers * LAST_ROUND_PERCENT / 100 ? time_left / turn.sharers
                                                                         : length;
}

static int64_t batch_by_time(const Tuning *tuning, Turn turn, int64_t time_left)
{
    const TaskAccount *task = &tuning->tasks[turn.task];
    int64_t batch = clamp(BATCH_GROWTH * task->trials, FIRST_BATCH, LARGEST_BATCH);
    if (!is_timed(tuning))
        return batch;
    if (task->trial_cost == 0)
        return time_left / turn.sharers < HURRIED_TIME ? HURRIED_BATCH : batch;
    int64_t trying =
        (round_length(tuning, turn, time_left) * (100 - SEARCH_PERCENT) / 100) - task->setup_cost;
    return clamp((trying / task->trial_cost) + 1, HURRIED_BATCH, larger(batch, SECOND_BATCH));
}

static RoundPlan size_round(const Tuning *tuning, Turn turn, int64_t time_left)
{
    const TuningBudget *budget = &tuning->budget;
    const TaskAccount *task = &tuning->tasks[turn.task];
    int64_t batch = batch_by_time(tuning, turn, time_left);
    int64_t allowed = trials_in_hand(budget, task);
    if (budget->trials != NO_LIMIT) {
        allowed = clamp(ceil_divide(budget->trials - tuning->trials, turn.sharers), 1, allowed);
        batch = smaller(batch, clamp(budget->trials / COUNTED_ROUNDS / tuning->task_count,
                                     SMALLEST_COUNTED_BATCH, LARGEST_COUNTED_BATCH));
    }
    batch = smaller(batch, task->has_kernel ? allowed : smaller(allowed, LARGEST_BLIND_BATCH));
    batch = clamp(batch << smaller(task->barren_rounds, MOST_DOUBLINGS), 1, LARGEST_BATCH);
    /* With no time limit, a generation's size does not depend on the clock. */
    int64_t population = clamp(POPULATION_PER_TRIAL * batch, SMALLEST_UNTIMED_POPULATION,
                               LARGEST_UNTIMED_POPULATION);
    if (is_timed(tuning))
        population = smaller(population, SMALLEST_UNTIMED_POPULATION);
    if (is_timed(tuning) && task->trial_cost > 0 && task->scoring_cost > 0)
        population =
            clamp(batch * task->trial_cost * SEARCH_PERCENT * (1000 / 100) / task->scoring_cost,
                  SMALLEST_POPULATION, LARGEST_POPULATION);
    return (RoundPlan){turn.task, .batch = batch, .allowed = allowed, .population = population};
}

/* Without a clock, the search is the same whatever the number of jobs. */
static int64_t opening_batch(const Tuning *tuning)
{
    return is_timed(tuning) ? clamp(tuning->budget.jobs / tuning->task_count, 1, FIRST_BATCH) : 1;
}

OpeningPlan plan_opening(const Tuning *tuning, int64_t now)
{
    /* Tasks that have kernels already gain more from a round, if there is not time for both. */
    bool time_is_up = is_timed(tuning) && search_end(tuning) - now < USUAL_ROUND;
    if (tuning->budget.trials == 0 || choose_turn(tuning, time_is_up).task < 0)
        return (OpeningPlan){0};
    /* What building and exporting take, at their quickest, comes first. */
    int64_t spare = tuning->budget.time - export_cost(tuning, CHECKS_HURRIED);
    int64_t drawing = larger(spare, 0) / DRAWING_PART * jobs_at_once(tuning) / tuning->task_count;
    return (OpeningPlan){opening_batch(tuning), is_timed(tuning) ? drawing + 1 : 0};
}

/* What a round of this length must keep from building, to time all that it has built. */
static int64_t measuring_time(const Tuning *tuning, const TaskAccount *task, int64_t length)
{
    int64_t measuring = task->trial_cost - (task->build_cost / larger(tuning->budget.jobs, 1));
    int64_t trying = length * (100 - SEARCH_PERCENT) / 100;
    return clamp(trying * measuring / (task->trial_cost + 1), length / BUILD_MARGIN_PART,
                 length / 2);
}

bool plan_round(Tuning *tuning, int64_t now, int opened)
{
    int64_t time_left = is_timed(tuning) ? search_end(tuning) - now : INT64_MAX;
    Turn turn = opened < 0 ? choose_turn(tuning, time_left < SHORTEST_ROUND)
                           : (Turn){opened, .sharers = tuning->task_count - opened};
    if (turn.task < 0 ||
        (tuning->budget.trials != NO_LIMIT && tuning->trials >= tuning->budget.trials))
        return false;
    const TaskAccount *task = &tuning->tasks[turn.task];
    /* Such a round would end before its first trial. */
    if (opened < 0 && task->has_kernel && turn.sharers == 1 &&
        time_left < SHORTEST_ROUND + task->setup_cost + task->build_cost + task->call_cost)
        return false;
    RoundPlan *round = &tuning->round;
    *round = size_round(tuning, turn, time_left);
    round->started = now;
    round->is_opening = opened >= 0;
    if (round->is_opening) {
        /* With no deadline, a slow kernel's second trial could take the rest of the time. */
        bool is_slow = is_timed(tuning) &&
                       time_left / turn.sharers < task->setup_cost + task->reference_cost +
                                                      (calls_in_a_race(task) * task->call_cost);
        round->batch = opening_batch(tuning);
        round->allowed = smaller(round->allowed, is_slow ? 1 : round->batch);
    }
    if (!is_timed(tuning))
        return true;
    round->search_deadline =
        now + (larger(round_length(tuning, turn, time_left), 0) / SEARCHING_PART);
    if (task->has_kernel || task->rounds >= OPENING_ROUNDS) {
        round->run_deadline = now + time_left;
        round->build_deadline = now + time_left - measuring_time(tuning, task, time_left);
    }
    return true;
}

void charge_round(Tuning *tuning, int64_t now, RoundBill bill)
{
    const RoundPlan *round = &tuning->round;
    TaskAccount *task = &tuning->tasks[round->task];
    int64_t sharers = round->is_opening ? tuning->task_count : 1;
    int64_t took =
        now - round->started + (round->is_opening ? (bill.searching + bill.building) / sharers : 0);
    int64_t trying = larger(took - (bill.searching / sharers), 0);
    /* What a round pays once is an estimate, so it is trusted for half of the time at most. */
    int64_t once = task->setup_cost + (task->rounds == 0 ? task->reference_cost : 0);
    if (bill.proposed > 0) {
        task->trial_cost = ((trying - smaller(once, trying / 2)) / bill.proposed) + 1;
        task->build_cost =
            bill.building / ceil_divide(bill.proposed * sharers, larger(tuning->budget.jobs, 1));
    }
    if (!round->is_opening)
        task->scoring_cost = (1000 * bill.searching / round->population) + 1;
    tuning->trials += bill.tried;
    task->rounds++;
    task->trials += bill.tried;
    task->time += took;
    task->barren_rounds = bill.tried > 0 ? 0 : task->barren_rounds + 1;
}

static int64_t runners_in(int64_t length, const TaskAccount *task, int64_t most)
{
    return clamp(length / ((calls_in_a_race(task) * task->call_cost) + 1), 0, most);
}

bool plan_interim_race(Tuning *tuning, int64_t now, RacePlan *race)
{
    TaskAccount *task = &tuning->tasks[tuning->round.task];
    int64_t percent = percent_spent(tuning, now);
    if (!task->has_kernel || task->done || task->had_interim_race ||
        task->trials < TRIALS_FOR_A_HEAT || percent < DESCENT_PERCENT)
        return false;
    task->had_interim_race = true;
    *race = (RacePlan){tuning->round.task, .finalists = HEAT_FINALISTS,
                       .length = 2 * race_length(tuning, now - tuning->started)};
    if (is_timed(tuning)) {
        race->length = race_length(tuning, tuning->budget.time) / 2;
        race->finalists = runners_in(race->length, task, HEAT_FINALISTS);
    }
    return percent < LAST_INTERIM_PERCENT && race->finalists > 1;
}

/* Fits the race into its task's share of the time that is left, or returns false. */
static bool fit_race(const Tuning *tuning, int64_t now, RacePlan *race)
{
    int tasks_left = tuning->task_count - race->task;
    int64_t spare =
        ((races_end(tuning) - now) / tasks_left) - race_setup(&tuning->tasks[race->task]);
    if (!race->is_final && spare <= (2 * race->length) + HEAT_MARGIN)
        return false;
    race->length = clamp(spare / 2, race->length, LONGEST_HEAT);
    spare = race->is_final ? spare + (FINALS_OVERRUN / tasks_left) : race->length;
    /* An untuned kernel that is far behind cannot win, and is left out if it would crowd out
     * others. */
    const TaskAccount *task = &tuning->tasks[race->task];
    int64_t extra = race->with_untuned ? calls_in_a_race(task) * task->untuned_call : 0;
    if (extra > spare / 3 && task->untuned_call > 2 * task->call_cost)
        race->with_untuned = false;
    race->finalists = runners_in(spare - (race->with_untuned ? extra : 0), task, race->finalists);
    race->length = smaller(race->length, spare);
    return race->finalists > (race->is_final ? 1 : MOST_FINALISTS);
}

bool plan_race(Tuning *tuning, int64_t now, RacePlan *race)
{
    while (tuning->next_race < 2 * tuning->task_count) {
        bool is_final = tuning->next_race % 2 == 1;
        *race = (RacePlan){tuning->next_race++ / 2, is_final,
                           is_final ? MOST_FINALISTS : HEAT_FINALISTS,
                           .length = race_length(tuning, now - tuning->started)};
        const TaskAccount *task = &tuning->tasks[race->task];
        race->with_untuned = is_final && task->untuned_call != NO_LIMIT;
        /* A task that gained no trial has nothing new to settle. */
        if (!task->has_kernel || task->trials == 0)
            continue;
        if (!is_timed(tuning) && !is_final)
            race->length *= 2;
        if (is_timed(tuning) ? fit_race(tuning, now, race)
                             : is_final || task->trials >= TRIALS_FOR_A_HEAT)
            return true;
    }
    return false;
}
