/* The analytic model's view of a stage on a GPU, as text for people. */
#include "cost/gpu.h"

static void explain_launch(Text *text, const Target *target, const GpuLaunch *launch)
{
    text_add(text, "  launch         %.0f block%s of %.0f thread%s, on %d multiprocessors\n",
             launch->blocks, launch->blocks == 1 ? "" : "s", launch->threads,
             launch->threads == 1 ? "" : "s", target->gpu.multiprocessors);
    text_add(text, "  resources      %.0f bytes of shared memory; about %.0f registers%s\n",
             launch->shared_bytes, launch->registers, launch->spilled > 0 ? ": spills" : "");
    text_add(text, "  occupancy      %.0f%%: room for %.0f block%s on each; %.3g waves\n",
             100 * launch->occupancy, launch->resident, launch->resident == 1 ? "" : "s",
             launch->waves);
}

static void explain_access(Text *text, const GpuAccess *access)
{
    text_add(text, "  %-14s %s, %d bytes at a time: ", access->written ? "writes" : "reads",
             access->buffer->name, access->width * type_info[access->buffer->type].bytes);
    if (access->space == SPACE_GLOBAL)
        text_add(text, "%.0f%% coalesced\n",
                 100 * access->fewest_transactions / access->transactions);
    else if (access->transactions > access->fewest_transactions)
        text_add(text, "%.3g-way bank conflicts\n",
                 access->transactions / access->fewest_transactions);
    else
        text_add(text, "no bank conflicts\n");
}

void explain_gpu_stage(Text *text, const Profile *profile, const Store *store)
{
    const GpuStore *gpu = store->gpu;

    if (store->stage == gpu->launch->launch->stage)
        explain_launch(text, profile->target, gpu->launch);
    if (gpu->accumulators > 0)
        text_add(text, "  accumulators   %.0f in each thread\n", gpu->accumulators);
    if (gpu->team > 1)
        text_add(text, "  reduction      across %.0f threads\n", gpu->team);
    if (gpu->useful < 0.995)
        text_add(text, "  edges          %.0f%% of steps are used\n", 100 * gpu->useful);
    for (int i = 0; i < gpu->accesses.count; i++) {
        if (gpu->accesses.items[i].space != SPACE_REGISTERS)
            explain_access(text, &gpu->accesses.items[i]);
    }
}
