#include "search/postproc.h"

#include "base/text.h"
#include "schedule/step.h"

const Postprocessor postprocessors[POSTPROCESSOR_COUNT] = {
    {"rewrite-parallel-vectorize-unroll", "turns the auto_ pragmas into marks on loops",
     rewrite_parallel_vectorize_unroll},
    {"rewrite-tensorize", "sums a short innermost reduction by a dot-product instruction",
     rewrite_tensorize},
    {"rewrite-reduction-block",
     "clears a reduction beforehand, where each step would else test for the first",
     rewrite_reduction_block},
    {"rewrite-layout", "stores each constant of a reduction in the order that it is read",
     rewrite_layout},
    {"disallow-dynamic-loop", "rejects a vectorised or unrolled loop with no constant bound",
     disallow_dynamic_loop},
    {"check-limits", "rejects too much scratch, or too much code", check_limits},
};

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
