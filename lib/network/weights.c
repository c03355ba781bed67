/* The weights file: a heading, and the constants of each call as its kernel has packed them. */
#include "network/assembly.h"

#include "base/integer.h"
#include "base/processes.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { WEIGHTS_VERSION = 1 };

typedef struct {
    const NetworkCall *call;
    int task;
    int64_t at;
} Packing;

typedef struct {
    Assembly *assembly;
    const char *path;
    LIST(Packing) packings;
} Packer;

static Error pack_one(const Packer *packer, void *library, const Packing *packing)
{
    const Assembly *assembly = packer->assembly;
    const Workload *workload = assembly->network.tasks.items[packing->task].task.workload;
    const char *prefix = assembly->code.kernels.items[packing->task];
    const CompiledKernel *kernel =
        dlsym(library, arena_format(assembly->network.graph->arena, "%s_kernel", prefix));
    void *scratch =
        kernel ? aligned_alloc(PAGE_BYTES, (size_t)kernel->scratch_bytes + PAGE_BYTES) : NULL;
    if (!scratch)
        return failure("cannot pack the weights of %s: %s", prefix,
                       kernel ? "out of memory" : dlerror());
    FrameSlot frame[MOST_CALL_SLOTS] = {
        [FRAME_CONSTANTS] = {assembly->weights + packing->at}, [FRAME_SCRATCH] = {scratch}};
    const Nodes *operands = &packing->call->excerpt.operands;
    for (int i = 0; i < operands->count; i++)
        frame[FRAME_SIZES + workload->sizes.count + i].pointer =
            (void *)operands->items[i]->elements;
    kernel->prepare(frame);
    free(scratch);
    return success();
}

static Error pack_all(void *context, Error *if_it_dies)
{
    const Packer *packer = context;
    void *library = dlopen(packer->path, RTLD_NOW);
    if (!library)
        return failure("cannot load the kernels: %s", dlerror());
    for (int i = 0; i < packer->packings.count; i++) {
        const Packing *packing = &packer->packings.items[i];
        *if_it_dies = failure("packing the weights of %s failed", packing->call->result->label);
        TRY(pack_one(packer, library, packing));
    }
    return success();
}

/* Its number among the distinct ones. */
static int packing_number(Ir *distinct, const NetworkCall *call, int task)
{
    int key[1 + MAX_TENSORS] = {task};
    int count = 1;
    for (int i = 0; i < call->excerpt.operands.count; i++) {
        if (call->excerpt.operands.items[i]->role == ROLE_CONST)
            key[count++] = call->excerpt.operands.items[i]->number;
    }
    return ir_serial(ir_intern(distinct, key, (size_t)count * sizeof *key));
}

static Error map_file(Assembly *assembly, int64_t bytes)
{
    int file = memfd_create("weights", MFD_CLOEXEC);
    void *weights = file >= 0 && ftruncate(file, bytes) == 0
                        ? mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                        : MAP_FAILED;
    if (weights == MAP_FAILED)
        return failure("there is no room for %.1f MB of weights: %s", (double)bytes / 1e6,
                       strerror(errno));
    assembly->weights_file = file;
    assembly->weights = weights;
    assembly->code.facts.heading = (WeightsHeading){"kilnwts", WEIGHTS_VERSION, .bytes = bytes};
    return success();
}

Error pack_weights(Assembly *assembly, const char *path)
{
    const Network *network = &assembly->network;
    Arena *arena = network->graph->arena;
    Packer packer = {assembly, .path = path};
    Ir distinct = {.arena = arena};
    int64_t bytes = sizeof(WeightsHeading);
    int variants = network->variants.count;
    assembly->weights_at = NEW_ARRAY(arena, int64_t, network->calls.count *variants);
    /* By variant, so that a call reads the file from front to back. */
    for (int i = 0; i < network->calls.count * variants; i++) {
        const NetworkCall *call = &network->calls.items[i % network->calls.count];
        int task = call->tasks[i / network->calls.count];
        int number = packing_number(&distinct, call, task);
        if (number == packer.packings.count) {
            int64_t own = assembly->constant_bytes[task];
            PUSH(arena, packer.packings, (Packing){call, task, round_up(bytes, BLOCK_ALIGNMENT)});
            bytes = packer.packings.items[number].at + own;
        }
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the first number is 0
        assembly->weights_at[i] = packer.packings.items[number].at;
        for (int j = 0; j < call->excerpt.operands.count; j++) {
            if (call->excerpt.operands.items[j]->role == ROLE_CONST)
                TRY(evaluate_constant(network->graph, call->excerpt.operands.items[j]));
        }
    }
    TRY(map_file(assembly, bytes));
    return packer.packings.count > 0 ? run_isolated(pack_all, &packer) : success();
}
