#include "measure/draws.h"

#include "base/text.h"

#include <inttypes.h>

/* No more than one element in this many may be open. Near-ties alone stay well below that. */
enum { FEW = 50, MOST_TRIES = DRAW_COUNT + 2 };

typedef struct {
    double weakness; /* 0 if there is nothing to gain */
    TensorSet causes;
    const Tensor *worst; /* the output with the largest share open, if that is more than a few */
    Expected tally;      /* its counts */
} Survey;

TensorSet free_tensors(const Task *task)
{
    bool steers[MAX_TENSORS];
    workload_steering(task->workload, steers);
    TensorSet tensors = 0;
    for (int t = 0; t < task->workload->tensors.count; t++)
        tensors |= (TensorSet)(!steers[t] && !task->workload->tensors.items[t].body) << t;
    for (int i = 0; i < task->inputs.count; i++)
        tensors &= ~((TensorSet)1 << task->inputs.items[i].tensor);
    return tensors;
}

/* An output that one constant satisfies is worth another draw too. But if every draw gives that, it
 * is what the workload computes, so it counts for less and earns no warning. */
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
        bool open = all.strength.open * FEW > all.count;
        if (!open && !all.strength.flat)
            continue;
        double share = open ? (double)all.strength.open / (double)all.count : 0;
        survey.weakness += open ? 1 + share : 0.9;
        survey.causes |= all.strength.causes;
        if (share > largest) {
            largest = share;
            survey.worst = &bench->workload->tensors.items[t];
            survey.tally = all;
        }
    }
    return survey;
}

static Error explain(Bench *bench, const Survey *survey)
{
    if (!survey->worst)
        return success();
    const Tensor *tensors = bench->workload->tensors.items;
    TensorSet causes = survey->tally.strength.causes;
    TensorSet unranged = causes & free_tensors(bench->task);
    for (int t = 0; t < bench->workload->tensors.count; t++)
        unranged &= ~((TensorSet)tensors[t].has_range << t);
    Text names = {.arena = &bench->arena};
    for (int t = 0; t < bench->workload->tensors.count; t++) {
        if ((unranged ? unranged : causes) >> t & 1)
            text_add(&names, "%s'%s'", names.length ? ", " : "; give ", tensors[t].name);
    }
    if (names.length)
        text_add(&names, " %s range, as in `in [0.5, 2]`, or real data with --input",
                 unranged ? "a" : "another");
    return failure(
        "on the test data, %" PRId64 " of %" PRId64 " elements of '%s' are NaN or may be "
        "nearly anything, so a wrong kernel could pass%s",
        survey->tally.strength.open, survey->tally.count, survey->worst->name, text_string(&names));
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

bool choose_draws(DrawSearch *search, Bench *bench)
{
    Survey survey = survey_of(bench);
    if (search->tries++ == 0 || survey.weakness < search->least_weakness) {
        search->least_weakness = survey.weakness;
        memcpy(search->best, bench->draws, sizeof search->best);
    }
    if (!search->settled && search->tries < MOST_TRIES &&
        draw_again(bench, survey.causes & free_tensors(bench->task)))
        return true;
    search->settled = true;
    if (memcmp(search->best, bench->draws, sizeof search->best) != 0) {
        memcpy(bench->draws, search->best, sizeof search->best);
        return true;
    }
    bench->weakness = explain(bench, &survey);
    return false;
}
