#include "measure/timing.h"

#include "measure/verify.h"

#include <math.h>
#include <string.h>

/* In seconds. */
#define SEARCH_BATCH 2e-4 /* a sample is this long, or one call */
#define RACE_BATCH 5e-3
#define LONG_CALL 5e-3    /* gets one sample a turn in place of three */
#define WARM_ALREADY 5e-2 /* such a call is too long for the caches' state to matter */
#define VERY_LONG_CALL 0.5
#define VERY_LONG_TURN 2.0   /* of a race; a shorter one may have met a stall, and is repeated */
#define FIRST_CALL_COST 2e-3 /* of starting threads and touching scratch */
#define FRESH 0.25           /* how long a reading of the yardstick serves for a poor candidate */
#define STALE 2.0            /* and for a hopeless one */

/* Times the best so far. */
#define HOPELESS 3.0
#define POOR 1.3
/* The machine's speed drifts by no more than this. A yardstick that seems further off was stalled,
 * now or when its time was taken, and says nothing about the candidate. */
#define LEAST_SLOWDOWN 0.8
#define MOST_SLOWDOWN 1.8

enum { CANDIDATE, YARDSTICK };
enum { FEWEST_RACE_TURNS = 3 };

/* After each turn, the most times the best that earns another. A claim to be best is tested most.
 */
static const double earns_turn[] = {1.03, 0.99, 0};

typedef struct {
    Kernel kernel;
    double *call_seconds; /* the latest estimate for each timed scene; 0 if there is none */
} Runner;

static bool load_runner(Child *child, int index, const char *path, Runner *runner)
{
    runner->call_seconds = NEW_ARRAY(&child->arena, double, child->bench->timed_scenes);
    return kernel_load(child, index, path, "kernel", &runner->kernel);
}

/* Runs for at least `length` seconds, in growing batches, which also learns how long a call is. */
static bool warm_up(Runner *runner, int scene, double length)
{
    double *seconds = &runner->call_seconds[scene];
    for (int64_t calls = 1; length > 0; calls *= 2) {
        if (!kernel_call(&runner->kernel, scene, PLACE_AT_START, calls, seconds))
            return false;
        length -= *seconds * (double)calls;
    }
    return true;
}

/* Adds `count` samples, each of about `batch` seconds in every timed scene. */
static bool take_turn(Runner *runner, bool warm, int count, double batch)
{
    const Bench *bench = runner->kernel.child->bench;
    Samples *samples = &runner->kernel.child->report->samples[runner->kernel.runner];
    double logarithms[MAX_SAMPLES] = {0};
    for (int scene = 0; scene < bench->timed_scenes; scene++) {
        double *seconds = &runner->call_seconds[scene];
        bool cold = (!warm || bench->timed_scenes > 1) && *seconds < WARM_ALREADY;
        if (cold && !warm_up(runner, scene, batch / 2))
            return false;
        for (int i = 0; i < count; i++) {
            int64_t calls = 1 + (int64_t)(batch / *seconds);
            if (!kernel_call(&runner->kernel, scene, PLACE_AT_START, calls, seconds))
                return false;
            logarithms[i] += log(*seconds);
        }
    }
    for (int i = 0; i < count; i++)
        samples->seconds[samples->count++] = exp(logarithms[i] / bench->timed_scenes);
    samples->turns++;
    return true;
}

typedef struct {
    const char *path;
    const Yardstick *yardstick;
} Trial;

static double slowdown_of(const Yardstick *yardstick, double taken)
{
    return fmin(fmax(taken / yardstick->seconds, LEAST_SLOWDOWN), MOST_SLOWDOWN);
}

/* The machine's slowdown as the candidate's own samples met it. */
static double candidate_slowdown(const Yardstick *yardstick, const Samples *samples)
{
    double ratio = paired_ratio(&samples[CANDIDATE], &samples[YARDSTICK]);
    return slowdown_of(yardstick, lower_quartile(&samples[CANDIDATE]) / ratio);
}

/* What the best kernel would take now, if the yardstick was read within `age`; else infinity. */
static double best_now(const Yardstick *yardstick, double age)
{
    if (yardstick->best == 0 || (yardstick->path && seconds_now() - yardstick->slowdown_at > age))
        return INFINITY;
    return yardstick->best * yardstick->slowdown;
}

/* Candidate and yardstick take turns for as long as the candidate may be the better. */
static bool compare_with_yardstick(Runner *candidate, const Yardstick *yardstick, double seconds,
                                   Runner *known)
{
    Child *child = candidate->kernel.child;
    const Samples *samples = child->report->samples;
    int count = seconds < LONG_CALL ? 3 : 1;
    for (int turn = 0; turn < COUNT(earns_turn); turn++) {
        if (!take_turn(candidate, turn == 0 || !yardstick->path, count, SEARCH_BATCH))
            return false;
        double taken = lower_quartile(&samples[CANDIDATE]);
        if (turn == 0 && taken > POOR * best_now(yardstick, FRESH))
            return true;
        if (!yardstick->path)
            continue;
        if (turn == 0 && !(load_runner(child, YARDSTICK, yardstick->path, known) &&
                           kernel_create(&known->kernel, PLACE_AT_START)))
            return false;
        if (!take_turn(known, false, count, SEARCH_BATCH))
            return false;
        double judged = taken / candidate_slowdown(yardstick, samples);
        if (judged > earns_turn[turn] * yardstick->best || seconds > VERY_LONG_CALL)
            return true;
    }
    return true;
}

static void trial_job(Child *child, const void *context)
{
    const Trial *trial = context;
    double hopeless = (HOPELESS * best_now(trial->yardstick, STALE)) + FIRST_CALL_COST;
    Runner candidate;
    Runner known;
    double seconds;
    if (!load_runner(child, CANDIDATE, trial->path, &candidate) ||
        !verify_kernel(&candidate.kernel, false, hopeless, &seconds))
        return;
    for (int scene = 0; scene < child->bench->timed_scenes; scene++)
        candidate.call_seconds[scene] = child->bench->timed_scenes == 1 ? seconds : 0;
    /* The calls that checked it are timing enough for a slow kernel. */
    bool poor = seconds > (POOR * best_now(trial->yardstick, FRESH) * 1.15) + SEARCH_BATCH;
    if (seconds > hopeless || poor || (seconds > VERY_LONG_CALL && !trial->yardstick->path))
        child->report->samples[CANDIDATE] = (Samples){.count = 1, .turns = 1, .seconds = {seconds}};
    else if (!compare_with_yardstick(&candidate, trial->yardstick, seconds, &known))
        return;
    kernel_destroy(&candidate.kernel);
}

static void take_timing(const Samples *samples, double slowdown, Timing *timing)
{
    timing->samples = *samples;
    for (int i = 0; i < samples->count; i++)
        timing->samples.seconds[i] /= slowdown;
    timing->seconds = lower_quartile(&timing->samples);
}

Error time_candidate(Arena *arena, const Bench *bench, const char *path, Yardstick *yardstick,
                     Timing *timing)
{
    Report report = {0};
    if (yardstick->slowdown == 0)
        yardstick->slowdown = 1;
    Error error = contain(bench, true, trial_job, &(Trial){path, yardstick}, &report);
    if ((error.failed || !report.verdict.passed) && report.runner == YARDSTICK && yardstick->path) {
        yardstick->path = NULL; /* evicted, or damaged by the candidate: try that alone */
        return time_candidate(arena, bench, path, yardstick, timing);
    }
    TRY(error);
    timing->verdict = report.verdict;
    if (!report.verdict.passed)
        return success();
    double slowdown = yardstick->slowdown;
    if (report.samples[YARDSTICK].count > 0) {
        slowdown = candidate_slowdown(yardstick, report.samples);
        yardstick->slowdown = slowdown_of(yardstick, lower_quartile(&report.samples[YARDSTICK]));
        yardstick->slowdown_at = seconds_now();
    }
    take_timing(&report.samples[CANDIDATE], slowdown, timing);
    if (yardstick->best == 0 || timing->seconds < yardstick->best)
        yardstick->best = timing->seconds;
    if (yardstick->path ? timing->seconds < MUCH_BETTER * yardstick->seconds
                        : timing->seconds < POOR * yardstick->best) {
        yardstick->path = arena_string(arena, path, strlen(path));
        yardstick->seconds = timing->seconds;
        yardstick->slowdown_at = seconds_now();
    }
    return success();
}

typedef struct {
    const char *const *paths;
    const Timing *timings; /* those that have not passed stay out */
    int count;
    double seconds;
} Race;

static void race_job(Child *child, const void *context)
{
    const Race *race = context;
    double end = seconds_now() + race->seconds;
    Runner runners[MAX_RUNNERS];
    int count = 0;
    for (int i = 0; i < race->count; i++) {
        if (!race->timings[i].verdict.passed)
            continue;
        Runner *runner = &runners[count++];
        if (!load_runner(child, i, race->paths[i], runner) ||
            !kernel_create(&runner->kernel, PLACE_AT_START))
            return;
    }
    /* Shorter batches where there would be too few turns, each of which also warms up. */
    double share = race->seconds / (count * child->bench->timed_scenes);
    double batch = fmax(fmin(RACE_BATCH, share / 32), SEARCH_BATCH);
    for (int turn = 0; turn < MAX_SAMPLES; turn++) {
        double start = seconds_now();
        for (int i = 0; i < count; i++) {
            /* The order rotates, so that no runner keeps meeting a periodic disturbance. */
            if (!take_turn(&runners[(i + turn) % count], false, 1, batch))
                return;
        }
        double length = seconds_now() - start;
        bool enough = turn + 1 >= FEWEST_RACE_TURNS || length > fmax(race->seconds, VERY_LONG_TURN);
        if (enough && seconds_now() + length > end)
            return;
    }
}

Error time_race(const Bench *bench, const char *const *paths, int count, double end,
                Timing *timings)
{
    int passed = 0;
    for (int i = 0; i < count; i++) {
        TRY(check_on_bench(bench, paths[i], "kernel", &timings[i].verdict));
        passed += timings[i].verdict.passed;
    }
    for (; passed > 0; passed--) {
        Report report;
        Race race = {paths, timings, count, fmax(end - seconds_now(), 0)};
        TRY(contain(bench, true, race_job, &race, &report));
        if (!report.verdict.passed) {
            timings[(unsigned)report.runner % (unsigned)count].verdict = report.verdict;
            continue;
        }
        for (int i = 0; i < count; i++) {
            if (timings[i].verdict.passed)
                take_timing(&report.samples[i], 1, &timings[i]);
        }
        break;
    }
    return success();
}
