/* The features that the built-in model sees. Each is a share of the estimated time, a size over the
 * target's own, or a count of cycles or instructions. None is a task's size or an operand's place,
 * so what is learnt from one workload and CPU holds for others. */
#include "cost/feature_writer.h"

/* Stands for a wait that there is none of. */
static const double NEVER = 1e6;

static double cycles_of(const Store *store)
{
    return store->seconds * CPU_HERTZ;
}

static double element_bytes(const Access *access)
{
    return type_info[access->buffer->type].bytes;
}

/* The innermost rolled loop's level, or 0 if there is none. */
static int innermost(const Store *store)
{
    return store->rolled - (store->rolled > 0);
}

static void put_bounds(FeatureWriter *writer, const Store *store)
{
    writer->group = "bound";
    for (int bound = 0; bound < FIRST_GPU_BOUND; bound++)
        put(writer, bound_names[bound].feature, ratio(store->bounds[bound], store->seconds));
}

/* What a block's instructions are, each as a share of them all. */
static void put_mix(FeatureWriter *writer, const Store *store)
{
    static const char *const kinds[ARITHMETIC_KINDS] = {
        "multiply_add", "add", "multiply", "divide", "compare", "maths", "other"};
    static const char *const loads[LANE_PATTERNS] = {"broadcasts", "plain_loads", "shuffled_loads",
                                                     "column_loads", "gathers"};
    const Operations *operations = &store->operations;
    double all = store->instructions;
    double integers = 0;
    writer->group = "mix";
    for (int kind = 0; kind < ARITHMETIC_KINDS; kind++) {
        integers += operations->arithmetic[0][kind];
        put(writer, kinds[kind],
            ratio(operations->arithmetic[0][kind] + operations->arithmetic[1][kind], all));
    }
    double scatters = 0;
    for (int pattern = 0; pattern < LANE_PATTERNS; pattern++) {
        put(writer, loads[pattern], ratio(operations->loads[pattern], all));
        scatters += pattern > LANES_ADJACENT ? operations->stores[pattern] : 0;
    }
    put(writer, "integers", ratio(integers, all));
    put(writer, "scatters", ratio(scatters, all));
    put(writer, "selects", ratio(operations->selects, all));
    put(writer, "indices", ratio(operations->index_slots, all));
    put(writer, "masked", ratio(operations->masked, all));
    put(writer, "straddling", ratio(operations->straddling, all));
    put(writer, "guards", ratio(store->variants, all));
}

/* How often a block loads each element that it needs: the compiler shares those loads. */
static double repeated_loads(const Store *store)
{
    double loaded = 0;
    double distinct = 0;
    for (int i = 1; i < store->accesses.count; i++) {
        const Access *access = &store->accesses.items[i];
        double lanes = access->pattern == LANES_SAME ? 1 : store->lanes;
        loaded += access->count;
        distinct += access->footprints[store->rolled].elements / lanes / store->group;
    }
    return ratio(loaded, distinct);
}

static void put_block(FeatureWriter *writer, const Profile *profile, const Store *store)
{
    const Target *target = profile->target;
    const Stmt *bottom = store->loop_count > 0 ? store->loops[store->loop_count - 1].loop : NULL;
    double narrowest = sizeof(double);
    double in_registers = 0;
    for (int i = 0; i < store->accesses.count; i++) {
        const Access *access = &store->accesses.items[i];
        narrowest = fmin(narrowest, element_bytes(access));
        in_registers += access->in_registers ? access->count : 0;
    }
    writer->group = "block";
    put_size(writer, "instructions", store->instructions);
    put_size(writer, "instructions_a_copy", ratio(store->instructions, store->copies));
    put(writer, "accumulates", store->accumulates);
    put(writer, "vector_fill", store->lane ? ratio(store->vector_bytes, target->vector_bytes) : 0);
    put(writer, "lanes_reduce", store->lane && bottom && bottom->reduces);
    put(writer, "dot", store->group > 1);
    put(writer, "narrowest_bytes", narrowest);
    put(writer, "results", ratio(store->accumulators, target->registers));
    put(writer, "pressure", ratio(store->registers, target->registers));
    put(writer, "from_registers", ratio(in_registers - store->accumulators, target->registers));
    put_size(writer, "updates", ratio(store->copies, store->accumulators));
    put_size(writer, "tallness", ratio(store->accumulators, pow(store->tile_vectors, 2)));
    put(writer, "repeated_loads", repeated_loads(store));
    put(writer, "rows_used", store->rows_used);
    put(writer, "lanes_used", store->lanes_used);
}

/* The cycles between storing an element and loading it again, in a recurrence or a sum in place. */
static double cycles_to_reload(const Store *store, const Access *written)
{
    uint64_t along = 0;
    for (int i = 0; i < written->place->index_count; i++) {
        if (written->lowest[i] < 0 || written->highest[i] > 0)
            along |= written->place->indices[i]->uses.variables;
    }
    double copies = 1;
    for (int i = store->loop_count - 1; i >= 0; i--) {
        const Stmt *loop = store->loops[i].loop;
        if (along ? along & variable_bit(loop->var) : loop->reduces)
            return copies * ratio(cycles_of(store), store->blocks * store->copies);
        copies *= loop->loop == LOOP_VECTOR ? 1 : store->loops[i].share;
    }
    return NEVER;
}

static void put_loops(FeatureWriter *writer, const Profile *profile, const Store *store)
{
    int level = innermost(store);
    const Enclosing *own = store->rolled > 0 ? &store->loops[level] : &(Enclosing){0};
    const Enclosing *shared = store->parallel >= 0 ? &store->loops[store->parallel] : NULL;
    const Access *written = store->accesses.count > 0 ? store->accesses.items : &(Access){0};
    const Body *body = body_at(profile, store, store->rolled);
    double reduction = 1;
    bool guessed = false;
    for (int i = 0; i < store->rolled; i++) {
        const Stmt *loop = store->loops[i].loop;
        reduction = loop->reduces ? reduction * store->loops[i].share : 1;
        guessed = guessed || profile->domain.extents[loop->var->id] < loop->var->extent;
    }
    writer->group = "loop";
    put_size(writer, "steps", own->share);
    put_size(writer, "cycles", ratio(body->seconds * CPU_HERTZ, own->trips));
    put_size(writer, "instructions", body->instructions);
    put(writer, "own_share", ratio(store->seconds, body->seconds));
    put_size(writer, "reduction_steps", reduction - 1);
    put(writer, "ends_by_data", guessed);
    put(writer, "guards", store->guard_count);
    put_size(writer, "cycles_to_reload",
             written->read && !written->in_registers ? fmin(cycles_to_reload(store, written), NEVER)
                                                     : NEVER);
    put(writer, "balance", ratio(store->threads, profile->target->threads));
    put_size(writer, "cycles_a_barrier",
             shared && profile->target->threads > 1
                 ? fmin(ratio(shared->body->seconds * CPU_HERTZ, shared->trips), NEVER)
                 : NEVER);
    put_size(writer, "cycles_a_task",
             shared ? fmin(ratio(shared->body->seconds * CPU_HERTZ, shared->trips * shared->share),
                           NEVER)
                    : NEVER);
}

/* What its misses cost, roughly; the count tells apart those that have none. */
static double burden(const Store *store, const Access *access)
{
    double weight = access->count * store->blocks / 16;
    for (int cache = 0; cache < CACHE_LEVELS; cache++)
        weight += access->misses[cache] * pow(3, cache);
    return access->in_registers ? 0 : weight;
}

static double share_of_lines_used(const Access *access, const Footprint *footprint)
{
    return ratio(footprint->elements * element_bytes(access), footprint->lines * LINE_BYTES);
}

/* How the store walks one buffer. All 0 for none. */
static void put_walk(FeatureWriter *writer, const Profile *profile, const Store *store,
                     const Access *access)
{
    static const char *const misses[CACHE_LEVELS] = {"l1_misses", "l2_misses", "l3_misses"};
    static const Footprint nothing = {0};
    bool real = access && !access->in_registers;
    const Buffer *buffer = real ? access->buffer : &(Buffer){0};
    int level = store->rolled; /* the innermost at which it moves on */
    while (real && level > 0 &&
           access->footprints[level].elements <= access->footprints[store->rolled].elements)
        level--;
    const Footprint *block = real ? &access->footprints[store->rolled] : &nothing;
    const Footprint *loop = real ? &access->footprints[level] : &nothing;
    const Footprint *outer = real ? &access->footprints[level - (level > 0)] : &nothing;
    for (int cache = 0; cache < CACHE_LEVELS; cache++)
        put(writer, misses[cache], real ? ratio(access->misses[cache], cycles_of(store)) : 0);
    put(writer, "storage", real ? 1 + buffer->storage : 0);
    put(writer, "hinted", real && (access->written ? buffer->streams : buffer->prefetch > 0));
    put_size(writer, "block_runs", block->runs);
    put(writer, "block_lines_used", real ? share_of_lines_used(access, block) : 0);
    put_size(writer, "block_set_load", block->runs * block->crowding);
    put_size(writer, "loop_runs", loop->runs);
    put_size(writer, "loop_run_lines", ratio(loop->lines, loop->runs));
    put(writer, "loop_lines_used", real ? share_of_lines_used(access, loop) : 0);
    put_size(writer, "loop_l1_fill",
             ratio(loop->lines * LINE_BYTES * loop->crowding, cache_share(profile->target, 0)));
    put_size(writer, "outer_run_lines", ratio(outer->lines, outer->runs));
}

static void put_walks(FeatureWriter *writer, const Profile *profile, const Store *store)
{
    const Access *chief = NULL;
    double streams = 0;
    for (int i = 1; i < store->accesses.count; i++) {
        const Access *access = &store->accesses.items[i];
        chief = chief && burden(store, chief) >= burden(store, access) ? chief : access;
        streams += access->in_registers ? 0 : access->footprints[store->rolled].runs;
    }
    writer->group = "written";
    put_walk(writer, profile, store, store->accesses.items);
    writer->group = "read";
    put_walk(writer, profile, store, chief);
    put_size(writer, "streams", streams);
}

/* One store's fetches overlap another's arithmetic, and they share the caches. */
static void put_surroundings(FeatureWriter *writer, const Profile *profile, const Store *store)
{
    static const char *const fills[CACHE_LEVELS] = {"l1_fill", "l2_fill", "l3_fill"};
    static const char *const nexts[CACHE_LEVELS] = {"l1_next_fill", "l2_next_fill", "l3_next_fill"};
    const Body *whole = &profile->whole;
    writer->group = "program";
    for (int cache = 0; cache < CACHE_LEVELS; cache++) {
        double capacity = cache_share(profile->target, cache);
        int level = store->fitting[cache];
        put(writer, fills[cache], ratio(body_at(profile, store, level)->bytes, capacity));
        put_size(writer, nexts[cache],
                 level ? ratio(body_at(profile, store, level - 1)->bytes, capacity) : 0);
        put(writer, bound_names[BOUND_L2 + cache].feature,
            ratio(whole->bounds[BOUND_L2 + cache], whole->seconds));
    }
    put(writer, "arithmetic", ratio(whole->bounds[BOUND_ARITHMETIC], whole->seconds));
    put(writer, "own_share", ratio(store->seconds, whole->seconds));
    put_size(writer, "instructions", whole->instructions);
    put_size(writer, "cycles", fmin(whole->seconds * CPU_HERTZ, NEVER));
    put(writer, "threaded", profile->target->threads > 1);
}

void put_relative_features(FeatureWriter *writer, const Profile *profile, const Store *store)
{
    /* On a GPU they are the same for every store. */
    const Profile blank = {.target = &(Target){.threads = 1}};
    const Store nothing = {.parallel = -1};
    profile = store->gpu ? &blank : profile;
    store = store->gpu ? &nothing : store;
    put_bounds(writer, store);
    put_mix(writer, store);
    put_block(writer, profile, store);
    put_loops(writer, profile, store);
    put_walks(writer, profile, store);
    put_surroundings(writer, profile, store);
}
