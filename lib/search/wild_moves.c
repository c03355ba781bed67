/* No move checks that its steps are legal. Refusing them is the schedule's job, and under test. */
#include "schedule/intrinsics.h"
#include "schedule/recur.h"
#include "schedule/rewrites.h"
#include "schedule/winograd.h"
#include "search/wild_draw.h"

static void split(Wild *wild)
{
    static const char *const modes[] = {"", "", "", " outer", " even"};
    const char *mode = modes[below(wild, COUNT(modes))];
    Text factors = {.arena = arena_of(wild)};
    do
        text_add(&factors, " %d", draw_factor(wild));
    while (!same_text(mode, " even") && one_in(wild, 3));
    step(wild, "split %s %s%s%s", wild->stage->name, draw_loop(wild, EITHER), mode,
         text_string(&factors));
}

/* The loops that have been split in some stage. */
static Strings draw_splits(const Wild *wild, const char **stage_name)
{
    Strings drawn = {0};
    *stage_name = "?";
    for (int i = 0, found = 0; i < wild->schedule->stages.count; i++) {
        const Stage *stage = wild->schedule->stages.items[i];
        Strings names = {0};
        for (int j = 0; j < stage->relations.count; j++) {
            if (stage->relations.items[j].kind == SPLIT_INNER)
                PUSH(arena_of(wild), names, stage->relations.items[j].whole->name);
        }
        if (names.count > 0 && one_in(wild, ++found)) {
            drawn = names;
            *stage_name = stage->name;
        }
    }
    return drawn;
}

static void follow_split(Wild *wild)
{
    const char *other = NULL;
    const char *source = draw_name(wild, draw_splits(wild, &other));
    Strings parts = {0};
    for (int count = 2 + below(wild, 2); count > 0; count--)
        PUSH(arena_of(wild), parts, new_name(wild, "part"));
    step(wild, "follow_split %s %s %s %s ->%s", wild->stage->name, draw_loop(wild, EITHER), other,
         source, joined(wild, parts));
}

static void follow_fused_split(Wild *wild)
{
    const char *other = NULL;
    Strings sources = shuffled(wild, draw_splits(wild, &other));
    sources.count = sources.count > 2 ? 2 : sources.count;
    const char *mode = one_in(wild, 3) ? " outer" : "";
    int level = one_in(wild, 4);
    step(wild, "follow_fused_split %s %s%s %d %s%s", wild->stage->name, draw_loop(wild, EITHER),
         mode, level, other, joined(wild, sources));
}

static void fuse(Wild *wild)
{
    int first = wild->stage->loops.count > 1 ? below(wild, wild->stage->loops.count - 1) : 0;
    Text loops = {.arena = arena_of(wild)};
    for (int i = 0, count = 2 + one_in(wild, 3); i < count; i++) {
        if (first + i < wild->stage->loops.count)
            text_add(&loops, " @%d", first + i);
    }
    step(wild, "fuse %s%s -> %s", wild->stage->name, text_string(&loops), new_name(wild, "fused"));
}

static void reorder(Wild *wild)
{
    Strings names = shuffled(wild, loop_names(wild, wild->stage, EITHER | OR_MARKED));
    names.count = names.count > 2 && one_in(wild, 2) ? 2 : names.count;
    step(wild, "reorder %s%s", wild->stage->name, joined(wild, names));
}

static void parallel(Wild *wild)
{
    step(wild, "parallel %s %s", wild->stage->name, draw_loop(wild, SPATIAL));
}

static void vectorize(Wild *wild)
{
    Strings spatial = loop_names(wild, wild->stage, SPATIAL);
    bool along_rows = spatial.count > 0 && one_in(wild, 2);
    step(wild, "vectorize %s %s", wild->stage->name,
         along_rows ? spatial.items[spatial.count - 1] : draw_loop(wild, EITHER));
}

static void unroll(Wild *wild)
{
    step(wild, "unroll %s %s", wild->stage->name, draw_loop(wild, EITHER));
}

static void bind(Wild *wild)
{
    static const char *const threads[] = {"blockIdx.x", "threadIdx.x", "threadIdx.y", "vthread"};
    const char *thread = threads[below(wild, COUNT(threads))];
    step(wild, "bind %s %s %s", wild->stage->name, draw_loop(wild, EITHER), thread);
}

static void pragma(Wild *wild)
{
    static const char *const names[] = {"auto_unroll_max_step", "auto_unroll_max_step",
                                        "auto_unroll_max_step", "auto_parallel", "auto_vectorize"};
    const char *name = names[below(wild, COUNT(names))];
    const char *loop = one_in(wild, 2) ? draw_loop(wild, EITHER | OR_MARKED) : NULL;
    step(wild, "pragma %s%s%s %s %d", wild->stage->name, loop ? " " : "", loop ? loop : "", name,
         draw_factor(wild));
}

static void decompose_reduction(Wild *wild)
{
    step(wild, "decompose_reduction %s", wild->stage->name);
}

static void narrow(Wild *wild)
{
    step(wild, "narrow %s", wild->stage->name);
}

static void compute_at(Wild *wild)
{
    Stage *source = draw_source(wild, wild->stage);
    const Stage *host = wild->stage;
    while (host->host && one_in(wild, 2))
        host = host->host;
    attach(wild, source->name, host);
}

static void attach_sources(Wild *wild, const Nest *reader, const char *loop)
{
    for (int i = 0; i < reader->loads.count; i++) {
        const Stage *source = reader->loads.items[i]->buffer->stage;
        if (source->role != ROLE_LET || source->place != PLACE_ROOT || wild->refused)
            continue;
        step(wild, "compute_at %s %s %s", source->name, wild->stage->name, loop);
        attach_sources(wild, source->nest, loop);
    }
}

/* A stage with several readers can be attached only once they all are. */
static void compute_all_at(Wild *wild)
{
    attach_sources(wild, wild->stage->nest, draw_loop(wild, EITHER | OR_MARKED));
}

static void slide(Wild *wild)
{
    step(wild, "slide %s", wild->stage->name);
}

/* The shape of a pipeline: a few rows at a time, with whatever leads to them sliding along. */
static void slide_all(Wild *wild)
{
    const char *rows = draw_loop(wild, SPATIAL);
    if (!one_in(wild, 3))
        split_off(wild, rows, "", 1 + below(wild, 4));
    attach_sources(wild, wild->stage->nest, rows);
    for (int i = 0; i < wild->schedule->stages.count; i++) {
        const Stage *guest = wild->schedule->stages.items[i];
        if (guest->host == wild->stage && same_text(guest->at->name, rows) && !one_in(wild, 8))
            step(wild, "slide %s", guest->name);
    }
}

static void compute_with(Wild *wild)
{
    const Stages *stages = &wild->schedule->stages;
    for (int i = 0; i < stages->count; i++) {
        const Stage *pair[] = {stages->items[i], wild->stage};
        if (pair[0] == pair[1] || pair[0]->role != ROLE_OUTPUT || pair[0]->place != PLACE_ROOT ||
            one_in(wild, 4))
            continue;
        for (int j = 0; j < COUNT(pair); j++) {
            if (pair[j]->reducer)
                step(wild, "cache_write %s -> %s", pair[j]->name, new_name(wild, "local"));
        }
        step(wild, "compute_with %s %s", pair[0]->name, pair[1]->name);
    }
}

/* The two seldom have loops of one length, so each is cut into the same number of parts. */
static void share_outer_loop(Wild *wild)
{
    const Stages *stages = &wild->schedule->stages;
    int parts = 2 + below(wild, 2);
    for (int i = 0; i < stages->count; i++) {
        const Stage *output = stages->items[i];
        if (output->role != ROLE_OUTPUT || output == wild->stage || output->place != PLACE_ROOT)
            continue;
        const char *loop = new_name(wild, "shared");
        step(wild, "split %s @0 outer %d -> %s %s", output->name, parts, loop,
             new_name(wild, "own"));
        step(wild, "split %s @0 outer %d -> %s %s", wild->stage->name, parts, loop,
             new_name(wild, "own"));
        step(wild, "compute_with %s %s %s", output->name, wild->stage->name, loop);
        return;
    }
}

static void unroll_reduction(Wild *wild)
{
    step(wild, "unroll_reduction %s", wild->stage->name);
}

static void place(Wild *wild)
{
    static const char *const places[] = {"inline", "inline", "inline", "create", "root"};
    const Stage *stage = wild->schedule->stages.items[below(wild, wild->schedule->stages.count)];
    stage = stage->role == ROLE_LET ? stage : draw_source(wild, wild->stage);
    step(wild, "compute_%s %s", places[below(wild, COUNT(places))], stage->name);
}

static const char *draw_widening(const Wild *wild, const Stage *source)
{
    Type own = source->buffer->type;
    Type type = (Type)below(wild, TYPE_COUNT);
    type = type_only_stores(own) && one_in(wild, 2) ? TYPE_F32 : type;
    bool wider = type_info[type].is_float == type_info[own].is_float &&
                 type_info[type].bytes > type_info[own].bytes;
    return wider ? arena_format(arena_of(wild), " as %s", type_info[type].name) : "";
}

static void copy_source(Wild *wild, const char *verb, const Stage *source, const char *widening)
{
    const char *name = new_name(wild, "copy");
    step(wild, "%s %s %s%s -> %s", verb, source->name, wild->stage->name, widening, name);
    if (source->role == ROLE_CONST && one_in(wild, 2))
        step(wild, "compute_create %s", name);
    else if (!one_in(wild, 4))
        attach(wild, name, wild->stage->host && one_in(wild, 3) ? wild->stage->host : wild->stage);
}

static void cache_read(Wild *wild)
{
    const Stage *source = draw_source(wild, wild->stage);
    copy_source(wild, "cache_read", source, draw_widening(wild, source));
}

static void pack(Wild *wild)
{
    const Stage *source = draw_source(wild, wild->stage);
    copy_source(wild, "pack", source, draw_widening(wild, source));
}

static void rewrite_layout(Wild *wild)
{
    static const char *const modes[] = {"none", "run", "create", "create"};
    const Stage *source = draw_source(wild, wild->stage);
    const char *mode = modes[below(wild, COUNT(modes))];
    step(wild, "rewrite_layout %s %s%s", source->name, mode, draw_widening(wild, source));
}

static void prefetch(Wild *wild)
{
    const Stage *source = draw_source(wild, wild->stage);
    step(wild, "prefetch %s %d", source->name, 64 * draw_factor(wild));
}

static void stream(Wild *wild)
{
    step(wild, "stream %s", wild->stage->name);
}

static void cache_write(Wild *wild)
{
    const char *name = new_name(wild, "local");
    step(wild, "cache_write %s -> %s", wild->stage->name, name);
    if (!one_in(wild, 4))
        attach(wild, name, wild->stage);
}

static void rfactor(Wild *wild)
{
    if (one_in(wild, 2)) {
        int factor = draw_factor(wild);
        step(wild, "split %s %s %d", wild->stage->name, draw_loop(wild, REDUCING), factor);
    }
    const char *name = new_name(wild, "partial");
    int position = below(wild, wild->stage->rank + 1);
    step(wild, "rfactor %s %s %d -> %s", wild->stage->name, draw_loop(wild, REDUCING | OR_MARKED),
         position, name);
    if (one_in(wild, 2))
        attach(wild, name, wild->stage);
}

static void layout(Wild *wild)
{
    step(wild, "layout %s%s", wild->stage->name,
         joined(wild, shuffled(wild, loop_names(wild, wild->stage, SPATIAL | OR_MARKED))));
}

static void storage_align(Wild *wild)
{
    const Stage *stage = wild->stage;
    Strings dimensions = {0};
    for (int i = 0; i < (stage->layout.count ? stage->layout.count : stage->rank); i++)
        PUSH(arena_of(wild), dimensions,
             stage->layout.count ? stage->layout.items[i]->name : stage->axes[i].loop->name);
    int factor = draw_factor(wild);
    int offset = below(wild, factor + 1);
    step(wild, "storage_align %s %s %d %d", stage->name, draw_name(wild, dimensions), factor,
         offset);
}

/* The shape of real schedules: unrolled rows by vectors, inside all the other loops. */
static void register_tile(Wild *wild)
{
    const char *name = wild->stage->name;
    Strings spatial = loop_names(wild, wild->stage, SPATIAL);
    if (spatial.count == 0)
        return;
    spatial = one_in(wild, 3) ? shuffled(wild, spatial) : spatial;
    int lanes = stage_lanes(wild->schedule, wild->stage);
    int width = one_in(wild, 4) ? draw_factor(wild) : lanes * (1 + below(wild, 2));
    const char *columns = split_off(wild, spatial.items[--spatial.count], "", width);
    const char *mode = one_in(wild, 3) ? " even" : "";
    const char *rows = NULL;
    if (spatial.count > 0) {
        const char *loop = draw_name(wild, spatial);
        rows = split_off(wild, loop, mode, 2 + below(wild, 4));
    }
    step(wild, "vectorize %s %s", name, columns);
    if (rows)
        step(wild, "unroll %s %s", name, rows);
    Strings order = loop_names(wild, wild->stage, SPATIAL);
    Strings reducing = loop_names(wild, wild->stage, REDUCING);
    if (reducing.count > 0 && one_in(wild, 3)) {
        const char *block = reducing.items[0];
        reducing.items[0] = split_off(wild, block, "", draw_factor(wild));
        PUSH(arena_of(wild), order, block);
    }
    order = one_in(wild, 2) ? shuffled(wild, order) : order;
    step(wild, "reorder %s%s%s %s", name, joined(wild, order), joined(wild, reducing),
         rows ? rows : columns);
    for (int packs = below(wild, 3); packs > 0 && !wild->refused; packs--) {
        wild->refused = infer_bounds(wild->schedule).failed;
        pack(wild);
    }
}

/* Vectors across pixels, with the last axis unrolled as their channels. */
static void across_pixels(Wild *wild)
{
    const char *name = wild->stage->name;
    Strings spatial = loop_names(wild, wild->stage, SPATIAL);
    const Loop *last = NULL;
    for (int i = 0; i < wild->stage->loops.count; i++) {
        const Loop *loop = wild->stage->loops.items[i];
        last = loop->reduces || loop->mark ? last : loop;
    }
    if (!last || spatial.count < 2 || last->extent > MOST_CHANNELS)
        return;
    const char *channels = last->name;
    int width = stage_lanes(wild->schedule, wild->stage) * (1 + below(wild, 2));
    const char *pixels = split_off(wild, spatial.items[spatial.count - 2], "", width);
    step(wild, "reorder %s %s %s", name, channels, pixels);
    step(wild, "unroll %s %s", name, channels);
    step(wild, "vectorize %s %s", name, pixels);
}

/* Needs a product whose loads can be packed so that a group lies together. */
static void tensorize(Wild *wild)
{
    const Stage *stage = wild->stage;
    const Values loads = stage->nest->loads;
    const Value *product = term_addends(wild->schedule->ir, stage->nest->body).items[0].product;
    const Intrinsic *intrinsic = NULL;
    for (int i = 0, found = 0; i < DOT_COUNT; i++) {
        Dot dot = {0};
        if (intrinsic_available(&intrinsics[i], &wild->schedule->task->target) &&
            !match_dot(wild->schedule->ir, &intrinsics[i], product, &dot).failed &&
            one_in(wild, ++found))
            intrinsic = &intrinsics[i];
    }
    Strings reducing = loop_names(wild, stage, REDUCING);
    if (!intrinsic || reducing.count == 0)
        return;
    bool widens = intrinsic->group == 4 && one_in(wild, 4);
    const char *group =
        split_off(wild, reducing.items[reducing.count - 1], "", widens ? 2 : intrinsic->group);
    step(wild, "tensorize %s %s %s", stage->name, group,
         widens || one_in(wild, 3) ? "" : intrinsic->name);
    if (!stage_has_mark(stage, MARK_VECTORIZE))
        vectorize(wild);
    for (int i = 0; i < loads.count; i++) {
        if (widens || !one_in(wild, 3))
            copy_source(wild, "pack", loads.items[i]->buffer->stage, widens ? " as i16" : "");
    }
}

/* Those that are often refused weigh more than their share of the steps that are kept. */
static const Move moves[] = {
    {split, 14},
    {follow_split, 2},
    {follow_fused_split, 2},
    {fuse, 6},
    {reorder, 8},
    {parallel, 6},
    {vectorize, 10},
    {unroll, 6},
    {bind, 1},
    {pragma, 3},
    {place, 8},
    {decompose_reduction, 2},
    {compute_at, 12},
    {cache_read, 3},
    {compute_all_at, 4},
    {cache_write, 3},
    {rfactor, 4},
    {layout, 4},
    {storage_align, 3},
    {pack, 4},
    {rewrite_layout, 4},
    {register_tile, 8},
    {tensorize, 12},
    {prefetch, 3},
    {slide, 3},
    {slide_all, 10},
    {compute_with, 8},
    {share_outer_loop, 6},
    {unroll_reduction, 4},
    {narrow, 12},
    {stream, 3},
    {across_pixels, 10},
};

void wild_recur(Wild *wild)
{
    const Workload *workload = wild->schedule->task->workload;
    const Stage *stage = wild->stage;
    int tensor = workload_tensor(workload, stage->name);
    const Recurrence *recurrence = tensor < 0 ? NULL : recurrence_of(workload, tensor);
    Text clauses = {.arena = arena_of(wild)};
    for (int i = recurrence ? recurrence->members : 0;
         recurrence && i < recurrence->stages.count && !one_in(wild, 5); i++)
        text_add(&clauses, " with %s", workload->tensors.items[recurrence->stages.items[i]].name);
    if (one_in(wild, 3)) {
        text_add(&clauses, " across %s",
                 stage->axes[stage->rank - 1 - below(wild, stage->rank)].var->name);
        text_add(&clauses, " %d", draw_factor(wild));
    }
    if (one_in(wild, 3))
        text_add(&clauses, " unroll %d", 1 + below(wild, 4));
    else if (one_in(wild, 3))
        text_add(&clauses, " blocks %d", draw_factor(wild));
    step(wild, "recur %s%s", stage->name, text_string(&clauses));
}

static void reshape_recurrence(Wild *wild)
{
    const Stage *stage = wild->stage;
    if (stage->order.count && !stage->in_steps && !one_in(wild, 3))
        wild_recur(wild);
    else if (stage->order.count > 1)
        step(wild, "skew %s", stage->name);
    else if (one_in(wild, 2))
        step(wild, "scan %s %d", stage->name, draw_factor(wild));
    else
        step(wild, "scan %s", stage->name);
}

/* These suit few stages, so they are not left to the table's odds. Returns whether it made one. */
static bool rewrite_formula(Wild *wild)
{
    const Schedule *schedule = wild->schedule;
    const Stage *stage = wild->stage;
    Strings bins = {0};
    for (int i = 0; i < stage->rank && stage->reducer; i++) {
        if (!find_scatter(schedule, stage, 1U << i, &(Scatter){0}).failed &&
            stage->axes[i].var->extent > 1)
            PUSH(arena_of(wild), bins, stage->axes[i].var->name);
    }
    if (stage->order.count || is_running_reduction(schedule->ir, stage, &(int){0}))
        reshape_recurrence(wild);
    else if (!find_windows(schedule, stage, &(Windows){0}).failed &&
             !may_read_infinity(schedule, stage))
        step(wild, "winograd %s %d", stage->name, 2 + below(wild, 3));
    else if (!find_softmax(schedule, stage, &(Softmax){0}).failed)
        step(wild, "online_softmax %s %d", stage->name, draw_factor(wild));
    else if (bins.count > 0)
        step(wild, "scatter %s%s -> %s", stage->name, joined(wild, bins), new_name(wild, "bins"));
    else if (stage->reducer && stage->body->kind != VALUE_SELECT && find_trimming(schedule, stage))
        step(wild, "trim %s", stage->name);
    else
        return false;
    return true;
}

void wild_move(Wild *wild)
{
    if (one_in(wild, 3) && rewrite_formula(wild))
        return;
    if (schedule_is_for_gpu(wild->schedule) && one_in(wild, 2))
        wild_gpu_move(wild);
    else
        make_move(wild, moves, COUNT(moves));
}
