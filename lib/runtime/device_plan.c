/* The exported functions of a kernel for a GPU. Each plan finds the driver's functions with dlopen,
 * so a program links, and starts, on a machine without CUDA. */
#include "runtime/device_plan.h"

#include "runtime/kernel.h"
#include "runtime/system.h"

GENERATED DeviceKernel device_kernel;

/* A CUresult, and those that are given when the driver cannot be asked. */
typedef int Result;
enum { SUCCESS = 0, OUT_OF_MEMORY = 2, NO_DEVICE = 100, NOT_FOUND = 500 };

#define DEMAND(call)                                                                               \
    do {                                                                                           \
        Result demanded = (call);                                                                  \
        if (demanded != SUCCESS)                                                                   \
            return demanded;                                                                       \
    } while (0)

#define DRIVER_FUNCTIONS(X)                                                                        \
    X(cuInit, unsigned flags)                                                                      \
    X(cuDeviceGet, int *device, int number)                                                        \
    X(cuCtxGetCurrent, void **context)                                                             \
    X(cuDevicePrimaryCtxRetain, void **context, int device)                                        \
    X(cuDevicePrimaryCtxRelease_v2, int device)                                                    \
    X(cuCtxPushCurrent_v2, void *context)                                                          \
    X(cuCtxPopCurrent_v2, void **context)                                                          \
    X(cuCtxSynchronize, void)                                                                      \
    X(cuModuleLoadData, void **module, const char *ptx)                                            \
    X(cuModuleUnload, void *module)                                                                \
    X(cuModuleGetFunction, void **function, void *module, const char *name)                        \
    X(cuFuncSetAttribute, void *function, int attribute, int value)                                \
    X(cuMemAlloc_v2, char **memory, size_t bytes)                                                  \
    X(cuMemFree_v2, char *memory)                                                                  \
    X(cuMemsetD8Async, char *memory, unsigned char byte, size_t bytes, void *stream)               \
    X(cuMemcpyDtoHAsync_v2, void *to, const char *memory, size_t bytes, void *stream)              \
    X(cuStreamSynchronize, void *stream)                                                           \
    X(cuLaunchKernel, void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,           \
      unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream,   \
      void **parameters, void **extra)
#define AS_NAME(name, ...) #name,
#define AS_FIELD(name, ...) Result (*(name))(__VA_ARGS__);

static const char *const driver_names[] = {DRIVER_FUNCTIONS(AS_NAME)};
enum { DRIVER_FUNCTION_COUNT = sizeof driver_names / sizeof *driver_names };

typedef struct {
    union {
        void *addresses[DRIVER_FUNCTION_COUNT];
        struct {
            DRIVER_FUNCTIONS(AS_FIELD)
        };
    };
    void *context, *module, *stream;
    bool retained; /* whether the context is the primary one of `device` */
    int device;
    char *memory; /* one block on the device: the status, the constants and the scratch */
    int32_t status;
    void *entries[]; /* one for each launch */
} Plan;

/* Of each part of the plan's memory, as cuMemAlloc gives for the whole. */
enum { DEVICE_ALIGNMENT = 256 };

static int64_t scratch_offset(void)
{
    return DEVICE_ALIGNMENT +
           ((device_kernel.constant_bytes + DEVICE_ALIGNMENT - 1) & -DEVICE_ALIGNMENT);
}

static Result latest_error;

static bool succeeded(Result result)
{
    if (result != SUCCESS)
        __atomic_store_n(&latest_error, result, __ATOMIC_RELAXED);
    return result == SUCCESS;
}

/* Takes the thread's current context, or else the first card's primary one. The driver is never
 * unloaded, since it has threads of its own. */
static Result connect_to_driver(Plan *plan)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver)
        return NO_DEVICE;
    for (int i = 0; i < DRIVER_FUNCTION_COUNT; i++) {
        plan->addresses[i] = dlsym(driver, driver_names[i]);
        if (!plan->addresses[i])
            return NOT_FOUND;
    }
    DEMAND(plan->cuInit(0));
    DEMAND(plan->cuCtxGetCurrent(&plan->context));
    if (plan->context)
        return SUCCESS;
    DEMAND(plan->cuDeviceGet(&plan->device, 0));
    DEMAND(plan->cuDevicePrimaryCtxRetain(&plan->context, plan->device));
    plan->retained = true;
    return SUCCESS;
}

/* Does a job with the plan's context current, and leaves the thread's context as it was. */
static Result within_context(Plan *plan, Result (*job)(Plan *, FrameSlot *), FrameSlot *frame)
{
    DEMAND(plan->cuCtxPushCurrent_v2(plan->context));
    Result result = job(plan, frame);
    plan->cuCtxPopCurrent_v2(&(void *){NULL});
    return result;
}

static Result launch_all(const Plan *plan, FrameSlot *frame, bool in_create)
{
    frame[FRAME_STATUS].pointer = plan->memory;
    frame[FRAME_CONSTANTS].pointer = plan->memory + DEVICE_ALIGNMENT;
    frame[FRAME_SCRATCH].pointer = plan->memory + scratch_offset();
    void *parameters[] = {frame};
    for (int64_t i = 0; i < device_kernel.launch_count; i++) {
        const DeviceLaunch *next = &device_kernel.launches[i];
        if (next->in_create == in_create)
            DEMAND(plan->cuLaunchKernel(plan->entries[i], next->grid[0], next->grid[1],
                                        next->grid[2], next->block[0], next->block[1],
                                        next->block[2], next->shared_bytes, plan->stream,
                                        parameters, NULL));
    }
    return SUCCESS;
}

/* It waits first, since any of the caller's streams may still be writing the constants. */
static Result set_up(Plan *plan, FrameSlot *frame)
{
    enum { SHARED_BYTES_WITHOUT_ASKING = 48 << 10, MAX_DYNAMIC_SHARED_ATTRIBUTE = 8 };
    DEMAND(plan->cuModuleLoadData(&plan->module, device_kernel.ptx));
    for (int64_t i = 0; i < device_kernel.launch_count; i++) {
        const DeviceLaunch *next = &device_kernel.launches[i];
        DEMAND(plan->cuModuleGetFunction(&plan->entries[i], plan->module, next->entry));
        if (next->shared_bytes > SHARED_BYTES_WITHOUT_ASKING)
            DEMAND(plan->cuFuncSetAttribute(plan->entries[i], MAX_DYNAMIC_SHARED_ATTRIBUTE,
                                            (int)next->shared_bytes));
    }
    DEMAND(plan->cuMemAlloc_v2(&plan->memory, scratch_offset() + device_kernel.scratch_bytes));
    DEMAND(plan->cuCtxSynchronize());
    DEMAND(launch_all(plan, frame, true));
    return plan->cuCtxSynchronize();
}

/* Only a kernel that checks indices must wait for its stream, to learn the status. */
static Result compute(Plan *plan, FrameSlot *frame)
{
    if (!device_kernel.checks_indices)
        return launch_all(plan, frame, false);
    DEMAND(plan->cuMemsetD8Async(plan->memory, STATUS_OK, sizeof plan->status, plan->stream));
    DEMAND(launch_all(plan, frame, false));
    DEMAND(
        plan->cuMemcpyDtoHAsync_v2(&plan->status, plan->memory, sizeof plan->status, plan->stream));
    return plan->cuStreamSynchronize(plan->stream);
}

/* It waits for the whole context, since the plan's stream may be gone. */
static Result release(Plan *plan, FrameSlot *unused)
{
    (void)unused;
    if (plan->module) {
        plan->cuCtxSynchronize();
        plan->cuModuleUnload(plan->module);
    }
    return plan->memory ? plan->cuMemFree_v2(plan->memory) : SUCCESS;
}

UNTIMED void destroy_device_plan(Plan *plan)
{
    if (plan && plan->context)
        within_context(plan, release, NULL);
    if (plan && plan->retained)
        plan->cuDevicePrimaryCtxRelease_v2(plan->device);
    free(plan);
}

Plan *create_device_plan(FrameSlot *frame)
{
    Plan *plan = calloc(1, sizeof *plan + (device_kernel.launch_count * sizeof *plan->entries));
    if (succeeded(plan ? connect_to_driver(plan) : OUT_OF_MEMORY) &&
        succeeded(within_context(plan, set_up, frame)))
        return plan;
    destroy_device_plan(plan);
    return NULL;
}

int run_on_device(Plan *plan, FrameSlot *frame)
{
    return succeeded(within_context(plan, compute, frame)) ? plan->status : STATUS_DEVICE_ERROR;
}

void set_stream(Plan *plan, void *stream)
{
    plan->stream = stream;
}

Result device_error(void)
{
    return __atomic_load_n(&latest_error, __ATOMIC_RELAXED);
}
