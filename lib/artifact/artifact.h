/* Builds candidates into the store. */
#pragma once

#include "artifact/worker.h"

typedef struct {
    double timeout;  /* seconds for one candidate */
    double deadline; /* in Unix seconds; 0 for none */
    bool embed;
    bool emulate, never_emulate; /* with neither, a GPU kernel is emulated if no card runs it */
    bool expired; /* set once the deadline has passed; that call's record is then to be dropped */
    Worker worker;
} ArtifactBuilder;

/* Gives a record whose task and steps can be read its `artifact`, or an `error`. What this returns
 * is not the candidate's fault. */
Error build_artifact(ArtifactBuilder *builder, Arena *arena, json_t *record);
