/* The work of `kiln postproc`: finishes candidates, drops those not worth building, and counts why.
 */
#pragma once

#include "record/stream.h"

typedef struct {
    Stream stream;
    Strings only;       /* the postprocessors to run; none means all */
    const char *layout; /* the mode for constants that have none */
    bool keep;          /* write rejected candidates too */
    double deadline;    /* a Unix time, or 0 */
} Postprocessing;

Error postprocess_records(const Command *command, Postprocessing *options);

/* The first of `names` that no postprocessor has, or NULL. */
const char *unknown_postprocessor(const Strings *names);
void print_postprocessors(void);

bool is_layout_mode(const char *mode);
