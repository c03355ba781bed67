/* A call of a finished network on test data. Only an isolated child makes one, so nothing is freed.
 */
#pragma once

#include "measure/words.h"
#include "network/assembly.h"
#include "runtime/exported.h"

enum { MOST_NETWORK_WORDS = 3 * 144 };

typedef struct {
    Assembly *assembly;
    RunPlan *plan;
    void *run, *observe;
    int64_t sizes[MAX_SIZES];
    int variant;
    void **values; /* by a node's number: the inputs, and the outputs as the library left them */
    Word words[MOST_NETWORK_WORDS];
} NetworkTrial;

Error trial_open(Assembly *assembly, bool timing, NetworkTrial *trial);

/* Fills the inputs from --input, or else with that draw of test data. The files settle the sizes
 * that they have, and the others are those given. */
Error trial_fill(NetworkTrial *trial, const int64_t *sizes, int draw);

/* Between a node's elements in row-major order, and as the library has them. */
void trial_copy(const NetworkTrial *trial, Node *node, char *dense, char *stored, bool stores);
/* Puts the state's inputs into the plan, or takes its outputs from there after a call. */
void trial_copy_state(const NetworkTrial *trial, bool stores);

/* Each call starts from the same state. The observer is as for NAME_observe. */
Error trial_run(NetworkTrial *trial, void (*observer)(void *, int64_t, const void *),
                void *context);

/* profile.c: an IsolatedJob, on an Assembly. */
Error profile_network(void *context, Error *if_it_dies);
