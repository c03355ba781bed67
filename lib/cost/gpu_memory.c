/* Coalescing and bank conflicts, from the addresses that a block's first warp would use. */
#include "base/integer.h"
#include "cost/gpu.h"

#include <math.h>

/* In elements, with the variables at the domain's values. Lowering may have put dimensions before
 * the stage's own, to tell copies apart. */
static double offset_of(const Domain *domain, const Value *place)
{
    const Index *const *strides = place->buffer->strides + place->buffer->rank - place->index_count;
    double offset = 0;
    for (int i = 0; i < place->index_count; i++)
        offset += evaluate_index(domain, place->indices[i]) * evaluate_index(domain, strides[i]);
    return offset;
}

static double offset_at(const Domain *domain, const Value *place, const Var *var, int64_t value)
{
    domain->values[var->id] = value;
    double offset = offset_of(domain, place);
    domain->values[var->id] = 0;
    return offset;
}

/* Whether every run starts on a multiple of `width` elements, as far as one step of each other loop
 * shows. */
static bool is_aligned(const Domain *domain, const GpuStore *store, const Value *place,
                       const Var *along, int width)
{
    double start = offset_of(domain, place);
    for (int i = 0; i < store->loops.count; i++) {
        const Var *var = store->loops.items[i].level->var;
        if (var != along && var->extent > 1 && value_uses(place, var) &&
            fmod(offset_at(domain, place, var, 1) - start, width) != 0)
            return false;
    }
    return true;
}

/* Shared memory's alignment is known, so neighbours along any unrolled loop are loaded together.
 * A tensor's is not, so only vectors are. */
static int access_width(const Profile *profile, const GpuStore *store, const Value *place,
                        Space space)
{
    const Domain *domain = &profile->domain;
    for (int i = store->loops.count - 1; i >= 0; i--) {
        const GpuLoop *own = &store->loops.items[i];
        const Var *var = own->level->var;
        if (own->role != GPU_ROLE_RUN || var->extent < 2 ||
            (space == SPACE_GLOBAL && !var->is_lane) || !value_uses(place, var) ||
            offset_at(domain, place, var, 1) - offset_of(domain, place) != 1)
            continue;
        int width = (int)common_divisor(var->extent, profile->target->vector_bytes /
                                                         type_info[place->type].bytes);
        while (width > 1 && !is_aligned(domain, store, place, var, width))
            width /= 2;
        return width;
    }
    return 1;
}

/* Gives the bound loops the values of one thread. Returns false if it lies past the end of one. */
static bool become_thread(const Domain *domain, const GpuStore *store, int64_t thread)
{
    const int64_t *block = store->launch->launch->block;
    const int64_t places[GRID_AXES] = {thread % block[0], thread / block[0] % block[1],
                                       thread / block[0] / block[1]};
    bool works = places[2] < block[2];
    for (int i = 0; i < store->loops.count; i++) {
        const Level *level = store->loops.items[i].level;
        if (store->loops.items[i].role != GPU_ROLE_THREAD)
            continue;
        domain->values[level->var->id] = places[level->loop->thread - THREAD_X];
        works = works && domain->values[level->var->id] < level->var->extent;
    }
    return works;
}

/* The different pieces of `unit` bytes that a warp's accesses start in. Returns how many. */
static int find_pieces(const double *addresses, int count, double unit, double *pieces)
{
    int found = 0;
    for (int i = 0; i < count; i++) {
        pieces[found] = floor(addresses[i] / unit);
        int same = 0;
        while (pieces[same] != pieces[found])
            same++;
        found += same == found;
    }
    return found;
}

/* A bank serves one word a pass, to as many threads as want it. */
static double bank_passes(const double *words, int count, int words_each)
{
    int demands[BANKS] = {0};
    int most = 1;
    for (int i = 0; i < count; i++) {
        int first = (int)(words[i] - (BANKS * floor(words[i] / BANKS)));
        for (int word = first; word < first + words_each; word++)
            most = (int)larger(most, ++demands[word % BANKS]);
    }
    return most;
}

static void count_transactions(const Domain *domain, const GpuStore *store, const Value *place,
                               GpuAccess *access)
{
    double addresses[WARP_SIZE];
    double pieces[WARP_SIZE];
    double element = type_info[place->type].bytes;
    double bytes = element * access->width;
    int count = 0;
    for (int thread = 0; thread < WARP_SIZE; thread++) {
        if (become_thread(domain, store, thread) || thread == 0)
            addresses[count++] = offset_of(domain, place) * element;
    }
    become_thread(domain, store, 0);
    double wanted = find_pieces(addresses, count, bytes, pieces) * bytes;
    if (access->space == SPACE_GLOBAL) {
        access->transactions = find_pieces(addresses, count, SECTOR_BYTES, pieces);
        access->fewest_transactions = fmin(ceil(wanted / SECTOR_BYTES), access->transactions);
        return;
    }
    /* The widest loads take two passes even when all threads want the same. */
    double least = fmax(bytes / (2 * BANK_BYTES), 1);
    int words = find_pieces(addresses, count, BANK_BYTES, pieces);
    access->transactions = fmax(bank_passes(pieces, words, (int)ceil(bytes / BANK_BYTES)), least);
    access->fewest_transactions =
        fmin(fmax(ceil(wanted / (BANKS * BANK_BYTES)), least), access->transactions);
}

/* The first cache keeps a sector for the block's other threads and later steps. */
static double block_bytes(const Domain *domain, const GpuStore *store, const Value *place)
{
    int depth = 1;
    for (int i = 0; i < store->loops.count; i++) {
        if (store->loops.items[i].role == GPU_ROLE_BLOCK)
            depth = store->loops.items[i].level->var->depth + 1;
    }
    double bytes = type_info[place->type].bytes;
    bool adjoining = true; /* all dimensions so far are whole, so they form one stretch */
    for (int i = place->index_count - 1; i >= 0; i--) {
        Spread spread = index_spread(domain, place->indices[i], depth);
        double extent = fmax(evaluate_index(domain, place->buffer->shape[i]), 1);
        double stretch = fmin(spread.span + 1, extent) * bytes;
        bytes *= fmin(spread.count, extent);
        if (adjoining && spread.count < extent) {
            bytes = fmin(fmax(bytes, spread.count * SECTOR_BYTES), stretch);
            bytes = SECTOR_BYTES * ceil(bytes / SECTOR_BYTES);
            adjoining = false;
        }
    }
    return bytes;
}

/* A term may take fewer values than its loops have steps, as a part of a fused loop does, and the
 * terms of a window overlap. */
static double run_values(Ir *ir, const GpuStore *store, const Index *index)
{
    double count = 1;
    double span = 1;
    for (const Part *part = index->parts; part < index->parts + index->count; part++) {
        Range range = part->term->range;
        double values = fmin(run_copies(store, value_index(ir, index_term(ir, part->term))),
                             (double)range.high - (double)range.low + 1);
        count *= values;
        span += fabs((double)part->coefficient) * (values - 1);
    }
    return fmin(count, span);
}

static double run_elements(Ir *ir, const GpuStore *store, const Value *place)
{
    double elements = 1;
    for (int i = 0; i < place->index_count; i++)
        elements *= run_values(ir, store, place->indices[i]);
    return fmin(elements, run_copies(store, place));
}

void add_gpu_access(const Profile *profile, GpuStore *store, const Value *place, bool written)
{
    const Stage *source = place->buffer->stage;
    GpuAccess access = {place->buffer, SPACE_GLOBAL, written,
                        run_elements(profile->program->ir, store, place), .width = 1};
    for (int i = 0; written && i < store->loops.count; i++) { /* a sum is stored once */
        const GpuLoop *own = &store->loops.items[i];
        if (own->role == GPU_ROLE_ROLLED && own->level->loop->reduces &&
            own->level->var->depth > store->stage->nest->depth)
            access.elements /= own->extent;
    }
    if (source->place == PLACE_AT && !stage_is_shared(source))
        return; /* it is in registers */
    access.space = source->place == PLACE_AT ? SPACE_SHARED : SPACE_GLOBAL;
    access.width = access_width(profile, store, place, access.space);
    count_transactions(&profile->domain, store, place, &access);
    double instructions = access.elements / access.width;
    if (access.space == SPACE_GLOBAL) {
        access.block_bytes = block_bytes(&profile->domain, store, place);
        store->overhead += instructions * (place->uses.traits & USES_COMPOUND ? INDEX_COST : 1);
    }
    GpuTraffic *traffic = &store->traffic[access.space];
    traffic->instructions += instructions;
    traffic->bytes += instructions * access.width * type_info[access.buffer->type].bytes;
    traffic->transactions += instructions * access.transactions;
    traffic->fewest_transactions += instructions * access.fewest_transactions;
    traffic->block_bytes += access.block_bytes;
    PUSH(profile->arena, store->accesses, access);
}
