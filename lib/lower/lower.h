/* Turns a schedule into loops that an emitter can print without deciding anything. */
#pragma once

#include "lower/gpu/launch.h"

/* Every buffer of kiln's own is followed by this many bytes that may be read. */
enum { BUFFER_SLACK = 256 };

typedef struct Program {
    Ir *ir;
    const Schedule *schedule;
    const Stmt *prepare, *drive; /* what `create` and `run` do */
    LIST(Buffer *) kept;         /* constants that `create` copies as they are */
    Buffers old;                 /* copies of inputs that an output may overwrite */
    Buffer *verdict;             /* a byte that `create` may set, to fail every call */
    int64_t constant_bytes, shared_bytes, worker_bytes;
    int workers;
    bool has_excess;   /* it has a dot product for subtract_dot_excess */
    Launches launches; /* on a GPU, what each phase of `prepare` and `drive` is */
    Error failure;     /* for a pass to set from within a StmtMap, which cannot return one */
} Program;

typedef enum {
    LOWER_TO_LOOPS,   /* the loops as scheduled */
    LOWER_TO_OFFSETS, /* every step has now proved legal */
    LOWER_FULLY,
} Lowering;

/* Runs the passes up to `goal` on a schedule whose bounds are inferred. If KILN_VERIFY is set and
 * not empty, the program is verified after each pass, and a malformed one aborts the process. */
Error lower_schedule(const Schedule *schedule, Lowering goal, Program **program);

/* The same, up to and including the pass called `name`. If the target runs no such pass, the error
 * lists those that it does. */
Error lower_through_pass(const Schedule *schedule, const char *name, Program **program);

/* Replays `steps` and runs every pass. An error means that the schedule is invalid. */
Error lower_steps(Arena *arena, const Task *task, const Strings *steps, Program **program);

static inline int64_t program_scratch_bytes(const Program *program)
{
    return program->shared_bytes + (program->workers * program->worker_bytes);
}

/* As text for people. */
void print_program(Text *text, const Program *program);

/* The lanes that a vector has in the machine: its variable's extent, up to a power of two. */
static inline int vector_width(const Var *lane)
{
    int width = 2;
    while (width < lane->extent)
        width *= 2;
    return width;
}
