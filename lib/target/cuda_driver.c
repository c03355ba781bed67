#include "target/cuda_driver.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Waking a card that no process holds takes seconds. */
enum { PATIENCE_SECONDS = 120 };

CudaDriver cuda_driver;

/* cuda.h hides the versioned names behind macros. */
static const struct {
    const char *name;
    size_t slot;
} functions[] = {
    {"cuInit", offsetof(CudaDriver, init)},
    {"cuGetErrorName", offsetof(CudaDriver, error_name)},
    {"cuDeviceGet", offsetof(CudaDriver, get_device)},
    {"cuDeviceGetName", offsetof(CudaDriver, get_name)},
    {"cuDeviceGetAttribute", offsetof(CudaDriver, get_attribute)},
    {"cuDevicePrimaryCtxRetain", offsetof(CudaDriver, retain_context)},
    {"cuCtxSetCurrent", offsetof(CudaDriver, set_context)},
    {"cuMemAlloc_v2", offsetof(CudaDriver, allocate)},
    {"cuMemsetD8_v2", offsetof(CudaDriver, fill)},
    {"cuMemcpyHtoD_v2", offsetof(CudaDriver, upload)},
    {"cuMemcpyDtoH_v2", offsetof(CudaDriver, download)},
    {"cuEventCreate", offsetof(CudaDriver, create_event)},
    {"cuEventRecord", offsetof(CudaDriver, record_event)},
    {"cuEventSynchronize", offsetof(CudaDriver, await_event)},
    {"cuEventElapsedTime", offsetof(CudaDriver, elapsed_time)},
};

Error cuda_check(CudaResult result)
{
    const char *name = NULL;
    if (result == CUDA_OK)
        return success();
    if (cuda_driver.error_name(result, &name) != CUDA_OK || !name)
        return failure("CUDA error %d", result);
    return failure("%s", name);
}

static Error find_card(int *card)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        return failure("there is no GPU: NVIDIA's driver cannot be loaded (%s)", dlerror());
    for (int i = 0; i < COUNT(functions); i++) {
        void *address = dlsym(library, functions[i].name);
        if (!address)
            return failure("NVIDIA's driver is too old: it has no %s", functions[i].name);
        memcpy((char *)&cuda_driver + functions[i].slot, (const void *)&address, sizeof address);
    }
    CudaResult result = cuda_driver.init(0);
    if (result == CUDA_OK)
        result = cuda_driver.get_device(card, 0);
    Error error = cuda_check(result);
    return error.failed ? failure("there is no GPU: NVIDIA's driver says %s", error.message)
                        : success();
}

Error cuda_open(void)
{
    int card = 0;
    void *context = NULL;
    TRY(find_card(&card));
    CudaResult result = cuda_driver.retain_context(&context, card);
    if (result == CUDA_OK)
        result = cuda_driver.set_context(context);
    Error error = cuda_check(result);
    return error.failed ? failure("the GPU cannot be used: %s", error.message) : success();
}

typedef struct {
    Error error;
    CudaDevice device;
} Description;

static Error describe(CudaDevice *device)
{
    int card = 0;
    TRY(find_card(&card));
    TRY(cuda_check(cuda_driver.get_name(device->name, sizeof device->name - 1, card)));
    const struct {
        int number; /* of CUdevice_attribute */
        int *value;
    } attributes[] = {
        {75, &device->major},
        {76, &device->minor},
        {16, &device->multiprocessors},
        {38, &device->l2_bytes},
        {1, &device->threads_per_block},
        {39, &device->threads_per_multiprocessor},
        {97, &device->shared_bytes_per_block},
        {81, &device->shared_bytes_per_multiprocessor},
        {82, &device->registers_per_multiprocessor},
    };
    for (int i = 0; i < COUNT(attributes); i++)
        TRY(cuda_check(cuda_driver.get_attribute(attributes[i].value, attributes[i].number, card)));
    return success();
}

static void ask_child(Description *shared)
{
    shared->error = failure("the GPU cannot be used: NVIDIA's driver crashed or did not answer");
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        (void)signal(SIGALRM, SIG_DFL);
        alarm(PATIENCE_SECONDS);
        shared->error = describe(&shared->device);
        _exit(0);
    }
    if (child < 0)
        shared->error = failure("cannot start a process: %s", strerror(errno));
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
}

Error cuda_describe_device(CudaDevice *device)
{
    static Description *answer = MAP_FAILED;
    if (answer == MAP_FAILED) {
        answer =
            mmap(NULL, sizeof *answer, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (answer == MAP_FAILED)
            return failure("out of memory");
        ask_child(answer);
    }
    *device = answer->device;
    return answer->error;
}
