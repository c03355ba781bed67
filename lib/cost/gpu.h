/* What each stage of a GPU program asks of the card, and the analytic model's estimate of its time.
 *
 * This reads the nests, not the lowered statements, so a stage counts as one store. A stage's
 * *run* is the straight code inside its innermost rolled loop, with a copy for each virtual thread.
 */
#pragma once

#include "cost/profile.h"

enum { SECTOR_BYTES = 32, BANKS = 32, BANK_BYTES = 4 };

/* Instructions for an index that divides or is tested. */
enum { INDEX_COST = 3 };

typedef enum { SPACE_SHARED, SPACE_GLOBAL } Space;

/* What a loop is to one thread's work on a stage. */
typedef enum {
    GPU_ROLE_NONE, /* a host's thread or virtual thread, to a stage that they all share */
    GPU_ROLE_BLOCK,
    GPU_ROLE_THREAD,
    GPU_ROLE_ROLLED, /* or lies outside a rolled loop */
    GPU_ROLE_RUN,
} GpuRole;

typedef struct {
    const Level *level;
    GpuRole role;
    double extent;
} GpuLoop;

typedef struct {
    const Buffer *buffer;
    Space space;
    bool written;
    double elements; /* that a thread touches in one run */
    int width;       /* elements that one instruction moves */
    /* Of one instruction of a warp: sectors of global memory, or passes over the banks. */
    double transactions, fewest_transactions;
    double block_bytes; /* of global memory: what one block touches in all, in whole sectors */
} GpuAccess;

typedef struct {
    const Launch *launch;
    double blocks; /* that have work at the task's sizes */
    double threads, warps;
    double registers, spilled; /* of a thread: needed, and beyond what it can have */
    double shared_bytes;
    double resident;  /* blocks that one multiprocessor can hold */
    double occupancy; /* their threads, as a share of those it can hold */
    double waves;     /* blocks over those that the whole card holds at once */
    double balance;   /* the mean multiprocessor's blocks over the busiest one's */
    double seconds;
} GpuLaunch;

/* Over a store's accesses to one space, in a run. */
typedef struct {
    double instructions, bytes, transactions, fewest_transactions, block_bytes;
} GpuTraffic;

typedef struct GpuStore {
    const Stage *stage;
    const GpuLaunch *launch;
    LIST(GpuLoop) loops;                  /* its hosts' and its own, outermost first */
    uint64_t variables[GPU_ROLE_RUN + 1]; /* of those, by role */
    double runs;                          /* of one thread */
    double copies;                        /* of its body in a run */
    double warps;                         /* of a block that take part */
    double team;                          /* threads that share one element's reduction */
    double starts;                        /* times that a thread comes to the stage */
    double useful;                        /* the share of its steps that lie inside the tensors */
    double accumulators;                  /* in registers */
    double arithmetic, overhead; /* a run's instructions for its values; for indices and guards */
    double barriers;             /* that a thread passes */
    LIST(GpuAccess) accesses;    /* but for those to registers */
    GpuTraffic traffic[SPACE_GLOBAL + 1];
} GpuStore;

/* The work of profile_program for a GPU. */
void profile_launches(Profile *profile);

/* Its steps. `place` is a load in the coordinates of its buffer. */
void add_gpu_access(const Profile *profile, GpuStore *store, const Value *place, bool written);
void estimate_launch(Profile *profile, GpuLaunch *launch, Store *const *stores, int count);
void finish_gpu_estimate(Profile *profile);

/* How many copies of something a run has, if it uses just the variables that `uses` does. */
double run_copies(const GpuStore *store, const Value *uses);
