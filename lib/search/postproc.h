/* Postprocessors finish a candidate by adding steps, or reject it. Each changes nothing the second
 * time that it is applied. */
#pragma once

#include "schedule/bounds.h"

typedef struct {
    Schedule *schedule; /* with its bounds inferred, before and after */
    const char *layout; /* the mode for constants that have none */
    Error rejection;    /* set to reject the candidate */
} Finishing;

typedef struct {
    const char *name, *summary;
    Error (*apply)(Finishing *finishing); /* an error is kiln's fault, not the candidate's */
} Postprocessor;

enum { POSTPROCESSOR_COUNT = 6 };

/* In the order that they run. */
extern const Postprocessor postprocessors[POSTPROCESSOR_COUNT];

/* For the postprocessors themselves. */
Error add_step(Finishing *finishing, const char *format, ...) PRINTF_LIKE(2, 3);
Error rewrite_parallel_vectorize_unroll(Finishing *finishing);
Error rewrite_tensorize(Finishing *finishing);
Error rewrite_reduction_block(Finishing *finishing);
Error rewrite_layout(Finishing *finishing);
Error disallow_dynamic_loop(Finishing *finishing);
Error check_limits(Finishing *finishing);

bool is_layout_mode(const char *mode);
