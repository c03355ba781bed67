/* The decisions of a tuning: which task has the next round (turns.c), and how large each round and
 * race is (budget.c). They read no file and no clock. Times are in milliseconds, and `now` and the
 * deadlines count from 1970. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    NO_LIMIT = -1,
    OPENING_ROUNDS = 2, /* that every task gets */
    LARGEST_BATCH = 256,
    SMALLEST_POPULATION = 40,
    DESCENT_PERCENT = 70, /* of the budget, after which the search keeps near its best */
};

typedef struct {
    int64_t time, trials;               /* for all the tasks together, or NO_LIMIT */
    int64_t early_stopping, max_errors; /* the streaks that end a task; 0 is never */
    int64_t jobs; /* how many things may be drawn, built or exported at once */
    bool exports; /* time is kept back for the export */
} TuningBudget;

/* What one task has used and learnt in this tuning. Earlier calls' trials are not counted, not even
 * in the streaks, so that a later call tries again. */
typedef struct {
    int64_t rounds, trials, time;
    int64_t known_trials; /* with those of earlier calls */
    int64_t trial_cost;   /* to build and measure one candidate; 0 until it is known */
    int64_t scoring_cost; /* to draw and score one, in microseconds; 0 until it is known */
    int64_t build_cost;   /* to compile one */
    int64_t call_cost;    /* of one call of the best kernel, or at first the least that it can be */
    int64_t untuned_call; /* of the choice made with no measuring; NO_LIMIT if that is no kernel */
    int64_t setup_cost;   /* to fill its tensors, which each call of `run` does */
    int64_t reference_cost; /* of the reference that the candidates are checked against */
    int64_t check_cost;     /* of the further references on which the export checks the winner */
    int64_t scenes;         /* the test cases of a data set */
    int64_t trials_since_gain, errors_in_a_row;
    int64_t barren_rounds; /* in a row that found only known code */
    int64_t before_heat;   /* how many records its history had when its heat began */
    bool has_kernel, done, had_interim_race;
    double gradient; /* the weighted seconds that another round may gain */
} TaskAccount;

typedef struct {
    int task;
    int64_t started;
    int64_t batch;                                         /* candidates to propose */
    int64_t allowed;                                       /* how many of them may be timed */
    int64_t population;                                    /* candidates in a generation */
    int64_t search_deadline, build_deadline, run_deadline; /* or 0 */
    int64_t earlier_records;                               /* in the task's history */
    bool is_opening; /* its candidates were drawn and built beforehand, with the other tasks' */
} RoundPlan;

typedef struct {
    int64_t batch;     /* candidates of each task; 0 if no opening is due */
    int64_t draw_time; /* that the drawing of each task's may take, or 0 for any */
} OpeningPlan;

typedef struct {
    int task;
    bool is_final; /* else it is a heat, which has more runners */
    int64_t finalists, length;
    bool with_untuned; /* the choice made with no measuring runs too, whatever its place */
} RacePlan;

/* It has no pointers, since it is kept in a file between commands: see search/rounds.h. */
typedef struct {
    int64_t version;
    TuningBudget budget;
    int64_t started, trials;
    RoundPlan round; /* the latest */
    int next_race;   /* two for each task: its heat and its final */
    int task_count;
    TaskAccount tasks[];
} Tuning;

/* ---- budget.c */

int64_t percent_spent(const Tuning *tuning, int64_t now);

/* Whether the task of the latest round has a kernel, and the rest of the time is for the races. */
bool out_of_time(const Tuning *tuning, int64_t now);

/* For `kiln run --check-time`: the same in every round, so that all share one reference. Or 0. */
int64_t search_check_time(const Tuning *tuning);

/* For `kiln export --check-time`: each task's share of what is left. Or 0. */
int64_t export_check_time(const Tuning *tuning, int64_t now);

/* How long the tuning will take if it does no more than check a kernel for each task, where that is
 * well beyond its time. Otherwise 0. */
int64_t forced_length(const Tuning *tuning, int64_t now);

/* The time in which the tasks whose search was too short to mean anything would have had enough
 * trials, or 0 if there are none. */
int64_t telling_length(const Tuning *tuning, int64_t now);

OpeningPlan plan_opening(const Tuning *tuning, int64_t now);

/* Sets `tuning->round`, to the opening of task `opened` if that is not negative. Each of these
 * three returns false if there is nothing to run. */
bool plan_round(Tuning *tuning, int64_t now, int opened);

/* Single times cannot tell the best of many apart, so the best of the latest round's task race
 * once before the descent sets out from one of them. */
bool plan_interim_race(Tuning *tuning, int64_t now, RacePlan *race);

/* After the last round. A heat comes before a task's final if the search has left time over, or had
 * no limit but its many trials. */
bool plan_race(Tuning *tuning, int64_t now, RacePlan *race);

typedef struct {
    int64_t searching, building; /* for an opening, those of all the tasks together */
    int64_t proposed, tried;
} RoundBill;

/* Charges the latest round to its task. */
void charge_round(Tuning *tuning, int64_t now, RoundBill bill);

/* ---- turns.c */

typedef struct {
    int task;         /* or -1 if none is still searching */
    int sharers;      /* among how many tasks this round must share what is left */
    bool by_gradient; /* whether the gradients decided */
} Turn;

/* A task's opening rounds come first. One with no kernel gets an even share, and no more. The rest
 * goes by the gradients. Once time is up, only the opening rounds of a task with no kernel go on.
 */
Turn choose_turn(const Tuning *tuning, bool time_is_up);

/* How many more trials the task may have before a streak ends it. */
int64_t trials_in_hand(const TuningBudget *budget, const TaskAccount *task);

/* Why the task of the latest round, once that has been charged, is done; or "" if it goes on. */
const char *task_fate(const Tuning *tuning, int64_t now, int64_t proposed);
