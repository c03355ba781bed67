#include "sketch/groups.h"

#include "base/integer.h"

#include <math.h>

/* A further axis may cost a group this share of what it saves. */
static const double NEGLIGIBLE = 0.1;
/* Steps of an axis over which an index's slope is read. */
enum { PROBE_STEPS = 8 };
/* Where work is uneven, threads take this many chunks each, in turn. */
enum { UNEVEN_CHUNKS = 8 };

static const Member *find_member(const Group *group, const Stage *stage)
{
    for (int i = 0; i < group->members.count; i++) {
        if (group->members.items[i].stage == stage)
            return &group->members.items[i];
    }
    return NULL;
}

int follower(const Member *member, int axis)
{
    for (int i = 0; i < member->stage->axis_count; i++) {
        if (member->dimensions[i].axis == axis)
            return i;
    }
    return -1;
}

bool has_halo(const Group *group, int axis)
{
    for (int i = 0; i < group->members.count; i++) {
        const Member *member = &group->members.items[i];
        if (member->dimensions[follower(member, axis)].halo)
            return true;
    }
    return false;
}

/* No block of `var` confines such an index. */
static bool jumps_about(const Index *index, const Var *var)
{
    for (const Part *part = index->parts; part < index->parts + index->count; part++) {
        const Term *term = part->term;
        bool wraps = term->kind == TERM_MOD && index_uses(term->left, var);
        if (wraps || term->value || (term->left && jumps_about(term->left, var)) ||
            (term->right && jumps_about(term->right, var)))
            return true;
    }
    return false;
}

/* How an index of a member's load follows the host, and in `reach` what it spans mid-way. */
static Following follow_index(const Schedule *schedule, const Member *reader, const Index *index,
                              Range *reach)
{
    Ir *ir = schedule->ir;
    const Following none = {-1, 0, false};
    Following found = none;
    const Var *var = NULL;
    for (int i = 0; i < reader->stage->axis_count; i++) {
        if (reader->dimensions[i].axis < 0 || !index_uses(index, reader->stage->axes[i].var))
            continue;
        if (var)
            return none;
        found = reader->dimensions[i];
        var = reader->stage->axes[i].var;
    }
    if (!var || jumps_about(index, var))
        return none;
    for (int i = 0; i < schedule->task->workload->sizes.count; i++)
        index = index_substitute(ir, index, schedule->sizes[i], schedule->sizes[i]->extent - 1);
    int64_t steps = smaller(PROBE_STEPS, var->extent / 2);
    int64_t middle = (var->extent - steps) / 2;
    *reach = index_substitute(ir, index, var, middle)->range;
    Range further = index_substitute(ir, index, var, middle + steps)->range;
    found.scale *= fabs((double)further.low - (double)reach->low) / (double)steps;
    return found;
}

static Following follow_dimension(const Sketcher *sketcher, const Group *group, const Stage *stage,
                                  int dimension)
{
    Stages readers = stage_readers(sketcher->schedule, stage);
    Following all = {-1, 0, false};
    for (int i = 0; i < readers.count; i++) {
        const Stage *reader = readers.items[i];
        Values loads = stage_loads(sketcher->arena, reader, reader->expanded);
        Range span = {INT64_MAX, INT64_MIN};
        for (int j = 0; j < loads.count; j++) {
            if (loads.items[j]->buffer != stage->buffer)
                continue;
            Range reach = {0, 0};
            Following own = follow_index(sketcher->schedule, find_member(group, reader),
                                         loads.items[j]->indices[dimension], &reach);
            span = (Range){smaller(span.low, reach.low), larger(span.high, reach.high)};
            double width = (double)span.high - (double)span.low;
            if (own.axis < 0 || (all.axis >= 0 && own.axis != all.axis) ||
                2 * width >= (double)stage->axes[dimension].var->extent)
                return (Following){-1, 0, false};
            all = (Following){own.axis, fmax(all.scale, own.scale),
                              all.halo || own.halo || width >= fmax(own.scale, 1)};
        }
    }
    return all;
}

/* A stage that an extent is read from cannot be attached. */
static bool only_group_reads(const Sketcher *sketcher, const Group *group, const Stage *stage)
{
    Stages readers = stage_readers(sketcher->schedule, stage);
    for (int i = 0; i < readers.count; i++) {
        if (!find_member(group, readers.items[i]) || decides_extent(readers.items[i], stage))
            return false;
    }
    return readers.count > 0;
}

/* Every block of a histogram's bins would take a pass over all its terms. */
static bool cuts_bins(const Sketcher *sketcher, const Member *member)
{
    const Stage *stage = member->stage;
    uint32_t bins = find_bins(sketcher->schedule, stage);
    Values loads = expanded_loads(sketcher->arena, stage);
    for (int i = 0; i < loads.count; i++) {
        const Stage *sum = loads.items[i]->buffer->stage;
        if (sum->reducer && fusable_consumer(sketcher->schedule, sum) == stage)
            bins |= find_bins(sketcher->schedule, sum);
    }
    for (int i = 0; i < stage->rank; i++) {
        if ((bins >> i & 1) && member->dimensions[i].axis >= 0)
            return true;
    }
    return false;
}

/* What the stage's reduction reads of inputs that another reduction in the group reads too. */
static double reread_bytes(const Sketcher *sketcher, const Group *group, const Stage *stage)
{
    Values loads = stage->reducer ? expanded_loads(sketcher->arena, stage) : (Values){0};
    for (int i = 0; i < loads.count; i++) {
        const Stage *source = loads.items[i]->buffer->stage;
        for (int j = 0; j < group->members.count && source->role == ROLE_INPUT; j++) {
            const Stage *other = group->members.items[j].stage;
            if (other->reducer && !needs_tiling(sketcher->arena, other) &&
                stage_reads(sketcher->arena, other, other->expanded, source))
                return stage_bytes(source);
        }
    }
    return 0;
}

Group find_group(const Sketcher *sketcher, const Stage *host, uint32_t axes, StageTest *admits)
{
    const Schedule *schedule = sketcher->schedule;
    Group group = {host, axes, .bytes = 0};
    Member own = {.stage = host};
    for (int i = 0; i < MAX_AXES; i++)
        own.dimensions[i] = (Following){axes >> i & 1 ? i : -1, 1, false};
    PUSH(sketcher->arena, group.members, own);
    for (int position = stage_position(schedule, host) - 1; position >= 0; position--) {
        const Stage *stage = schedule->stages.items[position];
        if (!stage->nest || stage->role != ROLE_LET || stage->place != PLACE_ROOT ||
            stage->nest->recur != host->nest->recur || (admits && !admits(stage)) ||
            !only_group_reads(sketcher, &group, stage))
            continue;
        Member member = {.stage = stage};
        uint32_t followed = 0;
        uint32_t cuttable = cuttable_axes(schedule, stage);
        for (int i = 0; i < MAX_AXES; i++) {
            member.dimensions[i] = cuttable >> i & 1 ? follow_dimension(sketcher, &group, stage, i)
                                                     : (Following){-1, 0, false};
            followed |= member.dimensions[i].axis < 0 ? 0 : 1U << member.dimensions[i].axis;
        }
        bool is_inner_sum = stage->reducer && fusable_consumer(schedule, stage);
        if (!is_inner_sum && (followed != axes || cuts_bins(sketcher, &member)))
            continue;
        for (int i = 0; i < stage->rank && is_inner_sum; i++)
            member.dimensions[i] =
                find_member(&group, fusable_consumer(schedule, stage))->dimensions[i];
        group.bytes +=
            (is_inner_sum ? 0 : stage_bytes(stage)) + reread_bytes(sketcher, &group, stage);
        PUSH(sketcher->arena, group.members, member);
    }
    return group;
}

/* A register tile needs its columns whole. */
static bool cuts_columns(const Sketcher *sketcher, const Group *group, int axis)
{
    for (int i = 0; i < group->members.count; i++) {
        const Member *member = &group->members.items[i];
        const Stage *stage = member->stage;
        if (stage->reducer && stage->rank > 1 && follower(member, axis) == stage->rank - 1 &&
            needs_tiling(sketcher->arena, stage) &&
            stage->axes[stage->rank - 2].var->extent > LONGEST_SHORT_AXIS)
            return true;
    }
    return false;
}

Group best_group(const Sketcher *sketcher, const Stage *host, StageTest *admits)
{
    Group best = find_group(sketcher, host, 0, admits);
    if (best.bytes == 0)
        return best;
    best.bytes = 0;
    uint32_t usable = 0;
    for (int axis = 0; axis < host->rank; axis++) {
        if (host->axes[axis].var->extent <= 1 ||
            !(cuttable_axes(sketcher->schedule, host) >> axis & 1))
            continue;
        Group group = find_group(sketcher, host, 1U << axis, admits);
        if (cuts_columns(sketcher, &group, axis))
            continue;
        usable |= 1U << axis;
        best = group.bytes > best.bytes ? group : best;
    }
    double enough = (1 - NEGLIGIBLE) * best.bytes;
    for (int axis = 0; axis < host->rank && best.bytes > 0; axis++) {
        Group group =
            usable >> axis & 1 ? find_group(sketcher, host, best.axes | 1U << axis, admits) : best;
        best = group.bytes >= enough ? group : best;
    }
    return best;
}

Numbers chunk_counts(const Sketcher *sketcher, const Group *group, const Cut *cut)
{
    int threads = sketcher->target->threads;
    int64_t extent = group->host->axes[cut->rows].var->extent;
    int64_t steps = 1;
    for (int axis = 0; axis < group->host->rank; axis++)
        steps = steps *
                (cut->batch >> axis & 1 ? group->host->axes[axis].var->extent % threads : 1) %
                threads;
    Numbers counts = {0};
    add_number(&counts, threads / common_divisor(steps, threads), extent);
    add_number(&counts, sketcher->deal.name ? UNEVEN_CHUNKS * threads : threads, extent);
    return counts;
}

void shorten_axis(Arena *arena, Blocks *blocks, const Group *group, int axis, int64_t extent)
{
    for (int i = 0; i < group->members.count; i++) {
        const Member *member = &group->members.items[i];
        int at = 0;
        while (at < blocks->parts.count && blocks->parts.items[at].buffer != member->stage->buffer)
            at++;
        if (at == blocks->parts.count)
            PUSH(arena, blocks->parts, (BlockPart){member->stage->buffer, .rows = -1});
        int own = follower(member, axis);
        double steps = fmin(ceil((double)extent * member->dimensions[own].scale),
                            (double)member->stage->axes[own].var->extent);
        blocks->parts.items[at].extents[own] = larger((int64_t)steps, 1);
    }
}

Blocks *write_blocks(const Sketcher *sketcher, const Group *group, const Cut *cut)
{
    Builder builder = sketcher->loops;
    const Stage *host = group->host;
    Blocks *blocks = NEW(sketcher->arena, Blocks);
    LoopList shared = {0};
    for (int axis = 0; axis < host->rank; axis++) {
        if (!(cut->batch >> axis & 1))
            continue;
        add_loop(&shared, sketch_split_outer(builder, axis_loop(host, axis), fixed(1), ".batch"));
        shorten_axis(sketcher->arena, blocks, group, axis, 1);
    }
    LoopRef rows = axis_loop(host, cut->rows);
    if (cut->apart) {
        LoopList parts = sketch_split(
            builder, rows, (Split){{fixed(1), cut->height}, {"rows.chunk", "rows.block", ""}});
        add_loop(&shared, parts.items[0]);
        blocks->block = parts.items[1];
    } else {
        add_loop(&shared,
                 sketch_split_outer(builder, rows, outer_extent(cut->chunks), "rows.chunk"));
        blocks->block = sketch_split_outer(builder, rows, cut->height, "rows.block");
    }
    shorten_axis(sketcher->arena, blocks, group, cut->rows, cut->usual_height);
    for (int i = 0; i < blocks->parts.count; i++)
        blocks->parts.items[i].rows = follower(&group->members.items[i], cut->rows);
    if (cut->strip >= 0) {
        add_loop(&shared,
                 sketch_split_outer(builder, axis_loop(host, cut->strip), cut->width, ".strip"));
        shorten_axis(sketcher->arena, blocks, group, cut->strip, cut->usual_width);
    }
    sketch_reorder(builder, JOIN(shared, LOOPS(blocks->block), axis_loops(host, 0, host->rank)));
    fuse_into_task(builder, shared);
    share_task(sketcher, host);
    blocks->task = task_loop(host);
    return blocks;
}

void attach_group(const Sketcher *sketcher, const Group *group, const Blocks *blocks, Units *units,
                  Builder slides)
{
    for (Unit *unit = units->items; unit < units->items + units->count; unit++) {
        if (!find_member(group, unit->stage))
            continue;
        unit->blocks = blocks;
        if (unit->stage == group->host)
            continue;
        sketch_compute_at(sketcher->placements, unit->stage, blocks->block);
        if (slides.draft)
            sketch_slide(slides, unit->stage);
    }
}
