/* NVIDIA's driver, loaded when it is first needed, so that kiln builds and runs without CUDA. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

typedef int CudaResult;
typedef uint64_t DevicePointer;

/* The driver's results that kiln tells apart. */
enum {
    CUDA_OK = 0,
    CUDA_OUT_OF_MEMORY = 2,
    CUDA_INVALID_PTX = 218,
    CUDA_NO_JIT_COMPILER = 221,
    CUDA_UNSUPPORTED_PTX_VERSION = 222,
};

/* Contexts, streams and events are `void *`. */
typedef struct {
    CudaResult (*init)(unsigned flags);
    CudaResult (*error_name)(CudaResult result, const char **name);
    CudaResult (*get_device)(int *device, int ordinal);
    CudaResult (*get_name)(char *name, int length, int device);
    CudaResult (*get_attribute)(int *value, int attribute, int device);
    CudaResult (*retain_context)(void **context, int device);
    CudaResult (*set_context)(void *context);
    CudaResult (*allocate)(DevicePointer *pointer, size_t bytes);
    CudaResult (*fill)(DevicePointer to, unsigned char byte, size_t bytes);
    CudaResult (*upload)(DevicePointer to, const void *from, size_t bytes);
    CudaResult (*download)(void *to, DevicePointer from, size_t bytes);
    CudaResult (*create_event)(void **event, unsigned flags);
    CudaResult (*record_event)(void *event, void *stream);
    CudaResult (*await_event)(void *event);
    CudaResult (*elapsed_time)(float *milliseconds, void *start, void *end);
} CudaDriver;

/* Empty until cuda_open. */
extern CudaDriver cuda_driver;

/* Makes the first visible card's primary context current. The driver does not survive a fork, so
 * only a process that starts no further child may call this. */
Error cuda_open(void);

/* Fails with the result's name, such as "CUDA_ERROR_ILLEGAL_ADDRESS", unless it is CUDA_OK. */
Error cuda_check(CudaResult result);

typedef struct {
    char name[128];
    int major, minor; /* the compute capability */
    int multiprocessors, l2_bytes;
    int threads_per_block, threads_per_multiprocessor;
    int shared_bytes_per_block, shared_bytes_per_multiprocessor;
    int registers_per_multiprocessor;
} CudaDevice;

/* The first visible card, or why there is none. A child process asks, and only once. */
Error cuda_describe_device(CudaDevice *device);
