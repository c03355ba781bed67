/* A kernel loaded into a child, and called through its exported interface. The functions that
 * return false have said why in the child's report. */
#pragma once

#include "measure/child.h"

typedef void Function(void);

typedef struct {
    Child *child;
    int runner; /* its place in the report */
    Function *create, *run, *destroy;
    void *plan;
} Kernel;

bool kernel_load(Child *child, int runner, const char *path, const char *name, Kernel *kernel);

/* Replaces any earlier plan. Afterwards the constants that it was given cannot be read. */
bool kernel_create(Kernel *kernel, Placement placement);
void kernel_destroy(Kernel *kernel);

/* Makes `calls` calls back to back, and gives the time of one. */
bool kernel_call(const Kernel *kernel, int scene, Placement placement, int64_t calls,
                 double *seconds);
