/* usage: time_export LIBRARY.so TASK
 * Times a library that `kiln export` wrote, through its public functions. */
#include "contest.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

/* All of a kernel's arguments are pointers, and the calling convention ignores spare ones. */
typedef void *Create(void *, void *, void *, void *, void *, void *, void *, void *);
typedef int Run(void *, void *, void *, void *, void *, void *, void *, void *, void *);

typedef struct {
    Run *run;
    void *plan;
    void *arguments[MAX_OPERANDS];
} Kernel;

static void *library;

static void run_kernel(void *state)
{
    const Kernel *kernel = state;
    void *const *at = kernel->arguments;
    int status = kernel->run(kernel->plan, at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7]);
    if (status != 0)
        exit(contest_status("kiln", failure("the kernel returned %d", status)));
}

static Error prepare_kernel(const Problem *problem, Call *call)
{
    Arena *arena = problem->arena;
    Kernel *kernel = NEW(arena, Kernel);
    Create *create = (Create *)dlsym(library, arena_format(arena, "%s_create", problem->name));
    kernel->run = (Run *)dlsym(library, arena_format(arena, "%s_run", problem->name));
    if (!create || !kernel->run)
        return failure("the library has no kernel named %s", problem->name);

    void *at[MAX_OPERANDS] = {0};
    for (int operand = 0, constants = 0, others = 0; operand < problem->count; operand++) {
        if (problem->tensors[operand]->role == ROLE_CONST)
            at[constants++] = problem->data[operand];
        else
            kernel->arguments[others++] = problem->data[operand];
    }
    kernel->plan = create(at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7]);
    *call = (Call){run_kernel, kernel};
    return kernel->plan ? success() : failure("%s_create failed", problem->name);
}

int main(int argc, char **argv)
{
    static const Method methods[] = {{NULL, "export", prepare_kernel}, {0}};
    if (argc != 3)
        return contest_status("kiln", failure("usage: time_export LIBRARY.so TASK"));
    library = dlopen(argv[1], RTLD_NOW);
    return contest_status("kiln",
                          library ? run_methods(argv[2], methods) : failure("%s", dlerror()));
}
