/* What a GPU offers a kernel. The names are those of the record's `target.gpu`. */
#pragma once

typedef struct {
    int warp_size;
    int block_threads;      /* the most in one block */
    int block_shared_bytes; /* the most that one block may declare */
    int thread_local_bytes; /* the most that one thread may keep to itself */
    int virtual_threads;    /* the most virtual threads whose work one thread may do */
    int multiprocessors;
    /* What the blocks that are resident on one multiprocessor share. */
    int resident_threads, resident_blocks, resident_shared_bytes, resident_registers;
    int capability; /* 90 for sm_90; a record gives it by `target.cpu` */
} GpuLimits;
