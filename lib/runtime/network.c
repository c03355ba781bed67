/* A network is one more kernel to plan.c: its `drive` calls the others, and its constants are a
 * mapped file. */
#include "runtime/network.h"

#include "runtime/plan.h"

GENERATED CompiledNetwork network;

static const int64_t *choose_variant(const FrameSlot *sizes)
{
    const int64_t *variant = network.program + network.size_count;
    for (int64_t i = 0; i < network.size_count; i++) {
        if (sizes[i].size < network.program[i])
            return NULL;
        /* The variants are in the order of an odometer, so the earlier sizes still hold. */
        while (sizes[i].size > variant[i])
            variant += network.variant_words;
    }
    return variant + network.size_count;
}

/* Each thread fills a frame of its own for each call, so the only waits are the kernels'. */
void drive_network(FrameSlot *frame, const Team *team)
{
    const Observation *observation = frame[FRAME_SCRATCH].pointer;
    const int64_t *next = choose_variant(frame + FRAME_SIZES);
    int32_t status = next ? STATUS_OK : STATUS_BAD_SIZE;
    for (int64_t call = 0; next && call < network.call_count; call++) {
        FrameSlot own[MOST_CALL_SLOTS];
        const CompiledKernel *kernel = network.kernels[*next++];
        int64_t slots = *next++;
        for (int64_t i = 0; i < slots; i++, next += 2)
            own[i].size = (next[0] == NO_SLOT ? 0 : frame[next[0]].size) + next[1];
        own[FRAME_STATUS].status = status;
        kernel->drive(own, team);
        status = own[FRAME_STATUS].status;
        if (team->threads > 1 && (call < network.call_count - 1 || observation->observer))
            team->barrier();
        if (team->thread == 0 && observation->observer)
            observation->observer(observation->context, call, own[slots - 1].pointer);
    }
    if (status != STATUS_OK)
        __atomic_store_n(&frame[FRAME_STATUS].status, status, __ATOMIC_RELAXED);
}

static void unmap_weights(void *weights)
{
    munmap(weights, (size_t)network.heading.bytes);
}

static void *map_weights(const char *path)
{
    enum { O_CLOEXEC = 0x80000, O_NONBLOCK = 0x800, SEEK_END = 2, PROT_READ = 1, MAP_PRIVATE = 2 };
    int file = path ? open(path, O_CLOEXEC | O_NONBLOCK) : -1;
    if (file < 0)
        return NULL;
    bool is_whole = lseek(file, 0, SEEK_END) == network.heading.bytes;
    void *weights = is_whole
                        ? mmap(NULL, (size_t)network.heading.bytes, PROT_READ, MAP_PRIVATE, file, 0)
                        : NULL;
    close(file);
    if (!weights || (intptr_t)weights == -1)
        return NULL;
    /* A file system with large folios then reads it in huge pages, and the TLB misses less. */
    madvise(weights, (size_t)network.heading.bytes, MADV_HUGEPAGE);
    if (memcmp(weights, &network.heading, sizeof network.heading) == 0)
        return weights;
    unmap_weights(weights);
    return NULL;
}

RunPlan *create_mapped(FrameSlot *frame)
{
    const char *path = frame[FRAME_SIZES + network.size_count].pointer;
    return is_supported() ? plan_for(map_weights(path), unmap_weights) : NULL;
}

void observe_plan(RunPlan *plan, void (*observer)(void *, int64_t, const void *), void *context)
{
    *(Observation *)plan->scratch = (Observation){observer, context};
}
