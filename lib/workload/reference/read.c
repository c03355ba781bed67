/* Reads of tensors: from the test data, from a stage computed whole, or by computing on demand. */
#include "base/integer.h"
#include "workload/reference/element.h"
#include "workload/reference/evaluator.h"

#include <inttypes.h>
#include <stdlib.h>

/* The offset of a lane that reads nothing. */
enum { NOWHERE = -1 };

/* An index in doubt may reach this many elements before its read counts as any value. */
enum { MOST_ALTERNATIVES = 64 };

bool open_memo(Evaluator *evaluator)
{
    if (!evaluator->memo)
        evaluator->memo = calloc((size_t)1 << MEMO_BITS, sizeof *evaluator->memo);
    return evaluator->memo != NULL;
}

static Memo *memo_slot(const Evaluator *evaluator, int tensor, int64_t offset)
{
    /* Neighbours stay neighbours, which spares the cache. */
    uint64_t run = (((uint64_t)offset >> 4) * MAX_TENSORS) + (uint64_t)tensor;
    uint64_t start = (run * 0x9E3779B97F4A7C15U) >> (64 - MEMO_BITS);
    return &evaluator->memo[start ^ ((uint64_t)offset & 15)];
}

/* With a `scenario`, the elements that are in doubt are computed afresh, once for that scenario. */
static void fetch_on_demand(Evaluator *evaluator, int tensor, int scenario, const int64_t *offsets,
                            int count, Interval *values)
{
    const StagePlan *stage = &evaluator->stages[tensor];
    bool remembered = stage->remembered || scenario;
    int64_t wanted[LANES];
    int source[LANES];
    int missing = 0;
    for (int lane = 0; lane < count; lane++) {
        source[lane] = NOWHERE;
        values[lane] = (Interval){0};
        if (offsets[lane] == NOWHERE)
            continue;
        const Interval *kept = stage->values ? &stage->values[offsets[lane]] : NULL;
        if (kept && kept->whole.low == kept->whole.high) { /* as bits, so for floats too */
            values[lane] = *kept;
            continue;
        }
        const Memo *memo = remembered ? memo_slot(evaluator, tensor, offsets[lane]) : NULL;
        if (memo && memo->tensor == tensor + 1 && memo->offset == offsets[lane] &&
            memo->scenario == scenario) {
            values[lane] = memo->value;
            continue;
        }
        if (missing == 0 || wanted[missing - 1] != offsets[lane])
            wanted[missing++] = offsets[lane];
        source[lane] = missing - 1;
    }
    if (missing == 0)
        return;
    Row *found = row_new(evaluator, false);
    evaluate_elements(evaluator, tensor, wanted, missing, found->lanes);
    for (int i = 0; remembered && i < missing; i++)
        *memo_slot(evaluator, tensor, wanted[i]) =
            (Memo){wanted[i], tensor + 1, scenario, found->lanes[i]};
    for (int lane = 0; lane < count; lane++) {
        if (source[lane] != NOWHERE)
            values[lane] = found->lanes[source[lane]];
    }
    row_release(evaluator, found);
}

/* The number of the scenario that a tensor's values depend on, or 0. */
static int scenario_for(Evaluator *evaluator, int tensor, int count)
{
    Scenario *scenario = evaluator->scenario;
    if (!scenario)
        return 0;
    evaluator->tie_reads += count;
    scenario->lost |= evaluator->tie_reads > MOST_TIE_READS;
    const StagePlan *stage = &evaluator->stages[tensor];
    return stage->forks && !(scenario->lost && stage->values) ? scenario->number : 0;
}

void fetch(Evaluator *evaluator, int tensor, const int64_t *offsets, int count, Interval *values)
{
    const Tensor *source = &evaluator->workload->tensors.items[tensor];
    const StagePlan *stage = &evaluator->stages[tensor];
    const Interval *kept = stage->values;
    const void *given = evaluator->given[tensor];
    Type type = source->type;
    int scenario = scenario_for(evaluator, tensor, count);
    if (!source->body) {
        for (int lane = 0; lane < count; lane++)
            values[lane] = offsets[lane] == NOWHERE ? (Interval){0}
                                                    : load_interval(type, given, offsets[lane]);
        return;
    }
    if (stage->recurs) {
        for (int lane = 0; lane < count; lane++)
            values[lane] = offsets[lane] == NOWHERE
                               ? (Interval){0}
                               : kept[folded_offset(source, stage, offsets[lane])];
    } else if (kept && !scenario) {
        for (int lane = 0; lane < count; lane++)
            values[lane] = offsets[lane] == NOWHERE ? (Interval){0} : kept[offsets[lane]];
    } else {
        fetch_on_demand(evaluator, tensor, scenario, offsets, count, values);
    }
    for (int lane = 0; type_info[type].is_float && lane < count; lane++) {
        if (!values[lane].name)
            values[lane].name = derive_name((uint64_t)offsets[lane] + 1, ~(uint64_t)tensor);
    }
}

static void report_bad_index(Evaluator *evaluator, const Points *points, const Expr *read,
                             int dimension, int64_t index)
{
    if (evaluator->fault.failed)
        return;
    evaluator->fault = failure(
        "on the test data, '%s' reads '%s' at index %" PRId64 " of dimension %d, whose extent is "
        "%" PRId64 " (line %d); give the tensors that index this read a range, as in "
        "`in [0, 9]`, or real data with `kiln task --input NAME=FILE.npy`",
        points->tensor->name, evaluator->workload->tensors.items[read->index].name, index,
        dimension + 1, evaluator->stages[read->index].extents[dimension], read->position.line);
}

/* One lane whose indices are in doubt or out of range: any of the elements that they may reach. */
static Interval read_with_care(Evaluator *evaluator, const Points *points, const Expr *read,
                               Row *const *indices, int lane, Certainty reached)
{
    int64_t offsets[MOST_ALTERNATIVES] = {0};
    int count = 1;
    for (int d = 0; d < read->count; d++) {
        int64_t extent = evaluator->stages[read->index].extents[d];
        Span index = lane_of(indices[d], lane)->whole;
        if (reached == SURELY && (index.high < 0 || index.low >= extent))
            report_bad_index(evaluator, points, read, d, index.low);
        int64_t first = larger(index.low, 0);
        int64_t last = smaller(index.high, extent - 1);
        if (last < first || last - first >= MOST_ALTERNATIVES / count)
            return interval_any(read->type);
        int choices = (int)(last - first) + 1;
        for (int i = (count * choices) - 1; i >= 0; i--)
            offsets[i] = (offsets[i / choices] * extent) + first + (i % choices);
        count *= choices;
    }
    Interval values[MOST_ALTERNATIVES] = {0};
    fetch(evaluator, read->index, offsets, count, values);
    for (int i = 1; i < count; i++)
        values[0] = interval_either(read->type, values[0], values[i]);
    return values[0];
}

/* Sets the offset of each lane whose indices are certain and in range, and NOWHERE for the rest. */
static void locate(const StagePlan *stage, Row *const *indices, int rank, int count,
                   int64_t *offsets)
{
    uint64_t base = 0;
    uint64_t stride = 1;
    bool all_lost = false;
    bool lost[LANES] = {0};
    memset(offsets, 0, sizeof *offsets * (size_t)count);
    for (int done = 0; done < rank; done++) {
        int d = rank - 1 - done;
        uint64_t extent = (uint64_t)stage->extents[d];
        const Interval *index = indices[d]->lanes;
        if (indices[d]->uniform) {
            all_lost |= (uint64_t)index->whole.low >= extent || !indices[d]->exact;
            base += (uint64_t)index->whole.low * stride;
        }
        for (int lane = 0; !indices[d]->uniform && lane < count; lane++) {
            Span at = index[lane].whole;
            lost[lane] |= ((uint64_t)at.low >= extent) | (at.low != at.high);
            offsets[lane] = (int64_t)((uint64_t)offsets[lane] + ((uint64_t)at.low * stride));
        }
        stride *= extent;
    }
    for (int lane = 0; lane < count; lane++)
        offsets[lane] = all_lost || lost[lane] ? NOWHERE : offsets[lane] + (int64_t)base;
}

Row *evaluate_read(Evaluator *evaluator, const Points *points, const Expr *read, const Mask *mask)
{
    Row *indices[MAX_RANK];
    int rank = read->count;
    bool uniform = true;
    for (int d = 0; d < rank; d++) {
        indices[d] = evaluate_row(evaluator, points, read->operands[d], mask);
        uniform &= indices[d]->uniform;
    }
    int count = uniform ? 1 : points->count;
    int64_t offsets[LANES];
    locate(&evaluator->stages[read->index], indices, rank, count, offsets);
    for (int lane = 0; mask && !uniform && lane < count; lane++)
        offsets[lane] = mask->lanes[lane] == NEVER ? NOWHERE : offsets[lane];
    Row *result = row_new(evaluator, uniform);
    fetch(evaluator, read->index, offsets, count, result->lanes);
    allow_for_tiles(evaluator, read, offsets, count, result->lanes);
    for (int lane = 0; lane < count; lane++) {
        if (offsets[lane] != NOWHERE)
            continue;
        Certainty reached = reached_at(mask, result, lane);
        if (reached != NEVER)
            result->lanes[lane] = read_with_care(evaluator, points, read, indices, lane, reached);
    }
    for (int d = 0; d < rank; d++)
        row_release(evaluator, indices[d]);
    return row_finish(result, read->type, count);
}
