/* A lowered program to machine code. LLVM ends the process on some errors, so a tool that must
 * outlive a bad candidate compiles through artifact/worker.h. */
#pragma once

#include "task/task.h"

struct Program;

/* For a GPU, the two forms that are text are the device's, and the object launches them. */
typedef enum {
    CODE_LLVM,
    CODE_ASSEMBLY,
    CODE_OBJECT,
    CODE_EMULATION, /* an object that plays a GPU's threads on this machine */
} CodeForm;

typedef struct {
    const char *bytes; /* a NUL follows them, so the two forms that are text are strings */
    size_t length;
} Code;

/* Symbols start with `name`, as in NAME_run. The same arguments always give the same bytes. */
Error compile_program(Arena *arena, const Task *task, const struct Program *program,
                      const char *name, CodeForm form, Code *code);
