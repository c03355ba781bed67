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
    const CallForm *form;
    int64_t at, bytes;
} Pack;

typedef struct {
    Assembly *assembly;
    const char *path;
    LIST(Pack) packs;
} Packer;

static Error pack_one(const Packer *packer, void *library, const Pack *pack)
{
    const Assembly *assembly = packer->assembly;
    const Workload *workload = assembly->network.tasks.items[pack->form->task].task.workload;
    const char *prefix = assembly->code.kernels.items[pack->form->task];
    const CompiledKernel *kernel =
        dlsym(library, arena_format(assembly->network.graph->arena, "%s_kernel", prefix));
    void *scratch =
        kernel ? aligned_alloc(PAGE_BYTES, (size_t)kernel->scratch_bytes + PAGE_BYTES) : NULL;
    if (!scratch)
        return failure("cannot pack the weights of %s: %s", prefix,
                       kernel ? "out of memory" : dlerror());
    FrameSlot frame[MOST_CALL_SLOTS] = {
        [FRAME_CONSTANTS] = {assembly->weights + pack->at}, [FRAME_SCRATCH] = {scratch}};
    const Nodes *operands = &pack->form->excerpt.operands;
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
    for (int i = 0; i < packer->packs.count; i++) {
        const Pack *pack = &packer->packs.items[i];
        *if_it_dies = failure("packing the weights of %s failed", pack->call->result->label);
        TRY(pack_one(packer, library, pack));
    }
    return success();
}

/* Its number among the distinct ones. */
static int pack_number(Ir *distinct, const CallForm *form)
{
    int key[1 + MAX_TENSORS] = {form->task};
    int count = 1;
    for (int i = 0; i < form->excerpt.operands.count; i++) {
        if (form->excerpt.operands.items[i]->role == ROLE_CONST)
            key[count++] = form->excerpt.operands.items[i]->number;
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

/* The first that has the same bytes, which may be itself. */
static const Pack *first_alike(const Packer *packer, const Pack *pack)
{
    const char *file = packer->assembly->weights;
    const Pack *first = packer->packs.items;
    while (first < pack && !(first->bytes == pack->bytes &&
                             memcmp(file + first->at, file + pack->at, (size_t)pack->bytes) == 0))
        first++;
    return first;
}

static bool is_calls_first(const Packer *packer, const Pack *pack)
{
    const Pack *first = packer->packs.items;
    while (first->call != pack->call)
        first++;
    return first == pack;
}

/* Keeps one of each set of equal packs, and closes the gaps. */
static Error drop_repeats(Packer *packer)
{
    Assembly *assembly = packer->assembly;
    char *file = assembly->weights;
    int64_t end = sizeof(WeightsHeading);
    for (int i = 0; i < packer->packs.count; i++) {
        Pack *pack = &packer->packs.items[i];
        const Pack *first = first_alike(packer, pack);
        if (first != pack) {
            pack->at = first->at;
            continue;
        }
        int64_t at = round_up(end, BLOCK_ALIGNMENT);
        memset(file + end, 0, (size_t)(at - end));
        memmove(file + at, file + pack->at, (size_t)pack->bytes);
        pack->at = at;
        end = at + pack->bytes;
        assembly->repeated_bytes += is_calls_first(packer, pack) ? 0 : pack->bytes;
    }
    int64_t *bytes = &assembly->code.facts.heading.bytes;
    if (mremap(file, (size_t)*bytes, (size_t)end, 0) == MAP_FAILED ||
        ftruncate(assembly->weights_file, end) != 0)
        return failure("cannot shorten the weights: %s", strerror(errno));
    *bytes = end;
    return success();
}

Error pack_weights(Assembly *assembly, const char *path)
{
    const Network *network = &assembly->network;
    Arena *arena = network->graph->arena;
    Packer packer = {assembly, .path = path};
    Ir distinct = {.arena = arena};
    int64_t bytes = sizeof(WeightsHeading);
    int count = network->calls.count * network->variants.count;
    int *numbers = NEW_ARRAY(arena, int, count);
    packer.packs.items = NEW_ARRAY(arena, Pack, count);
    /* By variant, so that a call reads the file from front to back. */
    for (int i = 0; i < count; i++) {
        const NetworkCall *call = &network->calls.items[i % network->calls.count];
        const CallForm *form = &call->forms[i / network->calls.count];
        numbers[i] = pack_number(&distinct, form);
        if (numbers[i] == packer.packs.count) {
            Pack pack = {call, form, round_up(bytes, BLOCK_ALIGNMENT),
                         assembly->constant_bytes[form->task]};
            packer.packs.items[packer.packs.count++] = pack;
            bytes = pack.at + pack.bytes;
        }
        for (int j = 0; j < form->excerpt.operands.count; j++) {
            if (form->excerpt.operands.items[j]->role == ROLE_CONST)
                TRY(evaluate_constant(network->graph, form->excerpt.operands.items[j]));
        }
    }
    TRY(map_file(assembly, bytes));
    TRY(packer.packs.count > 0 ? run_isolated(pack_all, &packer) : success());
    TRY(drop_repeats(&packer));
    assembly->weights_at = NEW_ARRAY(arena, int64_t, count);
    for (int i = 0; i < count; i++)
        assembly->weights_at[i] = packer.packs.items[numbers[i]].at;
    return success();
}
