#include "search/mutation.h"

#include "base/text.h"
#include "search/batch.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_NEIGHBOURS = 12, USUAL_CHILDREN = 64 };

typedef LIST(Origin) Parents;

typedef struct {
    const Parents *parents;
    const char *only;
    Random *random;
} Breeder;

typedef struct {
    const char *name, *summary;
    double weight;
    /* Returns false if it finds nothing to change. */
    bool (*change)(const Breeder *breeder, Arena *arena, const char *words, Origin *child);
    const char *words; /* it turns the knobs of steps with one of these */
} Mutator;

static bool knob_drives(Arena *arena, const Template *template, const Knob *knob, const char *words)
{
    for (int i = 0; i < template->lines.count; i++) {
        const Strings *line = &template->lines.items[i].words;
        const char *verb =
            line->items[same_text(line->items[0], "pragma") && line->count > 2 ? line->count - 2
                                                                               : 0];
        if (line_uses_knob(&template->lines.items[i], knob) &&
            (!words || strstr(words, arena_format(arena, " %s ", verb))))
            return true;
    }
    return false;
}

static int differing_words(Arena *arena, const Knob *knob, int64_t left, int64_t right)
{
    Strings a = knob_value(arena, knob, left);
    Strings b = knob_value(arena, knob, right);
    int count = abs(a.count - b.count);
    for (int i = 0; i < a.count && i < b.count; i++)
        count += !same_text(a.items[i], b.items[i]);
    return count;
}

/* Factors move from one level to another, and two loops swap; anything else takes any value, but
 * more often the next one. */
static int64_t other_choice(Arena *arena, const Knob *knob, int64_t choice, Random *random)
{
    bool paired = knob->kind == KNOB_FACTORS || knob->kind == KNOB_ORDER;
    if (!paired && random_below(random, 2)) {
        bool up = choice == 0 || (choice < knob->count - 1 && random_below(random, 2));
        return up ? choice + 1 : choice - 1;
    }
    int64_t other = choice;
    for (int tries = 0; tries < 200; tries++) {
        other = (choice + 1 + random_below(random, knob->count - 1)) % knob->count;
        if (!paired || differing_words(arena, knob, choice, other) <= 2)
            break;
    }
    return other;
}

static bool turn_knob(const Breeder *breeder, Arena *arena, const char *words, Origin *child)
{
    const Template *template = child->template;
    int chosen = -1;
    for (int i = 0, found = 0; i < template->knobs.count; i++) {
        const Knob *knob = &template->knobs.items[i];
        if (knob->count > 1 && knob_drives(arena, template, knob, words) &&
            random_below(breeder->random, ++found) == 0)
            chosen = i;
    }
    if (chosen >= 0)
        child->point[chosen] = other_choice(arena, &template->knobs.items[chosen],
                                            child->point[chosen], breeder->random);
    return chosen >= 0;
}

static const Origin *draw_parent(const Breeder *breeder)
{
    double place = random_unit(breeder->random);
    return &breeder->parents->items[(int)(place * place * breeder->parents->count)];
}

/* The stage of the first step that a knob bears on. */
static const char *stage_of(const Template *template, int knob)
{
    for (int i = 0; i < template->lines.count; i++) {
        const TemplateLine *line = &template->lines.items[i];
        if (line->words.count > 1 && line_uses_knob(line, &template->knobs.items[knob]))
            return line->words.items[1];
    }
    return "";
}

static bool cross_over(const Breeder *breeder, Arena *arena, const char *words, Origin *child)
{
    (void)arena, (void)words;
    const Template *template = child->template;
    const Origin *mate = draw_parent(breeder);
    if (mate->template != template || template->knobs.count == 0)
        return false;
    const char *stage =
        stage_of(template, (int)random_below(breeder->random, template->knobs.count));
    /* If one stage has every knob, taking them all would only give the mate again. */
    bool alone = true;
    for (int i = 0; i < template->knobs.count; i++)
        alone = alone && same_text(stage_of(template, i), stage);
    for (int i = 0; i < template->knobs.count; i++) {
        if (alone ? random_below(breeder->random, 2) : same_text(stage_of(template, i), stage))
            child->point[i] = mate->point[i];
    }
    return true;
}

static const Mutator mutators[] = {
    {"tile-size", "the factors of a split", 4, turn_knob,
     " split follow_split follow_fused_split "},
    {"parallel", "which loops the threads share", 1, turn_knob, " parallel fuse auto_parallel "},
    {"unroll", "what is unrolled", 1, turn_knob, " unroll auto_unroll_max_step "},
    {"compute-location", "where a stage is computed", 1, turn_knob,
     " compute_at compute_inline compute_root compute_create "},
    {"pack", "whether an operand is copied, and how", 1, turn_knob,
     " pack cache_read cache_write layout rewrite_layout storage_align "},
    {"loop-order", "the order of loops", 1, turn_knob, " reorder "},
    {"any-knob", "one knob of whatever kind", 2, turn_knob, NULL},
    {"crossover", "one stage's knobs, taken from another parent", 1, cross_over, NULL},
};

bool is_mutator(const char *name)
{
    for (int i = 0; i < COUNT(mutators); i++) {
        if (same_text(mutators[i].name, name))
            return true;
    }
    return false;
}

void print_mutators(void)
{
    for (int i = 0; i < COUNT(mutators); i++)
        printf("%-18s %s\n", mutators[i].name, mutators[i].summary);
}

static const Mutator *draw_mutator(const Breeder *breeder)
{
    const Mutator *chosen = mutators;
    double total = 0;
    for (const Mutator *mutator = mutators; mutator < mutators + COUNT(mutators); mutator++) {
        double weight =
            breeder->only && !same_text(breeder->only, mutator->name) ? 0 : mutator->weight;
        total += weight;
        chosen = random_unit(breeder->random) * total < weight ? mutator : chosen;
    }
    return chosen;
}

static Origin copy_origin(Arena *arena, const Origin *origin)
{
    return (Origin){origin->template,
                    arena_copy(arena, origin->point,
                               (size_t)origin->template->knobs.count * sizeof *origin->point)};
}

static Error draw_child(Batch *batch, Arena *arena, void *context)
{
    const Breeder *breeder = context;
    Origin child = copy_origin(arena, draw_parent(breeder));
    bool changed = false;
    do { /* now and then several changes at once, to cross a valley */
        const Mutator *mutator = draw_mutator(breeder);
        changed |= mutator->change(breeder, arena, mutator->words, &child);
    } while (random_below(breeder->random, 3) == 0);
    return changed ? batch_offer(batch, arena, &child) : success();
}

static Error offer_change(Batch *batch, const Origin *parent, int knob, int64_t choice)
{
    if (choice < 0 || choice >= parent->template->knobs.items[knob].count)
        return success();
    Arena arena = {0};
    Origin child = copy_origin(&arena, parent);
    child.point[knob] = choice;
    Error error = batch_offer(batch, &arena, &child);
    arena_free(&arena);
    return error;
}

/* Each parent's changes of one knob, the smallest first. */
static Error mutate_each_knob(Batch *batch, const Parents *parents, int64_t wanted)
{
    for (const Origin *parent = parents->items; parent < parents->items + parents->count;
         parent++) {
        for (int step = 0; step < 2 * MOST_NEIGHBOURS; step++) {
            int distance = (step % 2 ? -1 : 1) * ((step / 2) + 1);
            for (int knob = 0; knob < parent->template->knobs.count && batch->written < wanted;
                 knob++)
                TRY(offer_change(batch, parent, knob, parent->point[knob] + distance));
        }
    }
    return success();
}

typedef struct {
    Batch batch; /* whose base is the task's first record */
    Parents parents;
} Family;

typedef struct {
    Arena *arena;
    const Command *command;
    Stream *stream;
    LIST(Family) families;
    int64_t untemplated;
} Population;

static Error add_parent(Arena *arena, json_t *record, void *context)
{
    Population *all = context;
    Candidate candidate;
    Error damage = candidate_read(arena, record, &candidate);
    if (damage.failed)
        return skip_record(all->command, all->stream, damage.message);
    all->untemplated += !candidate.origin.template;
    if (!candidate.origin.template)
        return success();
    int at = all->families.count - 1;
    while (at >= 0 && all->families.items[at].batch.task != candidate.task)
        at--;
    if (at < 0) {
        at = all->families.count;
        PUSH(all->arena, all->families,
             (Family){.batch = {candidate.task, json_incref(record), json_object()}});
    }
    batch_exclude(&all->families.items[at].batch, arena, &candidate.origin);
    PUSH(all->arena, all->families.items[at].parents, copy_origin(all->arena, &candidate.origin));
    return success();
}

static Error mutate_family(const Mutating *job, Batch *batch, const Parents *parents)
{
    if (job->neighbours)
        return mutate_each_knob(batch, parents, job->wanted < 0 ? INT64_MAX : job->wanted);
    batch->random = random_stream((uint64_t)job->seed, batch->task->id.hex);
    return batch_fill(batch, job->wanted < 0 ? USUAL_CHILDREN : job->wanted, draw_child,
                      &(Breeder){parents, job->only, &batch->random});
}

Error mutate_records(Arena *arena, const Command *command, Mutating *job)
{
    Population all = {arena, command, .stream = &job->stream};
    Error error = read_records(command, &job->stream, add_parent, &all);
    if (!error.failed && all.untemplated > 0 && all.families.count == 0)
        fputs("kiln mutate: no record has a template and knobs that give its steps\n", stderr);
    for (int i = 0; i < all.families.count; i++) {
        Family *family = &all.families.items[i];
        if (!error.failed)
            error = mutate_family(job, &family->batch, &family->parents);
        json_decref(family->batch.base);
        json_decref(family->batch.seen);
    }
    return error;
}
