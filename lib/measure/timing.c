#include "measure/timing.h"

#include "base/integer.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <time.h>

/* In seconds. */
#define SEARCH_BATCH 2e-4 /* a sample is this long, or one call */
#define SEARCH_WARM_UP 1e-3
#define RACE_BATCH 5e-3
#define LONG_CALL 1e-3    /* gets one sample a turn in place of three */
#define WARM_ALREADY 5e-2 /* such a call is too long for the caches' state to matter */
/* A cache learns what to keep of a working set that it can barely hold, and meanwhile the calls
 * take up to twice as long. That lasts some calls, and some milliseconds. */
#define SETTLING 2e-3
#define SETTLING_CALLS 8
#define VERY_LONG_CALL 0.5
#define VERY_LONG_TURN 2.0   /* of a race; a shorter one may have met a stall, and is repeated */
#define FIRST_CALL_COST 2e-3 /* of starting threads and touching scratch */
#define LONGEST_STALL 0.5    /* that is likely, on a shared machine */
#define FRESH 0.15           /* how long a reading of the control serves for one that is behind */
#define FRESH_CALLS 30       /* of the best, if those take longer */
#define STALE 2.0            /* and for a hopeless one */

/* Times the best so far. */
#define HOPELESS 3.0
#define POOR 1.3
#define UNWARMED 1.15 /* what a checking call may take over a timed one, as it gets no warm-up */
#define UNSTARTED 1.3 /* the same for the first, which also meets cold code and data */
/* The machine's speed drifts by no more than this. A control that seems further off was stalled,
 * now or when its time was taken, and says nothing about the candidate. */
#define LEAST_SLOWDOWN 0.8
#define MOST_SLOWDOWN 1.8

enum { CANDIDATE, CONTROL };
enum { FEWEST_RACE_TURNS = 3, USUAL_REPEATS = 3 };
enum { RACE_WARM_UP_PART = 8 }; /* of a runner's time, at most, for each turn */

/* After each turn, the most times the best that earns another. A claim to be best is tested most.
 */
static const double earns_turn[] = {1.03, 0.99, 0};

typedef struct {
    LoadedKernel kernel;
    const Method *method;
    double *call_seconds; /* the latest estimate for each timed scene; 0 if there is none */
} Runner;

static void rest(double seconds)
{
    seconds = fmin(seconds, 1e9);
    struct timespec left = {(time_t)seconds, (long)(fmod(seconds, 1) * 1e9)};
    while (seconds > 0 && nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

static bool load_runner(Child *child, const Method *method, int index, const char *path,
                        Runner *runner)
{
    runner->method = method;
    runner->call_seconds = NEW_ARRAY(&child->arena, double, child->bench->timed_scenes);
    return kernel_load(child, index, path, "kernel", &runner->kernel);
}

/* Runs for at least `length` seconds, in growing batches, which also learns how long a call is. */
static bool warm_up(Runner *runner, int scene, double length)
{
    double *seconds = &runner->call_seconds[scene];
    for (int64_t calls = 1; length > 0;
         calls = smaller(2 * calls, 1 + (int64_t)(length / *seconds))) {
        if (!kernel_call(&runner->kernel, scene, PLACE_AT_START, calls, seconds))
            return false;
        length -= *seconds * (double)calls;
    }
    return true;
}

/* Sets the time of a call, from batches of about `batch` seconds, or from single cold calls. */
static bool take_sample(Runner *runner, int scene, double batch)
{
    double *seconds = &runner->call_seconds[scene];
    /* Cold constants leave calls short enough that one alone says little. */
    double least = runner->method->cold == COLD_CONSTANTS ? batch : 0;
    double end = seconds_now() + fmax(runner->method->min_time, least);
    double total = 0;
    double total_calls = 0;
    do {
        if (!child_try(runner->kernel.child,
                       make_cold(&runner->kernel, scene, runner->method->cold)))
            return false;
        int64_t calls = runner->method->cold ? 1 : 1 + (int64_t)(batch / *seconds);
        if (!kernel_call(&runner->kernel, scene, PLACE_AT_START, calls, seconds))
            return false;
        total += *seconds * (double)calls;
        total_calls += (double)calls;
    } while (seconds_now() < end);
    *seconds = total / total_calls;
    return true;
}

/* Adds `count` samples, each of about `batch` seconds in every timed scene. The calls before them
 * take no longer than `most_warm_up`, or one call; 0 says that the kernel has just run. */
static bool take_turn(Runner *runner, double most_warm_up, int count, double batch)
{
    const Bench *bench = runner->kernel.child->bench;
    Samples *samples = &runner->kernel.child->report->samples[runner->kernel.runner];
    double logarithms[MAX_SAMPLES] = {0};
    for (int scene = 0; scene < bench->timed_scenes; scene++) {
        double *seconds = &runner->call_seconds[scene];
        double settling = runner->method->cold ? 0 : fmax(SETTLING, SETTLING_CALLS * *seconds);
        double length = fmax(fmin(settling, most_warm_up), batch / 2);
        bool cold = (most_warm_up > 0 || bench->timed_scenes > 1) && *seconds < WARM_ALREADY;
        if (cold && !warm_up(runner, scene, length))
            return false;
        for (int i = 0; i < count; i++) {
            if (!take_sample(runner, scene, batch))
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
    const Control *control;
    const Method *method;
} Trial;

static double slowdown_of(const Control *control, double taken)
{
    double slowdown = taken / control->seconds;
    if (!control->foreign)
        return fmin(fmax(slowdown, LEAST_SLOWDOWN), MOST_SLOWDOWN);
    return control->least_slowdown > 0 ? fmin(slowdown, MOST_SLOWDOWN * control->least_slowdown)
                                       : slowdown;
}

/* The machine's slowdown as the candidate's own samples met it. */
static double candidate_slowdown(const Control *control, const Samples *samples)
{
    double ratio = paired_ratio(&samples[CANDIDATE], &samples[CONTROL]);
    return slowdown_of(control, lower_quartile(&samples[CANDIDATE]) / ratio);
}

/* What the best kernel would take now, if the control was read within `age`; else infinity. */
static double best_now(const Control *control, double age)
{
    /* With long calls, a reading would be too old before the next candidate is reached. */
    age = fmax(age, fmin(FRESH_CALLS * control->best, STALE));
    if (control->best == 0 || (control->path && seconds_now() - control->slowdown_at > age))
        return INFINITY;
    return control->best * control->slowdown;
}

static bool load_control(const Runner *candidate, const Control *control, Runner *known)
{
    return load_runner(candidate->kernel.child, candidate->method, CONTROL, control->path, known) &&
           kernel_create(&known->kernel, PLACE_AT_START);
}

/* Candidate and control take turns for as long as the candidate may be the better. */
static bool compare_with_control(Runner *candidate, const Control *control, double seconds)
{
    Runner known;
    Child *child = candidate->kernel.child;
    const Samples *samples = child->report->samples;
    int count = seconds < LONG_CALL ? 3 : 1;
    double quickest = control->checking.quickest > 0 ? control->checking.quickest : seconds;
    bool needs_settling =
        quickest > POOR * control->best && seconds < WARM_ALREADY / SETTLING_CALLS;
    double settling =
        needs_settling ? fmax(SETTLING_CALLS * control->best, SEARCH_WARM_UP) : SEARCH_WARM_UP;
    for (int turn = 0; turn < COUNT(earns_turn); turn++) {
        bool has_settled = turn > 0 ? !control->path : seconds > LONG_CALL / 2 && !needs_settling;
        if (!take_turn(candidate, has_settled ? 0 : settling, count, SEARCH_BATCH))
            return false;
        double taken = lower_quartile(&samples[CANDIDATE]);
        if (turn == 0 && taken > earns_turn[0] * best_now(control, FRESH))
            return true;
        if (!control->path)
            continue;
        if (turn == 0 && !load_control(candidate, control, &known))
            return false;
        if (!take_turn(&known, settling, count, SEARCH_BATCH))
            return false;
        double judged = taken / candidate_slowdown(control, samples);
        if (judged > earns_turn[turn] * control->best || seconds > VERY_LONG_CALL)
            return true;
    }
    return true;
}

/* The user has said how to time, so no candidate is cut short. */
static bool take_prescribed_turns(Runner *candidate, const Control *control)
{
    Runner known;
    if (control->path && !load_control(candidate, control, &known))
        return false;
    int64_t turns = candidate->method->repeats ? candidate->method->repeats : USUAL_REPEATS;
    for (int turn = 0; turn < turns; turn++) {
        if (!take_turn(candidate, SEARCH_WARM_UP, 1, SEARCH_BATCH) ||
            (control->path && !take_turn(&known, SEARCH_WARM_UP, 1, SEARCH_BATCH)))
            return false;
    }
    return true;
}

static bool is_prescribed(const Method *method)
{
    return method->repeats > 0 || method->min_time > 0 || method->cold == COLD_EVERYTHING;
}

/* The best's time says nothing about one of several sizes. */
static double cut_off_time(const Bench *bench, const Method *method, const Control *control)
{
    return method->cut_off > 0 && !is_prescribed(method) && control->best > 0 &&
                   bench->timed_scenes == 1
               ? (method->cut_off * control->best) + LONGEST_STALL
               : INFINITY;
}

/* A candidate whose first call takes longer gets no other. */
static double slowest_worth_repeating(const Bench *bench, const Control *control)
{
    double first = POOR * control->checking.first;
    double best = best_now(control, FRESH);
    double unstarted = fmin(UNSTARTED * best, best + FIRST_CALL_COST);
    double lately = fmax(POOR * unstarted, first > 0 ? first : INFINITY) + (FIRST_CALL_COST / 4);
    double long_ago = fmax(HOPELESS * best_now(control, STALE), first) + FIRST_CALL_COST;
    return fmin(fmin(lately, long_ago), longest_repeated_call(bench));
}

static void trial_job(Child *child, const void *context)
{
    const Trial *trial = context;
    const Control *control = trial->control;
    const Method *method = trial->method;
    bool prescribed = is_prescribed(method);
    double hopeless = prescribed ? INFINITY : slowest_worth_repeating(child->bench, control);
    Runner candidate;
    double seconds;
    double *limit = &child->bench->scenes.items[0]->time_limit;
    double usual_limit = *limit;
    *limit = fmin(*limit, cut_off_time(child->bench, method, control));
    if (!load_runner(child, method, CANDIDATE, trial->path, &candidate) ||
        !verify_kernel(&candidate.kernel, false, hopeless, &seconds))
        return;
    *limit = usual_limit;
    if (!prescribed && child->bench->timed_scenes == 1)
        candidate.call_seconds[0] = seconds;
    /* The calls that checked it are timing enough for a slow kernel. */
    double quickest = control->checking.quickest > 0 ? control->checking.quickest : INFINITY;
    bool slow =
        seconds > hopeless || (seconds > VERY_LONG_CALL && !control->path) ||
        seconds > (POOR * fmax(best_now(control, FRESH) * UNWARMED, quickest)) + SEARCH_BATCH;
    if (slow && !prescribed)
        child->report->samples[CANDIDATE] = (Samples){.count = 1, .turns = 1, .seconds = {seconds}};
    else if (prescribed ? !take_prescribed_turns(&candidate, control)
                        : !compare_with_control(&candidate, control, seconds))
        return;
    kernel_destroy(&candidate.kernel);
}

static void take_timing(const Method *method, const Samples *samples, double slowdown,
                        Timing *timing)
{
    timing->cold = method->cold;
    timing->slowdown = slowdown;
    timing->samples = *samples;
    for (int i = 0; i < samples->count; i++)
        timing->samples.seconds[i] /= slowdown;
    timing->seconds = lower_quartile(&timing->samples);
}

/* A `least` of 0 is none yet. */
static void lower_to(double *least, double value)
{
    if (*least == 0 || value < *least)
        *least = value;
}

Error time_candidate(Arena *arena, const Bench *bench, const Method *method, const char *path,
                     Control *control, Timing *timing)
{
    Report report = {0};
    if (control->slowdown == 0)
        control->slowdown = 1;
    rest(method->cool_down);
    Error error = contain(bench, true, trial_job, &(Trial){path, control, method}, &report);
    if ((error.failed || !report.verdict.passed) && report.runner == CONTROL && control->path) {
        control->path = NULL; /* evicted, or damaged by the candidate: try that alone */
        return time_candidate(arena, bench, method, path, control, timing);
    }
    TRY(error);
    timing->verdict = report.verdict;
    if (!report.verdict.passed && report.time_limit == cut_off_time(bench, method, control) &&
        report.verdict.kind == FAULT_RUN_TIMEOUT)
        timing->verdict.fault = failure("%s, and was cut off, since the best takes %.3g s",
                                        report.verdict.fault.message, control->best);
    if (!report.verdict.passed)
        return success();
    lower_to(&control->checking.first, report.checking.first);
    lower_to(&control->checking.quickest, report.checking.quickest);
    double slowdown = control->slowdown;
    if (report.samples[CONTROL].count > 0) {
        slowdown = candidate_slowdown(control, report.samples);
        control->slowdown = slowdown_of(control, lower_quartile(&report.samples[CONTROL]));
        control->slowdown_at = seconds_now();
    }
    lower_to(&control->least_slowdown, control->slowdown);
    take_timing(method, &report.samples[CANDIDATE], slowdown, timing);
    lower_to(&control->best, timing->seconds);
    if (control->path ? timing->seconds < MUCH_BETTER * control->seconds
                      : timing->seconds < POOR * control->best) {
        control->path = arena_string(arena, path, strlen(path));
        control->seconds = timing->seconds;
        control->slowdown_at = seconds_now();
    }
    return success();
}

typedef struct {
    const char *const *paths;
    const Timing *timings; /* those that have not passed stay out */
    int count;
    double seconds;
    const Method *method;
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
        if (!load_runner(child, race->method, i, race->paths[i], runner) ||
            !kernel_create(&runner->kernel, PLACE_AT_START))
            return;
    }
    /* Shorter batches where there would be too few turns, each of which also warms up. */
    double share = race->seconds / (count * child->bench->timed_scenes);
    double batch = fmax(fmin(RACE_BATCH, share / 32), SEARCH_BATCH);
    double most_warm_up = fmax(share / RACE_WARM_UP_PART, SEARCH_WARM_UP);
    for (int turn = 0; turn < MAX_SAMPLES; turn++) {
        double start = seconds_now();
        child_step(child, STEP_OURS, INFINITY);
        rest(race->method->cool_down);
        for (int i = 0; i < count; i++) {
            /* The order rotates, so that no runner keeps meeting a periodic disturbance. */
            if (!take_turn(&runners[(i + turn) % count], most_warm_up, 1, batch))
                return;
        }
        double length = seconds_now() - start;
        bool enough = turn + 1 >= FEWEST_RACE_TURNS || length > fmax(race->seconds, VERY_LONG_TURN);
        if (race->method->repeats > 0 ? turn + 1 >= race->method->repeats
                                      : enough && seconds_now() + length > end)
            return;
    }
}

Error time_race(const Bench *bench, const Method *method, const char *const *paths, int count,
                double end, Timing *timings)
{
    int passed = 0;
    Report report;
    for (int i = 0; i < count; i++) {
        TRY(check_on_bench(bench, (Library){paths[i], .name = "kernel"}, &report));
        timings[i].verdict = report.verdict;
        passed += timings[i].verdict.passed;
    }
    for (; passed > 0; passed--) {
        Race race = {paths, timings, count, fmax(end - seconds_now(), 0), method};
        TRY(contain(bench, true, race_job, &race, &report));
        if (!report.verdict.passed) {
            timings[(unsigned)report.runner % (unsigned)count].verdict = report.verdict;
            continue;
        }
        for (int i = 0; i < count; i++) {
            if (timings[i].verdict.passed)
                take_timing(method, &report.samples[i], 1, &timings[i]);
        }
        break;
    }
    return success();
}
