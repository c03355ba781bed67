/* A network is one more kernel to plan.c: its `drive` calls the others, and its constants are a
 * mapped file. */
#include "runtime/network.h"

#include "runtime/plan.h"

GENERATED CompiledNetwork network;

static const int64_t *choose_variant(const int64_t *sizes)
{
    const int64_t *variant = network.program + network.size_count;
    for (int64_t i = 0; i < network.size_count; i++) {
        if (sizes[i] < network.program[i])
            return NULL;
        /* The variants are in the order of an odometer, so the earlier sizes still hold. */
        while (sizes[i] > variant[1 + i])
            variant += variant[0];
    }
    return variant + 1 + network.size_count;
}

/* Makes `heading` what it will be after the call. False if the state cannot take that call. */
static bool advance(ArenaHeading *heading, const FrameSlot *given)
{
    const StateFacts *state = &network.state;
    int64_t added = state->added;
    for (int64_t i = 0; i < network.size_count; i++) {
        int64_t size = i == state->length_size ? heading->length : given[i].size;
        if (heading->is_started && (state->kept_sizes >> i & 1) && size != heading->sizes[i])
            return false;
        heading->sizes[i] = size;
        added += state->added_per_size[i] * size;
    }
    heading->length += added;
    heading->turn ^= 1;
    heading->is_started = true;
    return heading->length <= state->most_rows;
}

static char *half_of(ArenaHeading *heading, int64_t turn)
{
    return (char *)heading + network.state.halves_at + (turn * network.state.half_bytes);
}

/* Each thread fills a frame of its own for each call, so the only waits are the kernels'. */
void drive_network(FrameSlot *frame, const Team *team)
{
    ArenaHeading *heading = frame[FRAME_SCRATCH].pointer;
    ArenaHeading after = *heading;
    const int64_t length = heading->length;
    const FrameSlot others[] = {[~NO_SLOT] = {.size = 0},
                                [~LENGTH_SLOT] = {.size = length},
                                [~OLD_HALF_SLOT] = {half_of(heading, heading->turn)},
                                [~NEW_HALF_SLOT] = {half_of(heading, heading->turn ^ 1)}};
    const int64_t *next = advance(&after, frame + FRAME_SIZES) ? choose_variant(after.sizes) : NULL;
    int32_t status = next ? STATUS_OK : STATUS_BAD_SIZE;
    for (int64_t call = 0; next && call < network.call_count; call++) {
        FrameSlot own[MOST_CALL_SLOTS];
        const CompiledKernel *kernel = network.kernels[*next++];
        int64_t slots = *next++;
        for (int64_t i = 0; i < slots; i++, next += 3)
            own[i].size = (next[0] < 0 ? others[~next[0]] : frame[next[0]]).size + next[1] +
                          (next[2] * length);
        own[FRAME_STATUS].status = status;
        kernel->drive(own, team);
        status = own[FRAME_STATUS].status;
        if (team->threads > 1 && (call < network.call_count - 1 || after.observer))
            team->barrier();
        if (team->thread == 0 && after.observer)
            after.observer(after.context, call, own[slots - 1].pointer);
    }
    if (status != STATUS_OK)
        __atomic_store_n(&frame[FRAME_STATUS].status, status, __ATOMIC_RELAXED);
    if (network.state.tensors == 0)
        return;
    if (team->threads > 1)
        team->barrier();
    if (team->thread == 0 && frame[FRAME_STATUS].status == STATUS_OK)
        *heading = after;
}

int64_t state_length(const RunPlan *plan)
{
    return ((const ArenaHeading *)plan->scratch)->length;
}

int rewind_state(RunPlan *plan, int64_t rows)
{
    ArenaHeading *heading = plan->scratch;
    if (rows < 0 || rows > heading->length ||
        (network.state.rowless > 0 && rows > 0 && rows < heading->length))
        return STATUS_BAD_SIZE;
    heading->length = rows;
    if (rows == 0) {
        heading->is_started = false;
        memset(half_of(heading, heading->turn), 0, (size_t)network.state.half_bytes);
    }
    return STATUS_OK;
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
    ArenaHeading *heading = plan->scratch;
    heading->observer = observer;
    heading->context = context;
}
