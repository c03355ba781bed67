/* How often a store runs, under the conditions that lie round it. */
#include "cost/profile.h"

#include <math.h>

enum { WALKS = 96, MOST_THREADS_WALKED = 7 };

/* A condition that lets fewer steps pass cuts more than a tile's tail. */
static const double NEARLY_FULL = 0.7;

/* A test of x / c alone is simplified to one of x. */
static const Term *dividend(const Term *term)
{
    while (term->kind == TERM_DIV && term->left->count == 1)
        term = term->left->parts[0].term;
    return term;
}

/* Two limits on the same side of one axis, of which the stricter nearly implies the other. */
static bool overlap(const Branch *left, const Branch *right)
{
    if (!left->taken || !right->taken || left->condition->kind != VALUE_TEST ||
        right->condition->kind != VALUE_TEST)
        return false;
    const Index *first = left->condition->indices[0];
    const Index *second = right->condition->indices[0];
    for (const Part *part = first->parts; part < first->parts + first->count; part++) {
        for (const Part *other = second->parts; other < second->parts + second->count; other++) {
            if (dividend(part->term) == dividend(other->term) &&
                (part->coefficient > 0) == (other->coefficient > 0))
                return true;
        }
    }
    return false;
}

/* That all of the branches within at most `level` loops are taken. */
static double joint_chance(const Domain *domain, const Branch *innermost, int level, uint64_t any)
{
    const Branch *groups[MAX_LOOPS];
    double chances[MAX_LOOPS];
    int count = 0;
    for (const Branch *branch = innermost; branch && count < MAX_LOOPS; branch = branch->outer) {
        if (branch->level > level)
            continue;
        int group = 0;
        while (group < count && !overlap(groups[group], branch))
            group++;
        if (group == count) {
            groups[count] = branch;
            chances[count++] = 1;
        }
        bool differs = branch->taken && (branch->condition->uses.variables & any);
        chances[group] =
            fmin(chances[group],
                 differs ? condition_chance(domain, branch->condition, any) : branch->chance);
    }
    double chance = 1;
    for (int group = 0; group < count; group++)
        chance *= chances[group];
    return chance;
}

/* Whether the branch lies directly in the loop at `level`, and its counters alone decide it. */
static bool is_decided_in(const Branch *branch, int level)
{
    return branch->level == level + 1 && branch->condition->kind == VALUE_TEST &&
           !touches_memory(branch->condition->uses);
}

/* Draws a step of the loop at `level`, from `low` up to `high`, among those that its conditions
 * let run. Returns how many steps that stands for. */
static double draw_step(const Domain *domain, const Store *store, const Branch *branches, int level,
                        double low, double high, int walk)
{
    const Var *var = store->loops[level].loop->var;
    domain->values[var->id] = 0;
    for (const Branch *branch = branches; branch; branch = branch->outer) {
        int64_t stride = 0;
        if (!is_decided_in(branch, level) || !branch->taken ||
            !index_stride(branch->condition->indices[0], var, &stride))
            continue;
        double zero = -evaluate_index(domain, branch->condition->indices[0]) / (double)stride;
        low = stride > 0 ? fmax(low, ceil(zero)) : low;
        high = stride < 0 ? fmin(high, floor(zero) + 1) : high;
    }
    double steps = fmax(high - low, 0);
    domain->values[var->id] = steps > 0 ? (int64_t)(low + (even_spread(walk, level) * steps)) : 0;
    for (const Branch *branch = branches; branch; branch = branch->outer) {
        if (is_decided_in(branch, level))
            steps *= (evaluate_index(domain, branch->condition->indices[0]) >= 0) == branch->taken;
        else if (branch->level == level + 1)
            steps *= branch->chance;
    }
    return steps;
}

/* How many steps of each loop a thread takes in a call. `place` is 0 for the first thread, and 1
 * for the last. */
static double *walk_nest(Arena *arena, const Domain *domain, const Store *store,
                         const Branch *branches, double place)
{
    double *steps = NEW_ARRAY(arena, double, store->rolled);
    double entered = joint_chance(domain, branches, 0, 0);
    for (int walk = 0; walk < WALKS; walk++) {
        double weight = entered / WALKS;
        for (int level = 0; level < store->rolled && weight > 0; level++) {
            const Enclosing *own = &store->loops[level];
            double low = round(place * (own->extent - own->share));
            weight *= draw_step(domain, store, branches, level, low, low + own->share, walk);
            steps[level] += weight;
        }
    }
    for (int level = 0; level < store->rolled; level++)
        domain->values[store->loops[level].loop->var->id] = 0;
    return steps;
}

/* Shortens the store's loops to their mean length in the busiest thread, and returns how many
 * blocks that thread comes to; or -1 if they are so few that no walk met one. */
static double shorten_loops(Arena *arena, const Domain *domain, Store *store,
                            const Branch *branches)
{
    int bottom = store->rolled - 1;
    int walked = (int)fmin(fmax(ceil(store->threads), 1), MOST_THREADS_WALKED);
    const double *steps = walk_nest(arena, domain, store, branches, 0);
    double all = steps[bottom];
    for (int thread = 1; thread < walked; thread++) {
        const double *own = walk_nest(arena, domain, store, branches, thread / (walked - 1.0));
        all += own[bottom];
        steps = own[bottom] > steps[bottom] ? own : steps;
    }
    if (steps[bottom] == 0)
        return -1;
    store->threads = fmax(store->threads * all / walked / steps[bottom], 1);
    for (int level = 0; level < store->rolled; level++) {
        Enclosing *own = &store->loops[level];
        own->trips = level > 0 ? steps[level - 1] : own->trips;
        own->share = steps[level] / own->trips;
        own->extent = level == store->parallel ? own->extent : own->share;
    }
    return steps[bottom];
}

/* The sides of such a shape are far from independent, and may leave the threads unequal work. */
static bool lies_in_triangle(const Domain *domain, const Store *store, const Branch *branch)
{
    for (; branch && store->rolled > 0; branch = branch->outer) {
        uint64_t variables = branch->condition->uses.variables;
        if (branch->level <= store->rolled && branch->chance < NEARLY_FULL &&
            !(variables & domain->sizes) && __builtin_popcountll(variables) > 1)
            return true;
    }
    return false;
}

void count_runs(const Profile *profile, Store *store, const Branch *branches)
{
    const Domain *domain = &profile->domain;
    double steps = 1;
    uint64_t inner = 0;
    for (int i = 0; i < store->loop_count; i++) {
        store->loops[i].trips = steps * joint_chance(domain, branches, i, 0);
        if (i < store->rolled)
            steps *= store->loops[i].share;
        else
            inner |= variable_bit(store->loops[i].loop->var);
    }
    uint64_t lane = store->lane ? variable_bit(store->lane) : 0;
    double entered = joint_chance(domain, branches, store->loop_count, inner);
    double issued = joint_chance(domain, branches, store->loop_count, lane);
    double useful = joint_chance(domain, branches, store->loop_count, 0);
    store->blocks = steps * entered;
    store->rows_used = entered > 0 ? fmin(issued / entered, 1) : 1;
    store->lanes_used = issued > 0 ? fmin(useful / issued, 1) : 1;
    if (store->lane)
        store->lanes_used *= (double)store->lane->extent / store->lanes;
    double passing = joint_chance(domain, branches, store->rolled, 0);
    double blocks = passing > 0 && lies_in_triangle(domain, store, branches)
                        ? shorten_loops(profile->arena, domain, store, branches)
                        : -1;
    store->blocks = blocks < 0 ? store->blocks : blocks * entered / passing;
}

/* A test that the innermost rolled loop cannot change is taken out of it by specialisation. */
void price_guards(Store *store, const Branch *branches)
{
    uint64_t stepping = store->rolled ? variable_bit(store->loops[store->rolled - 1].loop->var) : 0;
    for (const Branch *branch = branches; branch; branch = branch->outer) {
        uint64_t variables = branch->condition->uses.variables;
        double copies = block_copies(store, variables);
        store->guard_count++;
        store->variants += branch->level > store->rolled ? copies : 0;
        store->operations.index_slots += variables & stepping ? 2 * sqrt(copies) : 0;
    }
}
