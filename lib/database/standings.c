#include "database/standings.h"

#include <stdlib.h>

/* On a shared machine one kernel's time can nearly double. A larger gap is not luck. */
static const double largest_luck = 2;

typedef int Order(const Standing *left, const Standing *right);
typedef bool Test(const Standing *standing);

typedef struct {
    KeyKind key; /* sorts into groups first, unless it is KEY_KINDS */
    Order *order;
} Sorting;

static int last_read_first(const Standing *left, const Standing *right)
{
    return COMPARE(right->order, left->order);
}

/* By the clock, so that the order in which databases were merged does not matter. */
static int newest_first(const Standing *left, const Standing *right)
{
    return left->at != right->at ? COMPARE(right->at, left->at) : last_read_first(left, right);
}

static int best_first(const Standing *left, const Standing *right)
{
    if (left->judged != right->judged)
        return COMPARE(left->judged, right->judged);
    if (left->held_back != right->held_back)
        return COMPARE(left->held_back, right->held_back);
    if (left->seconds != right->seconds)
        return COMPARE(left->seconds, right->seconds);
    return COMPARE(left->order, right->order);
}

static int compare(const void *left_pointer, const void *right_pointer, void *context)
{
    const Standing *left = *(Standing *const *)left_pointer;
    const Standing *right = *(Standing *const *)right_pointer;
    const Sorting *sorting = context;
    if (sorting->key < KEY_KINDS && left->keys[sorting->key] != right->keys[sorting->key])
        return COMPARE(left->keys[sorting->key], right->keys[sorting->key]);
    return sorting->order(left, right);
}

static void sort(Standing **standings, int count, KeyKind key, Order *order)
{
    Sorting sorting = {key, order};
    qsort_r((void *)standings, (size_t)count, sizeof(Standing *), compare, &sorting);
}

static bool has_failed(const Standing *standing)
{
    return standing->failed;
}

static bool was_raced(const Standing *standing)
{
    return standing->keys[KEY_RACE] != 0;
}

static bool is_standing(const Standing *standing)
{
    return !standing->dropped;
}

/* Returns how many are left at the front. */
static int remove_dropped(Standing **standings, int count)
{
    int kept = 0;
    for (int index = 0; index < count; index++) {
        Standing *standing = standings[index];
        if (!standing->dropped) {
            standings[index] = standings[kept];
            standings[kept++] = standing;
        }
    }
    return kept;
}

/* A record that `prevails` replaces those after it that have its schedule or its artifact. */
static int supersede(Standing **standings, int count, Order *order, Test *prevails)
{
    for (KeyKind key = KEY_SCHEDULE; key <= KEY_ARTIFACT; key++) {
        sort(standings, count, key, order);
        Key decided = 0;
        for (int index = 0; index < count; index++) {
            Standing *standing = standings[index];
            if (decided != 0 && standing->keys[key] == decided)
                standing->dropped = true;
            else if (prevails(standing))
                decided = standing->keys[key];
        }
    }
    return remove_dropped(standings, count);
}

static int keep_one_kind(Standing **standings, int count)
{
    int lowest = INT32_MAX;
    for (int index = 0; index < count; index++)
        lowest = standings[index]->kind < lowest ? standings[index]->kind : lowest;
    for (int index = 0; index < count; index++)
        standings[index]->dropped = standings[index]->kind != lowest;
    return remove_dropped(standings, count);
}

/* Marks each race's winner, and returns that of the latest race, or NULL. */
static const Standing *find_winners(Standing **standings, int count)
{
    sort(standings, count, KEY_RACE, best_first);
    const Standing *latest = NULL;
    for (int index = 0; index < count; index++) {
        Standing *standing = standings[index];
        standing->won_race =
            was_raced(standing) &&
            (index == 0 || standings[index - 1]->keys[KEY_RACE] != standing->keys[KEY_RACE]);
        if (standing->won_race && (!latest || newest_first(standing, latest) < 0))
            latest = standing;
    }
    return latest;
}

/* The finalists' first times were the luckiest of many, and the race corrected them. Those just
 * behind were lucky too, and must not win by having been spared the correction. */
static void hold_back_lucky(Standing **standings, int count, const Standing *winner)
{
    for (int index = 0; index < count; index++) {
        Standing *standing = standings[index];
        if (standing->won_race || newest_first(standing, winner) < 0 ||
            standing->seconds > winner->seconds ||
            standing->seconds * largest_luck <= winner->seconds)
            continue;
        standing->judged = winner->seconds;
        standing->held_back = true;
    }
}

int order_standings(Standing **standings, int count)
{
    for (int index = 0; index < count; index++) {
        Standing *standing = standings[index];
        standing->dropped = standing->failed;
        standing->judged = standing->seconds;
        standing->held_back = standing->won_race = false;
    }
    /* An error has no time of its own, so it withdraws what stands before it in the input. */
    count = supersede(standings, count, last_read_first, has_failed);
    count = keep_one_kind(standings, count);
    const Standing *winner = find_winners(standings, count);
    count = supersede(standings, count, newest_first, was_raced);
    if (winner)
        hold_back_lucky(standings, count, winner);
    count = supersede(standings, count, best_first, is_standing);
    sort(standings, count, KEY_KINDS, best_first);
    return count;
}
