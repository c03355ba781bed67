/* What a GPU kernel that is compiled for the host asks of the emulator that plays its threads. */
#pragma once

#include <stdint.h>

typedef struct EmulatedThread EmulatedThread;

/* An access is described by these flags, plus three sizes in bytes, each shifted. */
enum {
    ACCESS_WRITES = 1,
    ACCESS_SHARED = 2,
    ACCESS_GLOBAL = 4,
    ACCESS_WIDTH_SHIFT = 8,
    ACCESS_ALIGNMENT_SHIFT = 16,
    ACCESS_ELEMENT_SHIFT = 24,
};

/* Every field is 8 bytes, and generated code finds it by offsetof. */
struct EmulatedThread {
    int64_t block_index[3], thread_index[3];
    char *shared;
    /* `site` tells one barrier or shuffle in the code from another. */
    void (*barrier)(EmulatedThread *thread, int64_t site);
    int32_t (*shuffle)(EmulatedThread *thread, int64_t site, int32_t word, int64_t distance);
    /* Comes before an access at `address` to the buffer `name`, of `bytes` from `start`. */
    void (*check)(EmulatedThread *thread, const char *address, int64_t access, const char *start,
                  int64_t bytes, const char *name);
};

typedef void EmulatedEntry(void *frame, EmulatedThread *thread);

typedef struct {
    EmulatedEntry *entry;
    const char *stage;
    int64_t grid[3], block[3];
    int64_t shared_bytes;
    int64_t stack_bytes; /* that one thread needs; 0 if it never waits for another */
} EmulatedLaunch;

/* The library's variable NAME_emulator must point to one of these before `create` is called. */
typedef void Emulator(const EmulatedLaunch *launch, void *frame);
