/* From a network's tasks and a schedule for each, to its library and weights file. */
#pragma once

#include "export/delivery.h"
#include "export/header.h"
#include "graph/calls.h"

typedef struct {
    /* Set by the caller. */
    Network network;
    const char *folder;
    const char *profile; /* the file for the times in place, or NULL */
    bool without_openmp;

    const TaskChoices *choices;
    Fleet kernels;                           /* a member for each task, in order */
    int64_t *constant_bytes, *scratch_bytes; /* by task */
    MemoryPlan memory;
    NetworkCode code;
    NetworkFace face;
    int64_t *weights_at;    /* for each variant, each call's place in the file */
    int64_t repeated_bytes; /* of weights that kernels for different sizes pack differently */
    int weights_file;       /* in memory */
    char *weights;          /* that file, mapped */
    const char *library;    /* the finished one */
} Assembly;

Error assemble_network(Assembly *assembly, const TaskChoices *choices, const Choices *records);

/* weights.c: has the kernels of the shared library at `path` pack their constants into the file,
 * and sets `code.facts.heading` but for its id. Equal packs are stored once. */
Error pack_weights(Assembly *assembly, const char *path);

/* program.c: sets `face`, and returns its workload for an id to be given; and sets `memory`
 * and `code.program`, which needs the weights' places. */
Workload *describe_network(Assembly *assembly);
void write_program(Assembly *assembly);

/* check.c: runs the finished library, and compares it with the unfused graph on the reference
 * evaluator. Then, if that is asked for, profiles it. */
Error check_network(Assembly *assembly);

/* To stderr. */
void assembly_note(const Assembly *assembly, const char *format, ...) PRINTF_LIKE(2, 3);
