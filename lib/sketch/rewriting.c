/* Steps that change formulas before any loop is planned. Each only removes work, so none has a knob
 * but the length of an online softmax's blocks. Ansor's sketches do without them. */
#include "base/integer.h"
#include "schedule/narrow.h"
#include "schedule/rewrites.h"
#include "sketch/rules.h"

/* An axis that does not slide along a dimension may be this long in a window. */
enum { LONGEST_FIXED_TAPS = 4, LARGEST_WINDOW = 128 };
/* Nodes of an output that computes another again. */
enum { LARGEST_REPEATED = 960 };
/* A shorter row's scores stay in cache anyway. */
enum { SHORTEST_ONLINE_ROW = 512, SOFTMAX_BLOCK = 256 };

static bool slides(Arena *arena, const Stage *sum, const Var *tap)
{
    Values loads = loads_in(arena, sum->body);
    for (int i = 0; i < loads.count; i++) {
        for (int j = 0; j < loads.items[i]->index_count; j++) {
            const Index *index = loads.items[i]->indices[j];
            for (int axis = 0; axis < sum->rank && index_uses(index, tap); axis++) {
                if (index_uses(index, sum->axes[axis].var))
                    return true;
            }
        }
    }
    return false;
}

/* A few terms from the neighbourhood of each element, with no operand that a tile would reuse. */
static bool is_window(Arena *arena, const Stage *sum)
{
    int64_t terms = sum->reducer ? count_short_terms(sum) : -1;
    bool window = terms > 0 && terms <= LARGEST_WINDOW;
    for (int i = sum->rank; i < sum->axis_count && window; i++)
        window =
            sum->axes[i].var->extent <= LONGEST_FIXED_TAPS || slides(arena, sum, sum->axes[i].var);
    Values loads = window ? loads_in(arena, sum->body) : (Values){0};
    for (int i = 0; i < loads.count; i++) {
        bool whole = true;
        for (int axis = 0; axis < sum->rank; axis++)
            whole = whole && (sum->axes[axis].var->extent <= LONGEST_SHORT_AXIS ||
                              value_uses(loads.items[i], sum->axes[axis].var));
        if (whole)
            return true;
    }
    return false;
}

void unroll_windows(const Sketcher *sketcher)
{
    const Stages *stages = &sketcher->schedule->stages;
    for (int i = 0; i < stages->count; i++) {
        if (is_window(sketcher->arena, stages->items[i]))
            sketch_unroll_reduction(sketcher->loops, stages->items[i]);
    }
}

void trim_masked_sums(const Sketcher *sketcher)
{
    const Stages *stages = &sketcher->schedule->stages;
    for (int i = 0; i < stages->count; i++) {
        const Stage *sum = stages->items[i];
        const Value *needed =
            sum->reducer && !sum->rate ? find_trimming(sketcher->schedule, sum) : NULL;
        if (needed && cuts_a_triangle(sum, needed) && sum->body->kind != VALUE_SELECT)
            sketch_trim(sketcher->loops, sum);
    }
}

void take_softmax_online(const Sketcher *sketcher)
{
    const Stages *stages = &sketcher->schedule->stages;
    for (int i = 0; i < stages->count; i++) {
        const Stage *peak = stages->items[i];
        if (find_softmax(sketcher->schedule, peak, &(Softmax){0}).failed)
            continue;
        int64_t length = peak->axes[peak->rank].var->extent;
        if (length < SHORTEST_ONLINE_ROW ||
            length > (int64_t)MOST_SOFTMAX_BLOCKS * SOFTMAX_BLOCK / 2)
            continue;
        KnobRef block =
            sketch_number_knob(sketcher->loops, peak, "block",
                               doublings(SOFTMAX_BLOCK / 2, 2 * (int64_t)SOFTMAX_BLOCK, length));
        builder_assume(sketcher->loops, 1);
        sketch_online_softmax(sketcher->loops, peak, chosen(block));
    }
}

static bool is_or_needs(const Schedule *schedule, const Stage *stage, const Stage *source)
{
    return stage == source || depends_on(schedule, stage, source);
}

/* Whether the host's loops can store the stage, and in the order that it lies in memory. */
static bool lies_alike(const Stage *stage, const Stage *host)
{
    int dimensions[MAX_AXES] = {0};
    bool alike = !match_companion(stage, host, dimensions).failed;
    for (int i = 0, last = -1; i < stage->rank && alike; i++) {
        if (stage->axes[i].var->extent <= LONGEST_SHORT_AXIS)
            continue;
        alike = dimensions[i] > last;
        last = dimensions[i];
    }
    return alike;
}

static bool gains_by_sharing(const Schedule *schedule, const Stage *stage, const Stage *host)
{
    if (is_or_needs(schedule, stage, host) || check_joinable(schedule, stage, host).failed)
        return false;
    bool shares = false;
    for (int i = 0; i < schedule->stages.count && !shares; i++) {
        const Stage *source = schedule->stages.items[i];
        shares = is_or_needs(schedule, stage, source) && is_or_needs(schedule, host, source);
    }
    return shares && lies_alike(stage, host);
}

static bool is_only_read_in_place(const Schedule *schedule, const Stage *stage)
{
    Stages readers = stage_readers(schedule, stage);
    for (int i = 0; i < readers.count; i++) {
        const Stage *reader = readers.items[i];
        if (reader->reducer || reader->rank != stage->rank ||
            common_outer_loops(schedule->ir->arena, stage, reader) < stage->rank)
            return false;
    }
    return true;
}

/* Outputs are stored by the loops of the last one that spans them, so that they share their stages
 * and inputs. What a reduction or a neighbour reads stays a stage of its own. */
Error join_outputs(const Sketcher *sketcher, Schedule *schedule)
{
    Stages outputs = {0};
    for (int i = 0; i < schedule->stages.count; i++) {
        if (schedule->stages.items[i]->role == ROLE_OUTPUT)
            PUSH(sketcher->arena, outputs, schedule->stages.items[i]);
    }
    for (int last = outputs.count - 1; last >= 0; last--) {
        const Stage *host = outputs.items[last];
        for (int i = outputs.count - 1; i >= 0 && host->place == PLACE_ROOT; i--) {
            Stage *stage = outputs.items[i];
            TRY(expand_bodies(schedule));
            if (stage->place != PLACE_ROOT || stage->companions.count > 0 ||
                !gains_by_sharing(schedule, stage, host))
                continue;
            if (stage->reducer || !is_only_read_in_place(schedule, stage) ||
                !inlining_fits(schedule, stage, LARGEST_REPEATED))
                sketch_cache_write(sketcher->loops, stage);
            if (host->reducer)
                sketch_cache_write(sketcher->loops, host);
            sketch_compute_with(sketcher->loops, stage, host);
        }
    }
    return success();
}

void narrow_integers(const Sketcher *sketcher, Schedule *schedule)
{
    for (int i = 0; i < schedule->stages.count; i++) {
        const Stage *stage = schedule->stages.items[i];
        if (stage->body && stage->place != PLACE_INLINE && !find_bins(schedule, stage) &&
            narrowing_helps(schedule, stage))
            sketch_narrow(sketcher->loops, stage);
    }
}
