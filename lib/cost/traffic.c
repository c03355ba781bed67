/* Footprints, and the cache misses that follow from them. If one pass through a loop's body fits
 * a cache, the whole loop fetches each of its lines once. Calls follow one another, so a `run`
 * that fits fetches nothing. */
#include "base/integer.h"
#include "cost/profile.h"

#include <math.h>

static Footprint footprint_from(const Domain *domain, const Access *access, int depth)
{
    double element = type_info[access->buffer->type].bytes;
    double run = element; /* in bytes */
    int64_t period = PAGE_BYTES;
    Footprint footprint = {.elements = 1, .runs = 1};
    for (int i = access->place->index_count - 1; i >= 0; i--) {
        Spread spread = index_spread(domain, access->place->indices[i], depth);
        double others = (double)(access->highest[i] - access->lowest[i]);
        double span = fmin(spread.span + others, access->shape[i] - 1);
        double count = fmin(spread.count * (others + 1), span + 1);
        if (count <= 1)
            continue;
        double stride = access->strides[i] * element;
        footprint.elements *= count;
        if (footprint.runs == 1 && stride * span / (count - 1) <= fmax(run, LINE_BYTES)) {
            run += stride * span;
        } else {
            footprint.runs *= count;
            period = common_divisor(period, (int64_t)fmod(stride, PAGE_BYTES));
        }
    }
    double run_lines = ceil(run / LINE_BYTES);
    footprint.lines = footprint.runs * run_lines;
    footprint.crowding = footprint.runs > 1 ? fmax((double)period / LINE_BYTES / run_lines, 1) : 1;
    return footprint;
}

/* Needs the footprint of the next level in. */
static Footprint footprint_at(const Domain *domain, const Store *store, const Access *access,
                              int level)
{
    if (level == store->loop_count)
        return footprint_from(domain, access, INT32_MAX);
    const Var *var = store->loops[level].loop->var;
    if (level < store->rolled && !(access->place->uses.variables & variable_bit(var)))
        return access->footprints[level + 1];
    return footprint_from(domain, access, var->depth);
}

static Resident *find_resident(const Body *body, const Buffer *buffer)
{
    for (int i = 0; i < body->residents.count; i++) {
        if (body->residents.items[i].buffer == buffer)
            return &body->residents.items[i];
    }
    return NULL;
}

static void add_resident(Arena *arena, Body *body, const Buffer *buffer, double bytes)
{
    Resident *resident = find_resident(body, buffer);
    if (!resident) {
        PUSH(arena, body->residents, (Resident){buffer, 0, 0});
        resident = &body->residents.items[body->residents.count - 1];
    }
    body->bytes += fmax(bytes - resident->bytes, 0);
    resident->bytes = fmax(resident->bytes, bytes);
    resident->stores++;
}

void measure_footprints(Profile *profile, Store *store)
{
    /* The store's loops may be shorter than the domain's, and depth alone does not tell which of
     * a recurrence's stand still. */
    Domain own = profile->domain;
    own.shares = arena_copy(profile->arena, own.shares, (size_t)own.count * sizeof *own.shares);
    for (int i = 0; i < store->accesses.count; i++) {
        Access *access = &store->accesses.items[i];
        access->footprints = NEW_ARRAY(profile->arena, Footprint, store->rolled + 1);
        for (int level = 0; level < store->rolled; level++)
            own.shares[store->loops[level].loop->var->id] = 1;
        for (int level = store->rolled; level >= 0; level--) {
            if (level < store->rolled)
                own.shares[store->loops[level].loop->var->id] =
                    (int64_t)ceil(store->loops[level].share);
            access->footprints[level] = footprint_at(&own, store, access, level);
            if (!access->in_registers)
                add_resident(profile->arena, level ? store->loops[level - 1].body : &profile->whole,
                             access->buffer, access->footprints[level].lines * LINE_BYTES);
        }
        if (access->read && !access->in_registers)
            store->operations.row_streams =
                fmax(store->operations.row_streams, access->footprints[store->rolled].runs);
    }
}

double cache_share(const Target *target, int level)
{
    return (double)target->caches[level] / (level == CACHE_LEVELS - 1 ? target->threads : 1);
}

/* Replacement is not perfect, so hits fade on both sides of the capacity. */
static double hit_share(double bytes, double capacity)
{
    return fmin(fmax((1.4 - (bytes / capacity)) / 0.7, 0), 1);
}

static void count_access_misses(const Profile *profile, Store *store, Access *access, int cache)
{
    double capacity = cache_share(profile->target, cache);
    double undecided = 1;
    for (int level = 0; level <= store->rolled + 1 && undecided > 0; level++) {
        int inner = level > store->rolled ? store->rolled : level;
        const Body *body = body_at(profile, store, inner);
        const Footprint *own = &access->footprints[inner];
        double crowded = own->lines * LINE_BYTES * own->crowding;
        double hits = level > store->rolled
                          ? undecided
                          : undecided * hit_share(fmax(body->bytes, crowded), capacity);
        undecided -= hits;
        if (level == 0 || hits == 0)
            continue;
        /* The stores that share a buffer in this body share its misses. */
        double trips = level > store->rolled ? store->blocks : store->loops[level - 1].trips;
        double fetches = hits * trips / find_resident(body, access->buffer)->stores;
        access->misses[cache] += fetches * access->footprints[level - 1].lines;
        store->missed_runs[cache] += fetches * access->footprints[level - 1].runs;
    }
    store->misses[cache] += access->misses[cache];
}

void count_misses(const Profile *profile, Store *store)
{
    for (int cache = 0; cache < CACHE_LEVELS; cache++) {
        double capacity = cache_share(profile->target, cache);
        int *level = &store->fitting[cache];
        while (*level < store->rolled && body_at(profile, store, *level)->bytes > capacity)
            ++*level;
        for (int i = 0; i < store->accesses.count && capacity > 0; i++) {
            if (!store->accesses.items[i].in_registers)
                count_access_misses(profile, store, &store->accesses.items[i], cache);
        }
    }
}
