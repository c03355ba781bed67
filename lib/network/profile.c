/* Times each task where it stands in the network: from the end of the call before it to its own. */
#include "network/trial.h"

#include "base/file.h"
#include "base/lock.h"
#include "measure/result.h"

enum { FEWEST_PASSES = 5 };
static const double WARM_UP_SECONDS = 0.2, PROFILE_SECONDS = 2;

static void note_time(void *ends, int64_t call, const void *result)
{
    (void)result;
    ((double *)ends)[call + 1] = seconds_now();
}

static Error time_passes(NetworkTrial *trial, Samples *samples)
{
    const Network *network = &trial->assembly->network;
    double *ends = NEW_ARRAY(network->graph->arena, double, network->calls.count + 1);
    double start = seconds_now();
    do
        TRY(trial_run(trial, NULL, NULL));
    while (seconds_now() < start + WARM_UP_SECONDS);
    for (int i = 0; i < network->calls.count; i++)
        samples[network->calls.items[i].forms[trial->variant].task] = (Samples){0};
    for (int pass = 0;
         pass < MAX_SAMPLES && (pass < FEWEST_PASSES || ends[0] < start + PROFILE_SECONDS);
         pass++) {
        ends[0] = seconds_now();
        TRY(trial_run(trial, note_time, ends));
        for (int i = 0; i < network->calls.count; i++) {
            int task = network->calls.items[i].forms[trial->variant].task;
            samples[task].seconds[pass] +=
                (ends[i + 1] - ends[i]) / network->tasks.items[task].calls;
            samples[task].count = pass + 1;
        }
    }
    return success();
}

Error profile_network(void *context, Error *if_it_dies)
{
    Assembly *assembly = context;
    const Network *network = &assembly->network;
    Text records = {.arena = network->graph->arena};
    Samples *samples = NEW_ARRAY(records.arena, Samples, network->tasks.count);
    NetworkTrial trial;
    *if_it_dies = failure("the profile failed");
    TRY(machine_lock(LOCK_TO_TIME));
    TRY(trial_open(assembly, true, &trial));
    for (int i = 0; i < network->variants.count; i++) {
        TRY(trial_fill(&trial, network->variants.items[i].sizes, 0));
        TRY(time_passes(&trial, samples));
    }
    machine_unlock();
    for (int i = 0; i < network->tasks.count; i++) {
        if (samples[i].count == 0)
            continue;
        json_auto_t *record = network_task_record(network, &network->tasks.items[i]);
        json_object_set(record, "schedule",
                        json_object_get(assembly->kernels.members.items[i].record, "schedule"));
        set_measured(record, &(Timing){{.passed = true, .checked = "all"},
                                       lower_quartile(&samples[i]),
                                       .samples = samples[i]});
        json_object_set_new(json_object_get(record, "result"), "in_network", json_true());
        text_add(&records, "%s\n",
                 json_text(records.arena, record, JSON_COMPACT | JSON_ENSURE_ASCII));
    }
    return file_write(assembly->profile, text_string(&records), records.length);
}
