/* The C header and the Python module of an exported kernel. */
#pragma once

#include "export/fleet.h"
#include "runtime/network.h"

/* What a caller sees of a network. Its kernels are the members of a fleet. */
typedef struct {
    const Task *task;    /* as compile_network takes it; the tensors' names are any text */
    const bool *is_bool; /* by tensor */
    int64_t least[MAX_SIZES];
    int64_t arena_bytes, room_bytes;
    StateFacts state;
    bool refuses_padding; /* in a mask, as a bad index */
    Strings calls;        /* the name of each call's task */
} NetworkFace;

/* `network` is NULL for a kernel. `openmp` says whether the library needs libgomp. */
Error export_header(Arena *arena, const Fleet *fleet, const NetworkFace *network, bool openmp,
                    const char **header);
const char *export_python(Arena *arena, const Fleet *fleet);
const char *export_network_python(Arena *arena, const Fleet *fleet, const NetworkFace *network);

/* As the language spells it: "f32[M, 768]". */
const char *shape_text(Arena *arena, const Workload *workload, const Tensor *tensor);

/* Lines that start with `margin`, or none if no member uses Winograd's method. */
const char *winograd_caveat(Arena *arena, const Fleet *fleet, const char *margin);
