#include "measure/kernel.h"

#include "base/shortage.h"
#include "measure/card.h"
#include "measure/words.h"

#include <dlfcn.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>

/* Most calls use the short form, which costs a tiny kernel less. */
enum { FEW_ARGUMENTS = 8, MOST_ARGUMENTS = 144 };
_Static_assert(MOST_ARGUMENTS > MAX_TENSORS + MAX_SIZES, "a call must hold every argument");

typedef void *Create(WORDS_144);
typedef int ShortRun(WORDS_8);
typedef int LongRun(WORDS_144);
typedef void Destroy(void *);
typedef int DeviceError(void);

/* In seconds. A GPU kernel's `create` has the driver compile its PTX. */
#define DEVICE_COMPILE_LIMIT 30

typedef struct {
    int count;
    Word words[MOST_ARGUMENTS];
} Arguments;

static void begin_step(const LoadedKernel *kernel, CallStep step, double time_limit)
{
    kernel->child->report->runner = kernel->runner;
    child_step(kernel->child, step, time_limit);
}

static void end_step(const LoadedKernel *kernel)
{
    /* Generous, but a kernel that damaged the heap must not hang the child for ever. */
    child_step(kernel->child, STEP_OURS, 60 + (kernel->child->bench->bytes * 1e-7));
}

/* Packing is no part of a call, and may take longer than --timeout allows one. */
static double setup_limit(const Bench *bench)
{
    double limit = 3 + (bench->bytes * 1e-8);
    for (int i = 0; i < bench->scenes.count; i++)
        limit = fmax(limit, bench->scenes.items[i]->time_limit);
    return limit;
}

static void *find_function(const LoadedKernel *kernel, const char *name, const char *suffix)
{
    return dlsym(kernel->library, arena_format(&kernel->child->arena, "%s_%s", name, suffix));
}

TensorSet overwritten_inputs(const Workload *workload)
{
    TensorSet inputs = 0;
    for (int t = 0; t < workload->tensors.count; t++)
        inputs |= workload->tensors.items[t].over < 0
                      ? 0
                      : (TensorSet)1 << workload->tensors.items[t].over;
    return inputs;
}

bool kernel_load(Child *child, int runner, const char *path, const char *name, LoadedKernel *kernel)
{
    *kernel = (LoadedKernel){.child = child, .runner = runner};
    /* It is timed in place, unless that would change its indices from call to call. */
    TensorSet overwritten = overwritten_inputs(child->bench->workload);
    kernel->in_place = overwritten && !(overwritten & workload_index_data(child->bench->workload));
    begin_step(kernel, STEP_LOAD, setup_limit(child->bench));
    /* Without a slash, dlopen would search the system's folders. */
    const char *file = strchr(path, '/') ? path : arena_format(&child->arena, "./%s", path);
    kernel->library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (!kernel->library && memory_ran_out())
        return child_lacks_memory(child);
    end_step(kernel);
    if (!kernel->library)
        return child_try(child, failure("cannot load the kernel: %s", dlerror()));
    kernel->create = find_function(kernel, name, "create");
    kernel->run = kernel->create ? find_function(kernel, name, "run") : NULL;
    kernel->destroy = kernel->run ? find_function(kernel, name, "destroy") : NULL;
    if (!kernel->destroy)
        return child_try(child, failure("not a kernel: %s", dlerror()));
    kernel->constants = find_function(kernel, name, "constants");
    kernel->device_error = find_function(kernel, name, "device_error");
    return !kernel->device_error || child_try(kernel->child, card_open());
}

static bool add_tensors(Arguments *arguments, const LoadedKernel *kernel, const Scene *scene,
                        Role role, Placement placement)
{
    const Workload *workload = kernel->child->bench->workload;
    for (int t = 0; t < workload->tensors.count; t++) {
        if (workload->tensors.items[t].role != role)
            continue;
        Word *word = &arguments->words[arguments->count++];
        *word = (Word)scene->buffers[t].at[placement];
        for (int output = t; kernel->in_place && output < workload->tensors.count; output++) {
            if (workload->tensors.items[output].over == t)
                *word = (Word)scene->buffers[output].at[placement];
        }
        if (kernel->device_error &&
            !child_try(kernel->child, card_address(&scene->buffers[t], placement, word)))
            return false;
    }
    return true;
}

/* Does nothing for a kernel that runs on the host. */
static bool transfer_tensors(const LoadedKernel *kernel, int scene, Role role, Placement placement,
                             Transfer transfer)
{
    const Bench *bench = kernel->child->bench;
    for (int t = 0; kernel->device_error && t < bench->workload->tensors.count; t++) {
        TensorMemory *buffer = &bench->scenes.items[scene]->buffers[t];
        if (bench->workload->tensors.items[t].role == role &&
            !child_try(kernel->child, card_transfer(buffer, placement, transfer)))
            return false;
    }
    return true;
}

static void protect_constants(const Bench *bench, Placement placement, int access)
{
    for (int t = 0; t < bench->workload->tensors.count; t++) {
        const Region *regions = bench->scenes.items[0]->buffers[t].regions;
        if (bench->workload->tensors.items[t].role == ROLE_CONST)
            region_protect(&regions[regions[placement].start ? placement : PLACE_AT_START], access);
    }
}

static bool card_had_room(const LoadedKernel *kernel)
{
    return !kernel->device_error || ((DeviceError *)kernel->device_error)() != CUDA_OUT_OF_MEMORY ||
           child_try(kernel->child, failure("the GPU is out of memory"));
}

static bool explain_no_plan(const LoadedKernel *kernel)
{
    if (!kernel->device_error)
        return child_blame(kernel->child, FAULT_RUNTIME, failure("create returned NULL"));
    int result = ((DeviceError *)kernel->device_error)();
    Error cause = cuda_check(result);
    if (result == CUDA_UNSUPPORTED_PTX_VERSION || result == CUDA_NO_JIT_COMPILER)
        return child_try(kernel->child,
                         failure("NVIDIA's driver cannot compile kiln's PTX: %s", cause.message));
    return child_blame(kernel->child,
                       result == CUDA_INVALID_PTX ? FAULT_COMPILE_DEVICE : FAULT_RUNTIME,
                       failure("create returned NULL: %s", cause.message));
}

bool kernel_create(LoadedKernel *kernel, Placement placement)
{
    const Bench *bench = kernel->child->bench;
    kernel_destroy(kernel);
    Arguments arguments = {0};
    protect_constants(bench, placement, PROT_READ);
    if (!transfer_tensors(kernel, 0, ROLE_CONST, placement, TRANSFER_TO_CARD) ||
        !add_tensors(&arguments, kernel, bench->scenes.items[0], ROLE_CONST, placement))
        return false;
    begin_step(kernel, STEP_CREATE,
               setup_limit(bench) + (kernel->device_error ? DEVICE_COMPILE_LIMIT : 0));
    kernel->plan = ((Create *)kernel->create)(PASS_144(arguments.words));
    if (!kernel->plan && memory_ran_out())
        return child_lacks_memory(kernel->child);
    end_step(kernel);
    protect_constants(bench, placement, PROT_NONE);
    return kernel->plan ? transfer_tensors(kernel, 0, ROLE_CONST, placement, TRANSFER_SPOIL)
                        : card_had_room(kernel) && explain_no_plan(kernel);
}

void kernel_destroy(LoadedKernel *kernel)
{
    if (!kernel->plan)
        return;
    begin_step(kernel, STEP_DESTROY, setup_limit(kernel->child->bench));
    ((Destroy *)kernel->destroy)(kernel->plan);
    end_step(kernel);
    kernel->plan = NULL;
}

/* A GPU's time is that between two events on its stream, and its faults show only then. */
static Error make_calls(const LoadedKernel *kernel, const Arguments *arguments, int64_t calls,
                        double *seconds)
{
    int status = 0;
    double start = seconds_now();
    for (int64_t i = 0; i < calls && status == 0; i++)
        status = arguments->count <= FEW_ARGUMENTS
                     ? ((ShortRun *)kernel->run)(PASS_8(arguments->words))
                     : ((LongRun *)kernel->run)(PASS_144(arguments->words));
    *seconds = seconds_now() - start;
    if (kernel->device_error) {
        Error fault = card_stop_clock(seconds);
        if (!fault.failed && status != 0)
            fault = cuda_check(((DeviceError *)kernel->device_error)());
        if (fault.failed)
            return failure("failed on the GPU: %s", fault.message);
    }
    return status == 0 ? success() : failure("returned %d", status);
}

bool kernel_call(const LoadedKernel *kernel, int scene, Placement placement, int64_t calls,
                 double *seconds)
{
    Child *child = kernel->child;
    const Scene *tensors = child->bench->scenes.items[scene];
    Arguments arguments = {1, {(Word)kernel->plan}};
    for (int s = 0; s < child->bench->workload->sizes.count; s++)
        arguments.words[arguments.count++] = tensors->sizes[s];
    if (!add_tensors(&arguments, kernel, tensors, ROLE_INPUT, placement) ||
        !add_tensors(&arguments, kernel, tensors, ROLE_OUTPUT, placement))
        return false;
    child->report->scene = scene;
    child->report->placement = placement;
    /* A batch of several calls is planned to take some milliseconds. */
    begin_step(kernel, STEP_RUN, tensors->time_limit + (calls > 1 ? 0.1 : 0));
    if (kernel->device_error && !child_try(kernel->child, card_start_clock()))
        return false;
    Error fault = make_calls(kernel, &arguments, calls, seconds);
    *seconds = fmax(*seconds / (double)calls, 1e-10);
    end_step(kernel);
    if (!fault.failed)
        return true;
    return card_had_room(kernel) &&
           child_blame(child, FAULT_RUNTIME,
                       failure("run%s %s", scene_label(&child->arena, child->bench, tensors),
                               fault.message));
}

bool kernel_call_once(const LoadedKernel *kernel, int scene, Placement placement, double *seconds)
{
    return transfer_tensors(kernel, scene, ROLE_OUTPUT, placement, TRANSFER_TO_CARD) &&
           kernel_call(kernel, scene, placement, 1, seconds) &&
           transfer_tensors(kernel, scene, ROLE_OUTPUT, placement, TRANSFER_TO_HOST);
}
