/* One case of arithmetic.so applied to many operands, here or under an emulator. */
#pragma once

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>

enum { BATCH = 4096 };

typedef struct {
    uint64_t number, lanes, from_bytes, to_bytes;
    uint64_t left[BATCH], right[BATCH], result[BATCH];
} Batch;

static inline void call_batch(void *library, Batch *batch)
{
    typedef void Kernel(const void *left, const void *right, void *result);
    char name[32];
    (void)snprintf(name, sizeof name, "case.%d", (int)batch->number);
    Kernel *kernel = (Kernel *)dlsym(library, name);
    for (uint64_t i = 0; i < BATCH; i += batch->lanes)
        kernel((char *)batch->left + (i * batch->from_bytes),
               (char *)batch->right + (i * batch->from_bytes),
               (char *)batch->result + (i * batch->to_bytes));
}
