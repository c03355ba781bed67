/* A stage's loops as they will run: vectorised ones sunk to the inside, inner ones unrolled as a
 * pragma allows, and long sums cut into blocks. */
#include "base/integer.h"
#include "base/text.h"
#include "schedule/bounds.h"

/* A vectorised loop longer than this many vectors stays a loop over them. */
enum { MOST_UNROLLED_VECTORS = 16 };

/* A sum longer than LONGEST_RUN is cut into shorter blocks, which leaves room for the error of
 * adding those up. */
enum { BLOCK_STEPS = 1024 };

/* So many steps of a reduction in registers make one test and one store negligible. */
enum { STEPS_THAT_HIDE_A_TEST = 16 };

/* A level before it has a variable. */
typedef struct {
    Loop *loop;
    const char *name;
    int64_t extent;
    LoopKind kind;
    bool starts_sum;
    int64_t steps;    /* of a sum: the additions in a row that it makes */
    int64_t cut_from; /* of a block's steps: the extent of the level that was cut; else 0 */
} Draft;

typedef LIST(Draft) Drafts;

static int widest_bytes(const Value *value)
{
    int bytes =
        value->type == TYPE_BOOL || value->kind == VALUE_INDEX ? 1 : type_info[value->type].bytes;
    for (int i = 0; i < value->operand_count; i++)
        bytes = (int)larger(bytes, widest_bytes(value->operands[i]));
    return bytes;
}

int stage_lanes(const Schedule *schedule, const Stage *stage)
{
    int64_t bytes = larger(widest_bytes(stage->expanded), type_info[stage->buffer->type].bytes);
    for (int i = 0; i < stage->companions.count; i++)
        bytes = larger(bytes, widest_bytes(stage->companions.items[i]->expanded));
    return (int)larger(schedule->task->target.vector_bytes / bytes, 1);
}

static LoopKind level_kind(const Schedule *schedule, const Loop *loop)
{
    static const LoopKind kinds[] = {[MARK_PARALLEL] = LOOP_PARALLEL,
                                     [MARK_UNROLL] = LOOP_UNROLLED,
                                     [MARK_SCATTER] = LOOP_SERIAL};
    if (loop->mark != MARK_BIND || !schedule_is_for_gpu(schedule))
        return kinds[loop->mark];
    if (loop->thread == THREAD_VIRTUAL)
        return LOOP_VIRTUAL;
    return loop_is_threaded(loop) ? LOOP_THREAD : LOOP_BLOCK;
}

static Drafts draft_levels(const Schedule *schedule, const Nest *nest)
{
    const Stage *stage = nest->stage;
    Arena *arena = schedule->ir->arena;
    Drafts drafts = {0};
    Loops bins = {0};
    Loop *vector = NULL;
    Loop *group = NULL;
    for (int i = nest->borrowed; i < stage->loops.count; i++) {
        Loop *loop = stage->loops.items[i];
        if (loop->mark == MARK_VECTORIZE)
            vector = loop;
        else if (loop->mark == MARK_TENSORIZE && loop->extent > 1) /* one step is no dot product */
            group = loop;
        else if (loop->mark == MARK_SCATTER)
            PUSH(arena, bins, loop);
        else
            PUSH(arena, drafts,
                 (Draft){loop, loop->name, loop->extent + loop->lead,
                         .kind = level_kind(schedule, loop)});
        if (loop->lead > 0)
            PUSH(arena, drafts, (Draft){loop, loop->name, 1, .kind = LOOP_SERIAL});
    }
    for (int i = 0; i < bins.count; i++) /* they only clear the bins, so they lie inside the rest */
        PUSH(arena, drafts,
             (Draft){bins.items[i], bins.items[i]->name, bins.items[i]->extent,
                     .kind = LOOP_SERIAL});
    if (vector) {
        int64_t lanes = larger(smaller(stage_lanes(schedule, stage), vector->extent), 1);
        /* Even an empty reduction has one, which holds the identity. */
        int64_t vectors = larger(ceil_divide(vector->extent, lanes), 1);
        PUSH(arena, drafts,
             (Draft){vector, arena_format(arena, "%s.vector", vector->name), vectors,
                     .kind = vectors <= MOST_UNROLLED_VECTORS ? LOOP_UNROLLED : LOOP_SERIAL});
        PUSH(arena, drafts, (Draft){vector, vector->name, lanes, .kind = LOOP_VECTOR});
    }
    if (group)
        PUSH(arena, drafts, (Draft){group, group->name, group->extent, .kind = LOOP_DOT});
    return drafts;
}

/* On a GPU, a thread's own stages reach registers only if the loops that read them unroll. */
static bool stops_unrolling(const Schedule *schedule, const Loop *loop)
{
    for (int i = 0; i < schedule->stages.count; i++) {
        const Stage *guest = schedule->stages.items[i];
        if (guest->at == loop &&
            (!schedule_is_for_gpu(schedule) || stage_is_shared(guest) || guest->reducer))
            return true;
    }
    return false;
}

static int64_t hosts_unroll_limit(const Nest *nest)
{
    int64_t limit = 0;
    for (; nest->host; nest = nest->host) {
        limit = larger(limit, nest->host->stage->unroll_limit);
        for (int i = 0; i <= nest->host_level; i++)
            limit = larger(limit, nest->host->levels.items[i].loop->unroll_limit);
    }
    return limit;
}

/* Unrolls from the inside out, while the steps within stay under the limit that a pragma set. */
static void unroll_by_pragma(const Schedule *schedule, const Nest *nest, Drafts *drafts)
{
    int64_t steps = 1;
    int64_t inherited = schedule_is_for_gpu(schedule) ? hosts_unroll_limit(nest) : 0;
    for (int i = drafts->count - 1; i >= 0; i--) {
        Draft *level = &drafts->items[i];
        int64_t limit = larger(nest->stage->unroll_limit, inherited);
        for (int j = 0; j <= i; j++)
            limit = larger(limit, drafts->items[j].loop->unroll_limit);
        if (level->kind >= LOOP_VECTOR)
            continue;
        if (stops_unrolling(schedule, level->loop))
            return;
        if (level->kind == LOOP_PARALLEL || level->extent > limit / steps)
            return;
        steps *= larger(level->extent, 1);
        level->kind = LOOP_UNROLLED;
    }
}

/* A CPU's tile of accumulators starts at the innermost run of reduction loops that has no rolled
 * spatial loop inside it. Partial sums may not be rounded to a type that only stores, nor to an
 * index, so there it starts at the first. */
static void mark_tile(const Stage *stage, Drafts *drafts)
{
    bool narrows = stage->expanded->type != stage->buffer->type || finds_index(stage->reducer);
    Draft *tile = NULL;
    for (int i = drafts->count - 1; i >= 0; i--) {
        Draft *level = &drafts->items[i];
        bool rolled = level->kind == LOOP_SERIAL || level->kind == LOOP_PARALLEL;
        if (level->loop->reduces)
            tile = level;
        else if (rolled && level->extent != 1 && !narrows)
            break;
    }
    if (tile)
        tile->starts_sum = true;
}

/* Where data decides an extent, its bound is that of the data's type. Blocks for that many terms
 * would slow every short row of a sparse matrix, so the largest tensor stands in for it. */
static int64_t most_data_dependent_steps(const Workload *workload)
{
    int64_t most = (int64_t)BLOCK_STEPS * BLOCK_STEPS;
    for (int i = 0; i < workload->tensors.count; i++)
        most = larger(most, tensor_elements(workload, &workload->tensors.items[i], NULL));
    return most;
}

/* Threads, and a CPU's lanes, each have a sum of their own, and a dot product is one step. */
static int64_t serial_steps(const Schedule *schedule, const Stage *stage, const Draft *level)
{
    bool across_lanes = level->loop->mark == MARK_VECTORIZE && level->kind != LOOP_SERIAL &&
                        !schedule_is_for_gpu(schedule);
    if (!level->loop->reduces || level->kind == LOOP_THREAD || level->kind == LOOP_DOT ||
        across_lanes)
        return 1;
    return loop_is_data_dependent(stage, level->loop)
               ? smaller(level->extent, most_data_dependent_steps(schedule->task->workload))
               : level->extent;
}

/* Makes level `at` count blocks, of a new level of up to `most` steps that starts a sum. */
static void cut_level(Arena *arena, Drafts *drafts, int at, int64_t most)
{
    Draft whole = drafts->items[at];
    int64_t steps = most;
    while (whole.extent % steps != 0 && 2 * steps > most)
        steps--;
    steps = whole.extent % steps == 0 ? steps : most;
    PUSH(arena, *drafts, whole);
    Draft *blocks = &drafts->items[at];
    memmove(blocks + 1, blocks, sizeof whole * (size_t)(drafts->count - 1 - at));
    blocks->name = arena_format(arena, "%s.block", whole.name);
    blocks->extent = ceil_divide(whole.extent, steps);
    blocks->steps = ceil_divide(whole.steps, steps);
    blocks[1] = (Draft){whole.loop, whole.name, steps, whole.kind, true, steps, whole.extent};
}

/* Takes each run of additions into one accumulator, from the inside out. */
static void cut_long_sum(const Schedule *schedule, const Stage *stage, Drafts *drafts)
{
    for (int i = 0; i < drafts->count; i++)
        drafts->items[i].steps = serial_steps(schedule, stage, &drafts->items[i]);
    for (int end = drafts->count; end > 0;) {
        int first = end;
        double steps = 1;
        do
            steps *= (double)drafts->items[--first].steps;
        while (first > 0 && !drafts->items[first].starts_sum);
        if (steps <= LONGEST_RUN) {
            end = first;
            continue;
        }
        int64_t room = BLOCK_STEPS;
        for (; drafts->items[end - 1].steps <= room; end--)
            room /= drafts->items[end - 1].steps;
        cut_level(schedule->ir->arena, drafts, end - 1, room);
    }
}

/* A counter that would hide one of its hosts' is named after its stage too. */
static const char *counter_name(Ir *ir, const Nest *nest, const char *name)
{
    for (const Nest *guest = nest; guest->host; guest = guest->host) {
        for (int i = 0; i <= guest->host_level; i++) {
            if (same_text(guest->host->levels.items[i].var->name, name))
                return arena_format(ir->arena, "%s.%s", nest->stage->name, name);
        }
    }
    return name;
}

static void add_level(Ir *ir, Nest *nest, const Draft *draft)
{
    Loop *loop = draft->loop;
    int count = nest->levels.count;
    Var *var = ir_variable(ir, counter_name(ir, nest, draft->name), draft->extent,
                           nest->depth + 1 + count);
    var->is_lane = draft->kind == LOOP_VECTOR;
    if (draft->kind == LOOP_THREAD || draft->kind == LOOP_VIRTUAL)
        var->threads = (uint32_t)USES_THREAD_X << (loop->thread - THREAD_X);
    PUSH(ir->arena, nest->levels, (Level){loop, var, draft->kind, draft->starts_sum});
    if (count == 0 || nest->levels.items[count - 1].loop != loop) {
        loop->value = index_affine(ir, index_var(ir, var), 1, -loop->lead);
        return;
    }
    if (loop->lead > 0) {
        nest_add_guard(ir, nest, value_test(ir, loop->value), GUARD_SPLIT, -1);
        return;
    }
    loop->value = index_add_scaled(ir, index_var(ir, var), loop->value, draft->extent);
    int64_t end = var->is_lane ? loop->extent : draft->cut_from;
    nest_add_guard(ir, nest, value_at_most(ir, loop->value, end - 1),
                   loop->reduces ? GUARD_UPDATE : GUARD_SPLIT, -1);
}

void add_levels(const Schedule *schedule, Nest *nest, bool in_blocks)
{
    const Stage *stage = nest->stage;
    Drafts drafts = draft_levels(schedule, nest);
    unroll_by_pragma(schedule, nest, &drafts);
    bool accumulates = !stage_reduces_in_place(stage);
    if (accumulates && !schedule_is_for_gpu(schedule))
        mark_tile(stage, &drafts);
    if (accumulates && in_blocks && stage->reducer == REDUCE_SUM &&
        type_is_float(stage->expanded->type))
        cut_long_sum(schedule, stage, &drafts);
    for (int i = 0; i < drafts.count; i++)
        add_level(schedule->ir, nest, &drafts.items[i]);
}

int next_sum(const Nest *nest, int level)
{
    while (level < nest->levels.count && !nest->levels.items[level].starts_sum)
        level++;
    return level;
}

bool tests_first_step_often(const Nest *nest)
{
    int64_t steps = 1;
    int level = nest->levels.count - 1;
    for (; level >= 0; level--) {
        const Level *own = &nest->levels.items[level];
        if (own->loop->reduces && steps < STEPS_THAT_HIDE_A_TEST)
            steps *= own->var->extent;
        else if (!own->loop->reduces && own->var->extent > 1 && own->kind <= LOOP_PARALLEL)
            break;
    }
    while (level >= 0 &&
           !(nest->levels.items[level].loop->reduces && nest->levels.items[level].var->extent > 1))
        level--;
    return level >= 0 && steps < STEPS_THAT_HIDE_A_TEST;
}
