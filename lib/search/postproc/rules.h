/* Postprocessors finish a candidate by adding steps, or reject it. Each changes nothing the second
 * time that it is applied. */
#pragma once

#include "lower/lower.h"

typedef struct {
    Schedule *schedule; /* with its bounds inferred, before and after */
    const char *layout; /* the mode for constants that have none */
    Error rejection;    /* set to reject the candidate */
} Finishing;

/* Is called for each stage that is computed, or once with NULL, as its row in postproc.c says. An
 * error is kiln's fault, not the candidate's. */
typedef Error Postprocessor(Finishing *finishing, const Stage *stage);
Postprocessor rewrite_parallel_vectorize_unroll, rewrite_tensorize, rewrite_reduction_block,
    rewrite_layout;
Postprocessor rewrite_unbound_block, rewrite_cooperative_fetch;
Postprocessor disallow_dynamic_loop, verify_gpu_code, check_limits;

/* Spatial, and without a mark. */
static inline bool loop_is_free(const Schedule *schedule, const Stage *stage, const Loop *loop)
{
    return !loop->reduces && !loop->mark && !(loop->axes & ~stage_free_axes(schedule->ir, stage));
}

static inline int64_t program_nodes(const Program *program)
{
    return (program->prepare ? program->prepare->size : 0) +
           (program->drive ? program->drive->size : 0);
}

Error add_step(Finishing *finishing, const char *format, ...) PRINTF_LIKE(2, 3);
/* Makes one loop of the stage's first `count`. */
Error fuse_outer_loops(Finishing *finishing, const Stage *stage, int count);
/* Splits so many lanes off the loop, and vectorises them. */
Error vectorize_part(Finishing *finishing, const Stage *stage, const Loop *loop, int64_t lanes);

/* Fails with the first of the GPU's limits that a launch breaks. Needs LOWER_TO_OFFSETS. */
Error verify_launches(const Program *program);
