/* Which stages are computed again wherever they are read. Sizes count a body's nodes. */
#include "base/integer.h"
#include "sketch/rules.h"

#include <limits.h>
#include <math.h>

struct InlineRule {
    const char *family;
    int cheap;     /* the largest body that is cheap to repeat */
    int read_once; /* such a body costs nothing to inline, until its reader is slow to compile */
    bool repeats_functions, strict;
    bool rewrites, online;
    bool apart; /* each output keeps its loops */
    /* If not 0, windows are written out, and a stage is inlined unless that costs so many times
     * more than storing it. */
    int most_cost;
};

const InlineRule cpu_inlining = {.cheap = 48, .read_once = 960, .rewrites = true};
const InlineRule apart_inlining = {.cheap = 48, .read_once = 960, .rewrites = true, .apart = true};
const InlineRule online_inlining = {"online", .cheap = 48, .read_once = 960, .rewrites = true,
                                    .online = true};
const InlineRule stencil_inlining = {"pipeline", .rewrites = true, .most_cost = 1};
const InlineRule eager_inlining = {"inlined", .rewrites = true, .most_cost = 3};
/* On a GPU, arithmetic costs little beside a launch and a trip through memory. */
const InlineRule gpu_inlining = {.cheap = 64, .read_once = 1024, .repeats_functions = true};
const InlineRule ansor_inlining = {.cheap = 48, .strict = true};

/* In simple operations: a function such as exp, and storing an element beside loading it again. */
enum { FUNCTION_COST = 20, STORE_COST = 2 };
/* Nodes of one stage of a pipeline, and elements of a table that `create` works out. */
enum { LARGEST_INLINED = 2500, LARGEST_TABLE = 1 << 16 };

/* Stencils of stencils would multiply their loads, so one of the two must have this few. */
enum { FEW_LOADS = 2 };

/* The different loads of `stage` that its readers' own bodies have. */
static int count_reads(const Schedule *schedule, const Stage *stage)
{
    Stages readers = stage_readers(schedule, stage);
    int count = 0;
    for (int i = 0; i < readers.count; i++) {
        Values loads = stage_loads(schedule->ir->arena, readers.items[i], readers.items[i]->body);
        count += count_loads(loads, loads.count, stage->buffer);
    }
    return count;
}

/* How often each element is read, if the readers unroll their short axes and so share those reads.
 */
static double count_repeats(const Schedule *schedule, const Stage *stage)
{
    Stages readers = stage_readers(schedule, stage);
    double reads = 0;
    for (int i = 0; i < readers.count; i++) {
        const Stage *reader = readers.items[i];
        Values loads = stage_loads(schedule->ir->arena, reader, reader->expanded);
        for (int j = 0; j < loads.count; j++) {
            double steps = loads.items[j]->buffer == stage->buffer;
            for (int axis = 0; axis < reader->axis_count; axis++) {
                const Var *var = reader->axes[axis].var;
                if (var->extent > LONGEST_SHORT_AXIS || value_uses(loads.items[j], var))
                    steps *= (double)var->extent;
            }
            reads += steps;
        }
    }
    return reads / fmax((double)extent_product(stage, 0, stage->rank), 1);
}

/* A table that data picks from, again and again. */
static bool is_looked_up(const Schedule *schedule, const Stage *stage)
{
    Stages readers = stage_readers(schedule, stage);
    bool picked = false;
    for (int i = 0; i < readers.count; i++) {
        Values loads = loads_in(schedule->ir->arena, readers.items[i]->expanded);
        const Value *load = find_load(&loads, stage->buffer);
        for (int j = 0; load && j < load->index_count; j++)
            picked = picked || touches_memory(load->indices[j]->uses);
    }
    return picked && count_repeats(schedule, stage) > FEW_LOADS;
}

static bool moves_with_steps(const Schedule *schedule, const Stage *reader, const Value *load)
{
    bool moves = false;
    for (int i = 0; i < reader->order.count; i++)
        moves = moves || value_uses(load, reader->axes[reader->order.axes[i]].var);
    for (int i = 0; i < schedule->stages.count; i++) {
        const RecurLoop *steps = schedule->stages.items[i]->recur;
        moves = moves || (steps && value_uses(load, steps->var));
    }
    return moves;
}

/* Every step of a recurrence would compute the same elements again. */
static bool is_reread_by_steps(const Schedule *schedule, const Stage *stage)
{
    Stages readers = stage->in_steps ? (Stages){0} : stage_readers(schedule, stage);
    for (int i = 0; i < readers.count; i++) {
        const Stage *reader = readers.items[i];
        Values loads = loads_in(schedule->ir->arena, reader->expanded);
        const Value *load = find_load(&loads, stage->buffer);
        if (load && (reader->in_steps || reader->order.count) &&
            !moves_with_steps(schedule, reader, load))
            return true;
    }
    return false;
}

static bool inlines(const InlineRule *rule, const Schedule *schedule, const Stage *stage)
{
    Arena *arena = schedule->ir->arena;
    const Value *body = stage->expanded;
    if (body->size < rule->read_once && fusable_consumer(schedule, stage))
        return true;
    if (body->size > rule->cheap || (rule->rewrites && is_looked_up(schedule, stage)) ||
        (contents_of(arena, body).costly_function && !rule->repeats_functions))
        return false;
    return rule->strict ? is_strictly_inlinable(arena, stage)
                        : count_reads(schedule, stage) <= FEW_LOADS ||
                              loads_in(arena, body).count <= FEW_LOADS;
}

static double cost_of_body(Arena *arena, const Value *body)
{
    Values nodes = nodes_in(arena, body);
    double operations = 0;
    for (int i = 0; i < nodes.count; i++) {
        const Value *node = nodes.items[i];
        if (node->uses.variables && POSITION_IN(nodes, node) == i)
            operations += is_costly_function(node) ? FUNCTION_COST : 1;
    }
    return operations;
}

static bool inlines_by_cost(const InlineRule *rule, const Schedule *schedule, const Stage *stage)
{
    double operations = cost_of_body(schedule->ir->arena, stage->body);
    double repeats = count_repeats(schedule, stage);
    return repeats * operations <= rule->most_cost * (operations + STORE_COST + repeats);
}

/* Only trying shows it. */
bool inlining_fits(Schedule *schedule, Stage *stage, int largest)
{
    stage->place = PLACE_INLINE;
    bool fits = !expand_bodies(schedule).failed;
    for (int i = stage_position(schedule, stage) + 1; i < schedule->stages.count && fits; i++) {
        const Stage *reader = schedule->stages.items[i];
        fits = !reader->body || reader->expanded->size <= larger(largest, reader->body->size);
    }
    stage->place = PLACE_ROOT;
    return !expand_bodies(schedule).failed && fits;
}

/* By cost, readers go first, since a stage is read as often as they are computed. */
static Error inline_stages(const Sketcher *sketcher, const InlineRule *rule, Schedule *schedule)
{
    TRY(expand_bodies(schedule));
    int count = schedule->stages.count;
    for (int i = 0; i < count; i++) {
        Stage *stage = schedule->stages.items[rule->most_cost ? count - 1 - i : i];
        if (stage->role != ROLE_LET || stage->reducer || stage->order.count || stage->is_excerpt ||
            (schedule->task->workload->recurrences.count > 0 &&
             is_reread_by_steps(schedule, stage)) ||
            !(rule->most_cost ? inlines_by_cost : inlines)(rule, schedule, stage))
            continue;
        if (inlining_fits(schedule, stage, rule->most_cost ? LARGEST_INLINED : INT_MAX))
            sketch_compute_inline(sketcher->loops, stage);
        TRY(expand_bodies(schedule));
    }
    return success();
}

/* A small stage that reads nothing, such as a filter's weights, is the same on every call. */
static void make_tables(const Sketcher *sketcher, const Schedule *schedule)
{
    for (int i = 0; i < schedule->stages.count; i++) {
        const Stage *stage = schedule->stages.items[i];
        bool fixed = stage->role == ROLE_LET && stage->place == PLACE_ROOT && !stage->reducer &&
                     !stage->in_steps && !touches_memory(stage->expanded->uses) &&
                     !uses_givens(schedule, stage->expanded) &&
                     extent_product(stage, 0, stage->rank) <= LARGEST_TABLE;
        for (int j = 0; j < stage->rank && fixed; j++)
            fixed = index_is_constant(stage->axes[j].extent);
        if (fixed)
            sketch_compute_create(sketcher->loops, stage);
    }
}

Error start_sketcher(Arena *arena, const Task *task, const char *layout, const InlineRule *rule,
                     const Treatments *treatments, Sketcher *sketcher)
{
    Builder loops = builder_start(arena, task);
    SketchDraft *draft = loops.draft;
    Schedule *schedule = draft->live;
    *sketcher = (Sketcher){
        arena,
        schedule,
        &task->target,
        loops,
        {draft, .section = SECTION_PLACEMENTS},
        {draft, .section = SECTION_PACKS},
        {draft, .section = SECTION_LAYOUTS},
        .layout = layout,
        .family = rule->family,
        .prefix = arena_format(arena, "%s%s", treatments->prefix, rule->apart ? "apart-" : "")};
    treat_recurrences(sketcher, treatments);
    if (rule->rewrites)
        scan_running_reductions(sketcher);
    if (rule->online)
        take_softmax_online(sketcher);
    if (rule->most_cost)
        unroll_windows(sketcher);
    if (rule->rewrites)
        trim_masked_sums(sketcher);
    if (rule->rewrites && !rule->apart)
        TRY(join_outputs(sketcher, schedule));
    TRY(inline_stages(sketcher, rule, schedule));
    if (rule->rewrites) {
        narrow_integers(sketcher, schedule);
        TRY(expand_bodies(schedule));
        make_tables(sketcher, schedule);
    }
    return infer_bounds(schedule);
}
