#include "export/fleet.h"

#include "base/text.h"

#include <assert.h>

/* Whether `create` could tell the two apart. A GPU's library holds one kernel. */
static bool same_instructions(const Target *left, const Target *right)
{
    if (target_is_gpu(left))
        return true;
    for (int i = 0; i < left->features.count; i++) {
        if (!target_has(right, left->features.items[i]))
            return false;
    }
    return left->features.count == right->features.count;
}

static Error refuse_rivals(Arena *arena, const Choices *rivals)
{
    Text list = {.arena = arena};
    for (int i = 0; i < rivals->count; i++) {
        const Task *task = rivals->items[i].task;
        text_add(&list, "%s%.8s: %s, threads %d", i > 0 ? "; " : "", task->id.hex, task->target.cpu,
                 task->target.threads);
    }
    return failure("%d tasks are named %s, and no single one suits this machine best; "
                   "select one by task.id with jq, or name them apart with --name (%s)",
                   rivals->count, rivals->items[0].name, text_string(&list));
}

static Error require_one_workload(const Choices *choices)
{
    const Id *first = &choices->items[0].task->workload->id;
    for (int i = 1; i < choices->count; i++) {
        const Id *other = &choices->items[i].task->workload->id;
        if (!same_text(first->hex, other->hex))
            return failure("two different workloads are named %s (workload.id %.8s and %.8s); "
                           "select one with jq, or name them apart with --name",
                           choices->items[0].name, first->hex, other->hex);
    }
    return success();
}

/* The only one, or else the host's. */
static Error choose_architecture(Arena *arena, const Choices *usable, const Target *host,
                                 const char **arch)
{
    *arch = usable->items[0].task->target.arch;
    bool several = false;
    for (int i = 0; i < usable->count; i++) {
        const char *other = usable->items[i].task->target.arch;
        several |= !same_text(other, *arch);
        if (same_text(other, host->arch))
            *arch = other;
    }
    return several && !same_text(*arch, host->arch) ? refuse_rivals(arena, usable) : success();
}

/* Among kernels for the same instructions. A level such as x86-64-v3 was tuned for no one maker. */
static int suitability(const Choice *choice, const Target *host)
{
    const Target *target = &choice->task->target;
    const bool merits[] = {target->threads == host->threads, choice->timed,
                           same_text(target->cpu, host->cpu),
                           strncmp(target->cpu, "x86-64", strlen("x86-64")) == 0};
    int score = 0;
    for (int i = 0; i < COUNT(merits); i++)
        score = (2 * score) + merits[i];
    return score;
}

/* The kernels for the instructions of `model` that suit this machine best. */
static Choices most_suitable(Arena *arena, const Choices *usable, const Target *model,
                             const Target *host)
{
    Choices best = {0};
    int best_score = 0;
    for (int i = 0; i < usable->count; i++) {
        const Target *target = &usable->items[i].task->target;
        int score = suitability(&usable->items[i], host);
        if (!same_text(target->arch, model->arch) || !same_instructions(target, model) ||
            score < best_score)
            continue;
        best.count = score > best_score ? 0 : best.count;
        best_score = score;
        PUSH(arena, best, usable->items[i]);
    }
    assert(best.count > 0); /* the model is one of them */
    return best;
}

/* Kernels that differ only in the CPU's name do the same job. With other threads, sizes or data,
 * the wrong one could be many times slower. */
static bool are_interchangeable(const Choices *tied)
{
    for (int i = 0; i < tied->count; i++) {
        const Target *target = &tied->items[i].task->target;
        for (int j = 0; j < i; j++) {
            const Target *other = &tied->items[j].task->target;
            if (target->threads != other->threads || same_text(target->cpu, other->cpu) ||
                target_is_gpu(target))
                return false;
        }
    }
    return true;
}

/* A set of features that contains another is the larger, since a target lists what they imply. */
static void enlist(Arena *arena, Choices *members, Choice choice)
{
    PUSH(arena, *members, choice);
    Choice *slot = &members->items[members->count - 1];
    for (; slot > members->items &&
           slot[-1].task->target.features.count < choice.task->target.features.count;
         slot--)
        *slot = slot[-1];
    *slot = choice;
}

static bool has_task(const Choices *choices, const Task *task)
{
    for (int i = 0; i < choices->count; i++) {
        if (choices->items[i].task == task)
            return true;
    }
    return false;
}

/* The one that `create` would pick here, or the first. */
static const Target *own_member(const Choices *members)
{
    assert(members->count > 0);
    for (int i = 0; i < members->count; i++) {
        if (!target_runs_here(&members->items[i].task->target).failed)
            return &members->items[i].task->target;
    }
    return &members->items[0].task->target;
}

static Error choose_members(Arena *arena, const Choices *usable, Choices *members)
{
    TRY(require_one_workload(usable));
    Target host;
    TRY(target_from_name(arena, "host", &host));
    const char *arch = NULL;
    TRY(choose_architecture(arena, usable, &host, &arch));
    for (int i = 0; i < usable->count; i++) {
        const Task *task = usable->items[i].task;
        if (same_text(task->target.arch, arch) &&
            most_suitable(arena, usable, &task->target, &host).items[0].task == task)
            enlist(arena, members, usable->items[i]);
    }
    /* Doubt about a kernel for other machines is not worth withholding this one's. */
    Choices tied = most_suitable(arena, usable, own_member(members), &host);
    return are_interchangeable(&tied) ? success() : refuse_rivals(arena, &tied);
}

static Error form_fleet(Arena *arena, const Choices *choices, Fleet *fleet)
{
    Choices usable = {0};
    for (int i = 0; i < choices->count; i++) {
        if (choices->items[i].record && same_text(choices->items[i].name, fleet->name))
            PUSH(arena, usable, choices->items[i]);
    }
    if (usable.count > 0)
        TRY(choose_members(arena, &usable, &fleet->members));
    for (int i = 0; i < choices->count; i++) {
        const Choice *choice = &choices->items[i];
        if (same_text(choice->name, fleet->name) && (choice->record || choice->all_failed) &&
            !has_task(&fleet->members, choice->task))
            PUSH(arena, fleet->left_out, *choice);
    }
    return success();
}

Error form_fleets(Arena *arena, const Choices *choices, Fleets *fleets)
{
    *fleets = (Fleets){0};
    Strings names = {0};
    for (int i = 0; i < choices->count; i++) {
        Fleet fleet = {.name = choices->items[i].name};
        if (is_among(fleet.name, &names))
            continue;
        PUSH(arena, names, fleet.name);
        TRY(form_fleet(arena, choices, &fleet));
        PUSH(arena, *fleets, fleet);
    }
    return success();
}
