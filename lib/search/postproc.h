/* Postprocessors finish a candidate by adding steps, or reject it. Each changes nothing the second
 * time that it is applied. */
#pragma once

#include "lower/lower.h"

typedef struct {
    Schedule *schedule; /* with its bounds inferred, before and after */
    const char *layout; /* the mode for constants that have none */
    Error rejection;    /* set to reject the candidate */
} Finishing;

typedef enum { FOR_ALL, FOR_CPUS, FOR_GPUS } Audience;

typedef struct {
    const char *name, *summary;
    Audience audience;
    Error (*apply)(Finishing *finishing); /* an error is kiln's fault, not the candidate's */
} Postprocessor;

enum { POSTPROCESSOR_COUNT = 9 };

/* In the order that they run. */
extern const Postprocessor postprocessors[POSTPROCESSOR_COUNT];

/* Does nothing to a candidate for the other kind of target. */
Error postprocessor_apply(const Postprocessor *postprocessor, Finishing *finishing);

/* For the postprocessors themselves. */
bool loop_is_free(const Loop *loop); /* spatial, and without a mark */
Error add_step(Finishing *finishing, const char *format, ...) PRINTF_LIKE(2, 3);
Error rewrite_parallel_vectorize_unroll(Finishing *finishing);
Error rewrite_tensorize(Finishing *finishing);
Error rewrite_reduction_block(Finishing *finishing);
Error rewrite_layout(Finishing *finishing);
Error rewrite_unbound_block(Finishing *finishing);
Error rewrite_cooperative_fetch(Finishing *finishing);
Error disallow_dynamic_loop(Finishing *finishing);
Error verify_gpu_code(Finishing *finishing);
Error check_limits(Finishing *finishing);

/* Fails with the first of the GPU's limits that a launch breaks. Needs LOWER_TO_OFFSETS. */
Error verify_launches(const Program *program);

bool is_layout_mode(const char *mode);
