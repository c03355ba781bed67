/* Reductions whose terms each belong to one bin. A thread scatters its share of the terms into bins
 * of its own, which are added up at the end. */
#include "base/integer.h"
#include "schedule/rewrites.h"
#include "sketch/rules.h"

/* With fewer bins, comparing every term with each may be the quicker way. */
enum { FEWEST_BINS = 3, FEWEST_SURE_BINS = 64, MOST_SEARCHED_RANK = 6 };
static const double SURE_WEIGHT = 100;
/* Equal neighbours wait for one another, unless they go to different copies of the bins. */
enum { COPIES = 4, MOST_COPIED_BINS = 4096, MOST_UNROLLED = 4 };
/* Terms for each element, below which a thread's own bins cost more than they save. */
enum { FEWEST_TERMS_A_BIN = 4 };

static int64_t product_of(const Stage *sum, uint32_t axes)
{
    int64_t product = 1;
    for (int i = 0; i < sum->rank; i++)
        product =
            smaller(product * (axes >> i & 1 ? extent_product(sum, i, i + 1) : 1), HUGE_EXTENT);
    return product;
}

uint32_t find_bins(const Schedule *schedule, const Stage *sum)
{
    uint32_t best = 0;
    bool suits = sum->reducer && !sum->rate && sum->rank <= MOST_SEARCHED_RANK;
    for (uint32_t bins = 1; suits && bins < 1U << sum->rank; bins++) {
        if (product_of(sum, bins) > larger(product_of(sum, best), FEWEST_BINS - 1) &&
            !find_scatter(schedule, sum, bins, &(Scatter){0}).failed)
            best = bins;
    }
    return best;
}

/* Whether some load has the dimension last, so that its steps lie together. */
static bool is_innermost(const Sketcher *sketcher, const Stage *sum, int axis)
{
    Values loads = expanded_loads(sketcher->arena, sum);
    for (int i = 0; i < loads.count; i++) {
        if (load_walk(loads.items[i], sum->axes[axis].var) == WALK_CONTIGUOUS)
            return true;
    }
    return false;
}

/* Gives each thread, and perhaps each of a few neighbouring terms, partial results of its own. */
static const Stage *write_copies(const Sketcher *sketcher, const Stage *sum, KnobRef *copies)
{
    Builder builder = sketcher->loops;
    bool small = extent_product(sum, 0, sum->rank) <= MOST_COPIED_BINS;
    *copies = sketch_number_knob(builder, sum, "copies", small ? NUMBERS(1, COPIES) : NUMBERS(1));
    LoopRef part = sketch_split_outer(builder, axis_loop(sum, sum->rank),
                                      outer_extent(fixed(sketcher->target->threads)), ".part");
    LoopRef copy =
        sketch_split_inner(builder, axis_loop(sum, sum->axis_count - 1), chosen(*copies), ".copy");
    sketch_reorder(builder, JOIN(LOOPS(part, copy), axis_loops(sum, sum->rank, sum->axis_count)));
    LoopRef all = sketch_fuse(builder, LOOPS(part, copy), "bins.copy");
    const Stage *partial = sketch_rfactor(builder, all, true);
    LoopRef last = axis_loop(sum, sum->rank - 1);
    int lanes = stage_lanes(sketcher->schedule, sum);
    LoopRef vector = sketch_split_inner(builder, last, fixed(lanes), ".in");
    sketch_reorder(builder, JOIN(axis_loops(sum, 0, sum->rank), LOOPS(all, vector)));
    sketch_vectorize(builder, vector);
    if (!small)
        share_loops(sketcher, axis_loops(sum, 0, sum->rank));
    return partial;
}

static void write_histogram(Sketcher *sketcher, const Stage *sum, uint32_t bins)
{
    Builder builder = sketcher->loops;
    Scatter scatter = {0};
    if (find_scatter(sketcher->schedule, sum, bins, &scatter).failed)
        return;
    uint32_t outside = 0;
    for (int i = 0; i < sum->rank; i++)
        outside |= bins >> i & 1 || is_innermost(sketcher, sum, i) ? 0 : 1U << i;
    bool copied = !sketcher->blocks && !is_data_dependent(sum, ANY_AXIS) &&
                  product_of(sum, outside) < 2 * (int64_t)sketcher->target->threads &&
                  extent_product(sum, sum->rank, sum->axis_count) >=
                      FEWEST_TERMS_A_BIN * product_of(sum, bins);
    KnobRef copies = {0};
    const Stage *stage = copied ? write_copies(sketcher, sum, &copies) : sum;
    LoopList marked = {0};
    for (int i = 0; i < sum->rank; i++)
        add_loop(&marked, axis_loop(stage, bins >> i & 1 ? i : -1));
    const Stage *own = sketch_scatter(builder, marked);
    LoopList outer = {0};
    LoopList scattered = {0};
    LoopList inner = {0};
    LoopList unrolled = {0};
    if (copied) {
        LoopRef copy = {own, "bins.copy"};
        add_loop(&unrolled, sketch_split_inner(builder, copy, chosen(copies), ".in"));
        add_loop(&outer, copy);
        sketch_compute_inline(builder, stage);
    } else if (sketcher->blocks) {
        sketch_compute_at(sketcher->placements, own, sketcher->blocks->block);
    }
    LoopRef vector = {0};
    for (int i = 0; i < sum->rank; i++) {
        bool picks_bin = false;
        for (int j = 0; j < sum->rank; j++)
            picks_bin |= j != i && index_uses(scatter.element[j], sum->axes[i].var);
        if (bins >> i & 1)
            add_loop(&scattered, axis_loop(own, i));
        else if (!(outside >> i & 1) && !picks_bin && i == sum->rank - 1)
            vector = axis_loop(own, i);
        else if (!(outside >> i & 1) && sum->axes[i].var->extent <= LONGEST_SHORT_AXIS)
            add_loop(&unrolled, axis_loop(own, i));
        else
            add_loop(outside >> i & 1 || is_data_dependent(sum, i) ? &outer : &inner,
                     axis_loop(own, i));
    }
    LoopList terms = axis_loops(own, sum->rank, sum->axis_count);
    KnobRef count = sketch_number_knob(builder, sum, "unroll", NUMBERS(1, MOST_UNROLLED));
    LoopRef steps = sketch_split_inner(builder, terms.items[terms.count - 1], chosen(count), ".in");
    sketch_reorder(builder,
                   JOIN(outer, scattered, terms, LOOPS(steps), inner, unrolled, LOOPS(vector)));
    sketch_unroll(builder, JOIN(LOOPS(inner.count > 0 ? (LoopRef){0} : steps), unrolled));
    sketch_vectorize(builder, vector);
    share_loops(sketcher, outer);
}

static void write_histograms(Sketcher *sketcher, const Unit *unit, const Plan *plan)
{
    for (int i = 0; i < unit->sums.count; i++) {
        const Stage *sum = unit->sums.items[i];
        write_histogram(sketcher, sum, find_bins(sketcher->schedule, sum));
        if (sketcher->blocks && sum != unit->stage)
            sketch_compute_at(sketcher->placements, sum, sketcher->blocks->block);
    }
    if (!unit->stage->reducer)
        write_elementwise(sketcher, unit, plan);
}

void plan_histogram(const Sketcher *sketcher, Unit *unit)
{
    int64_t fewest = unit->sums.count > 0 ? HUGE_EXTENT : 0;
    for (int i = 0; i < unit->sums.count; i++) {
        const Stage *sum = unit->sums.items[i];
        uint32_t bins = is_data_dependent(sum, ANY_AXIS) ? 0 : find_bins(sketcher->schedule, sum);
        fewest = smaller(fewest, bins ? product_of(sum, bins) : 0);
    }
    if (fewest > 0)
        add_plan(sketcher, unit,
                 (Plan){"scatter", write_histograms,
                        .weight = fewest >= FEWEST_SURE_BINS ? SURE_WEIGHT : 2});
}
