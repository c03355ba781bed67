/* A compiled kernel, for a caller that has its own threads and memory. The exported functions of
 * plan.c are one such caller. Another can run many kernels on one team, over one block of scratch:
 *
 *     #pragma omp parallel
 *     {
 *         Team team = {omp_get_thread_num(), omp_get_num_threads(), .barrier = barrier};
 *         first_kernel.drive(first_frame, &team);
 *         barrier();
 *         second_kernel.drive(second_frame, &team);
 *     }
 */
#pragma once

#include <stdint.h>

/* What a call comes to. */
enum { STATUS_OK, STATUS_BAD_SIZE, STATUS_BAD_INDEX, STATUS_DEVICE_ERROR };

/* A kernel reaches all its data through its frame, an array of these, which the caller fills. */
typedef union {
    void *pointer;
    int64_t size;
    int32_t status;
} FrameSlot;

enum {
    /* `constant_bytes` that belong to this kernel. They must be zero before `prepare`, and `drive`
     * only reads them. */
    FRAME_CONSTANTS,
    /* `scratch_bytes` that no one else uses during the call. They may hold anything at its start:
     * no result depends on a byte that the call has not written. */
    FRAME_SCRATCH,
    /* STATUS_OK at first. Any thread of the team may set it to another. */
    FRAME_STATUS,
    /* From here, each of the workload's sizes, which the caller must keep within their bounds, and
     * then a pointer for each of its tensors, all in the order of their declarations. */
    FRAME_SIZES,
};

/* The constants and the scratch must each start at a multiple of this. */
enum { BLOCK_ALIGNMENT = 64 };

/* Calls task(data, i) for each i below `count`, on any threads, and returns when all are done. */
typedef void ParallelFor(void *context, int64_t count, void (*task)(void *data, int64_t i),
                         void *data);

/* One thread's view of the threads that share a call. A team may have any size. */
typedef struct {
    int64_t thread, threads; /* this thread's number, from 0, and how many there are */
    void (*barrier)(void);   /* waits for the whole team; a team of one needs none */
    /* If it is not NULL, the team is one thread, which hands each parallel phase to this. */
    ParallelFor *parallel_for;
    void *context;
} Team;

/* The bits that a CPU must report, in cpuid and XCR0 on x86-64, or through Linux on aarch64. */
typedef struct {
    uint64_t leaf1_ecx, leaf7_ebx, leaf7_ecx, leaf7_1_eax, xcr0;
    uint64_t hwcap, hwcap2;
} CpuNeeds;

/* The compiler writes this as words, so every field has 8 bytes and the pointers come first. */
typedef struct {
    /* Copies and packs the frame's `const` tensors into its constants, on one thread. It may use
     * the scratch, and reads no size. */
    void (*prepare)(FrameSlot *frame);
    /* Computes the outputs from the inputs. Every thread of the team calls it with the same frame.
     * It waits at the barrier between phases, but not before the first or after the last, so the
     * team must meet before it reads the outputs or the status, or uses the scratch again. */
    void (*drive)(FrameSlot *frame, const Team *team);
    int64_t constant_bytes, scratch_bytes;
    int64_t threads; /* the most that it was tuned to use */
    CpuNeeds needs;  /* neither function checks them */
} CompiledKernel;
