#include "search/postproc.h"

#include "base/text.h"
#include "schedule/step.h"

const Postprocessor postprocessors[POSTPROCESSOR_COUNT] = {
    {"rewrite-parallel-vectorize-unroll", "turns the auto_ pragmas into marks on loops", FOR_CPUS,
     rewrite_parallel_vectorize_unroll},
    {"rewrite-tensorize", "sums a short innermost reduction by a dot-product instruction", FOR_CPUS,
     rewrite_tensorize},
    {"rewrite-reduction-block",
     "clears a reduction beforehand, where each step would else test for the first", FOR_CPUS,
     rewrite_reduction_block},
    {"rewrite-layout", "stores each constant of a reduction in the order that it is read", FOR_CPUS,
     rewrite_layout},
    {"rewrite-unbound-block", "gives blocks and threads to a GPU kernel that has none", FOR_GPUS,
     rewrite_unbound_block},
    {"rewrite-cooperative-fetch", "divides a copy in shared memory among a block's threads",
     FOR_GPUS, rewrite_cooperative_fetch},
    {"disallow-dynamic-loop", "rejects a vectorised or unrolled loop with no constant bound",
     FOR_ALL, disallow_dynamic_loop},
    {"verify-gpu-code", "rejects more threads, memory or vector width than the GPU has", FOR_GPUS,
     verify_gpu_code},
    {"check-limits", "rejects too much scratch, or too much code", FOR_ALL, check_limits},
};

Error postprocessor_apply(const Postprocessor *postprocessor, Finishing *finishing)
{
    Audience other = target_is_gpu(&finishing->schedule->task->target) ? FOR_CPUS : FOR_GPUS;
    return postprocessor->audience == other ? success() : postprocessor->apply(finishing);
}

bool loop_is_free(const Loop *loop)
{
    return !loop->reduces && !loop->mark;
}

Error add_step(Finishing *finishing, const char *format, ...)
{
    Text line = {.arena = finishing->schedule->ir->arena};
    va_list arguments;
    va_start(arguments, format);
    text_add_list(&line, format, arguments);
    va_end(arguments);
    TRY(schedule_apply(finishing->schedule, text_string(&line)));
    return infer_bounds(finishing->schedule);
}

bool is_layout_mode(const char *mode)
{
    return same_text(mode, "none") || same_text(mode, "run") || same_text(mode, "create");
}
