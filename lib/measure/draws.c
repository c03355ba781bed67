/* Looks for test data on which a wrong kernel would show. */
#include "base/text.h"
#include "measure/bench.h"

#include <inttypes.h>
#include <math.h>

enum {
    FEW = 50,        /* one element in this many may be open; near-ties stay well below that */
    FEWEST_FLAT = 8, /* fewer elements may be equal by chance */
    MOST_TRIES = DRAW_COUNT + 2,
};

typedef struct {
    double weakness; /* 0 if there is nothing to gain */
    TensorSet causes;
    const Tensor *worst; /* the weakest output, or NULL */
    Expected tally;      /* its counts */
} Survey;

TensorSet free_tensors(const Task *task)
{
    TensorSet tensors = 0;
    for (int t = 0; t < task->workload->tensors.count; t++)
        tensors |= (TensorSet)!task->workload->tensors.items[t].body << t;
    for (int i = 0; i < task->inputs.count; i++)
        tensors &= ~((TensorSet)1 << task->inputs.items[i].tensor);
    return tensors & ~workload_index_data(task->workload);
}

static bool is_open(const Expected *tally)
{
    return tally->strength.open * FEW > tally->count;
}

/* An output that one constant satisfies counts for less than one that is open. */
static Survey survey_of(const Bench *bench)
{
    Survey survey = {0};
    double largest = 0;
    for (int t = 0; t < bench->workload->tensors.count; t++) {
        Expected all = {.strength.flat = 1};
        for (int i = 0; i < bench->timed_scenes; i++) {
            const Expected *expected = &bench->scenes.items[i]->reference.outputs[t];
            all.count += expected->count;
            all.strength.open += expected->strength.open;
            all.strength.flat &= expected->strength.flat;
            all.strength.causes |= expected->strength.causes;
        }
        if (!is_open(&all) && !all.strength.flat)
            continue;
        double weakness = is_open(&all) ? 1 + ((double)all.strength.open / (double)all.count) : 0.9;
        survey.weakness += weakness;
        survey.causes |= all.strength.causes;
        if (weakness > largest) {
            largest = weakness;
            survey.worst = &bench->workload->tensors.items[t];
            survey.tally = all;
        }
    }
    return survey;
}

static const char *advice(Bench *bench, TensorSet tensors, const char *range)
{
    Text names = {.arena = &bench->arena};
    for (int t = 0; t < bench->workload->tensors.count; t++) {
        if (tensors >> t & 1)
            text_add(&names, "%s'%s'", names.length ? ", " : "; give ",
                     bench->workload->tensors.items[t].name);
    }
    if (names.length)
        text_add(&names, " %s, or real data with --input", range);
    return text_string(&names);
}

/* An output that is one constant on every draw is what the workload computes, unless a declared
 * range kept the draws from it. */
static Error explain(Bench *bench, const Survey *survey)
{
    const Expected *tally = &survey->tally;
    TensorSet causes = tally->strength.causes;
    TensorSet unranged = causes & free_tensors(bench->task);
    TensorSet ranged = 0;
    for (int t = 0; t < bench->workload->tensors.count; t++) {
        const Tensor *tensor = &bench->workload->tensors.items[t];
        ranged |= unranged & (TensorSet)(tensor->has_range && tensor->low < tensor->high) << t;
        unranged &= ~((TensorSet)tensor->has_range << t);
    }
    bench->partial = is_open(tally);
    if (bench->partial)
        return failure("on the test data, %" PRId64 " of %" PRId64 " elements of '%s' are NaN or "
                       "may be nearly anything, so a wrong kernel could pass%s",
                       tally->strength.open, tally->count, survey->worst->name,
                       unranged ? advice(bench, unranged, "a range, as in `in [0.5, 2]`")
                                : advice(bench, causes, "another range"));
    if (!ranged || tally->count < FEWEST_FLAT)
        return success();
    return failure("on the test data, all of '%s' is one value, so a wrong kernel could pass%s",
                   survey->worst->name, advice(bench, ranged, "another range"));
}

static bool draw_again(Bench *bench, TensorSet tensors)
{
    bool changed = false;
    for (int t = 0; t < bench->workload->tensors.count; t++) {
        /* Within a declared range only the seed changes, and one more is enough to miss a tie. */
        int draws = bench->workload->tensors.items[t].has_range ? 2 : DRAW_COUNT;
        if ((tensors >> t & 1) && bench->draws[t] + 1 < draws) {
            bench->draws[t]++;
            changed = true;
        }
    }
    return changed;
}

Error choose_draws(Bench *bench, Error (*prepare)(Bench *bench, int first_scene, int end))
{
    Survey best = {.weakness = INFINITY};
    int best_draws[MAX_TENSORS] = {0};
    for (int tries = 1;; tries++) {
        TRY(prepare(bench, 0, bench->timed_scenes));
        Survey survey = survey_of(bench);
        if (survey.weakness < best.weakness) {
            best = survey;
            memcpy(best_draws, bench->draws, sizeof best_draws);
        }
        if (tries == MOST_TRIES || !draw_again(bench, survey.causes & free_tensors(bench->task)))
            break;
    }
    if (memcmp(best_draws, bench->draws, sizeof best_draws) != 0) {
        memcpy(bench->draws, best_draws, sizeof best_draws);
        TRY(prepare(bench, 0, bench->timed_scenes));
    }
    bench->weakness = explain(bench, &best);
    return success();
}
