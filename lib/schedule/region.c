/* The part of a stage that its readers need within one step of the loop that it is attached to. */
#include "base/integer.h"
#include "schedule/bounds.h"

enum { MOST_CASES = 64, MOST_TERMS = 40, MOST_LASTS = 6 };

static const int64_t UNBOUNDED = INT64_C(1) << SAFE_BITS;

static Hull constant_hull(Ir *ir, Range range)
{
    return (Hull){index_constant(ir, range.low), index_constant(ir, range.high),
                  range_is_overflow_safe(range) ? range.high - range.low : UNBOUNDED};
}

static Sweep nest_sweep(const Nest *nest)
{
    return (Sweep){nest->depth, nest->serves};
}

static bool is_swept(const Term *term, Sweep sweep)
{
    return term->uses.depth > sweep.depth || (term->uses.traits & sweep.threads);
}

static Hull term_hull(Ir *ir, const Term *term, Sweep sweep)
{
    /* What is read from memory may only be safe to read where it stands. */
    if (!is_swept(term, sweep) && !touches_memory(term->uses))
        return (Hull){index_term(ir, term), index_term(ir, term), 0};
    if (!term->left || !range_is_overflow_safe(term->left->range) ||
        (term->right && !range_is_overflow_safe(term->right->range)))
        return constant_hull(ir, term->range);
    Hull left = index_hull(ir, term->left, sweep);
    if (term->right) {
        Hull right = index_hull(ir, term->right, sweep);
        const Index *(*pick)(Ir *, const Index *, const Index *) =
            term->kind == TERM_MIN ? index_min : index_max;
        return (Hull){pick(ir, left.low, right.low), pick(ir, left.high, right.high),
                      larger(left.width, right.width)};
    }
    Hull quotient = {index_divide(ir, left.low, term->divisor),
                     index_divide(ir, left.high, term->divisor),
                     ceil_divide(left.width, term->divisor)};
    quotient.width =
        smaller(quotient.width, index_subtract(ir, quotient.high, quotient.low)->range.high);
    if (term->kind == TERM_DIV)
        return quotient;
    if (quotient.width > 0)
        return constant_hull(ir, term->range);
    return (Hull){index_modulo(ir, left.low, term->divisor),
                  index_modulo(ir, left.high, term->divisor), left.width};
}

Hull index_hull(Ir *ir, const Index *index, Sweep sweep)
{
    if (!range_is_overflow_safe(index->range))
        return constant_hull(ir, index->range);
    Sum low;
    Sum high;
    sum_start(&low, index->constant);
    sum_start(&high, index->constant);
    int64_t width = 0;
    for (int i = 0; i < index->count; i++) {
        int64_t coefficient = index->parts[i].coefficient;
        Hull part = term_hull(ir, index->parts[i].term, sweep);
        sum_add(ir, &low, coefficient > 0 ? part.low : part.high, coefficient);
        sum_add(ir, &high, coefficient > 0 ? part.high : part.low, coefficient);
        Range range = index->parts[i].term->range;
        width += (coefficient > 0 ? coefficient : -coefficient) *
                 larger(smaller(part.width, range.high - range.low), 0);
    }
    return (Hull){sum_finish(ir, &low), sum_finish(ir, &high), width};
}

typedef struct {
    const Nest *reader;
    const Value *load;
} Read;

typedef LIST(Read) Reads;

static bool runs_inside(const Nest *reader, const Nest *nest)
{
    for (; reader != nest->host; reader = reader->host) {
        if (!reader->host || (reader->host == nest->host && reader->host_level < nest->host_level))
            return false;
    }
    return true;
}

static Error find_reads(const Schedule *schedule, const Nest *nest, Reads *reads)
{
    const Stage *stage = nest->stage;
    for (int i = stage_position(schedule, stage) + 1; i < schedule->stages.count; i++) {
        const Nest *reader = schedule->stages.items[i]->nest;
        for (int j = 0; reader && j < reader->loads.count; j++) {
            if (reader->loads.items[j]->buffer != stage->buffer)
                continue;
            if (!runs_inside(reader, nest))
                return failure("%s: %s also reads %s, and runs outside loop %s of %s",
                               stage->placed_by, reader->stage->name, stage->name, stage->at->name,
                               stage->host->name);
            PUSH(schedule->ir->arena, *reads, (Read){reader, reader->loads.items[j]});
        }
    }
    return success();
}

static int terms_left(const Index *index, int allowed)
{
    for (int i = 0; i < index->count && allowed >= 0; i++) {
        const Term *term = index->parts[i].term;
        allowed = term->left ? terms_left(term->left, allowed - 1) : allowed - 1;
        allowed = term->right ? terms_left(term->right, allowed) : allowed;
    }
    return allowed;
}

/* Each stage's limits are made of its readers', so down a chain they could grow exponentially.
 * Doing without one only computes more than is needed. */
static bool is_unwieldy(const Index *limit)
{
    return terms_left(limit, MOST_TERMS) < 0;
}

/* Keeps `last` unless a limit already there is never above it. */
static void add_last(Ir *ir, RegionAxis *span, const Index *last)
{
    if (span->lasts.count == MOST_LASTS || (span->lasts.count > 0 && is_unwieldy(last)))
        return;
    int kept = 0;
    for (int i = 0; i < span->lasts.count; i++) {
        if (index_subtract(ir, last, span->lasts.items[i])->range.low >= 0)
            return;
    }
    for (int i = 0; i < span->lasts.count; i++) {
        if (index_subtract(ir, span->lasts.items[i], last)->range.low < 0)
            span->lasts.items[kept++] = span->lasts.items[i];
    }
    span->lasts.count = kept;
    PUSH(ir->arena, span->lasts, last);
}

/* Where a guard g >= 0 holds, index <= index + m x g. With the m that cancels an inner variable,
 * that is the limit of a tile which runs past its whole. */
static void add_guarded_lasts(Ir *ir, RegionAxis *span, const Index *index, const Nest *reader,
                              const Nest *nest)
{
    uint32_t unsure = USES_MEMORY | USES_CHECK;
    for (const Nest *guest = NULL; guest != nest->host; guest = reader, reader = reader->host) {
        if (guest && guest->together) /* it runs whether or not these hold */
            unsure |= guest->stage->double_buffered ? USES_TEST : USES_THREADS;
        for (int i = 0; i < reader->guards.count; i++) {
            const Guard *guard = &reader->guards.items[i];
            const Value *test = guard->test;
            /* A stage that is attached outside a guard runs whether or not it holds. */
            if (test->kind != VALUE_TEST || (test->uses.traits & unsure) ||
                (guest && (guard->kind == GUARD_UPDATE || guard->level > guest->host_level)))
                continue;
            for (int j = 0; j < index->count; j++) {
                Part part = index->parts[j];
                int64_t other = -index_coefficient(test->indices[0], part.term);
                if (!is_swept(part.term, nest_sweep(nest)) || part.coefficient <= 0 || other <= 0 ||
                    part.coefficient % other != 0)
                    continue;
                const Index *limit =
                    index_add_scaled(ir, index, test->indices[0], part.coefficient / other);
                if (range_is_overflow_safe(limit->range))
                    add_last(ir, span, index_hull(ir, limit, nest_sweep(nest)).high);
            }
        }
    }
}

/* What all values of `index` - `base` are multiples of, within one step of the attach loop. */
static int64_t common_step(Ir *ir, const Index *index, const Index *base, int64_t step)
{
    const Index *gap = index_subtract(ir, index, base);
    step = common_divisor(gap->constant, step);
    for (int i = 0; i < gap->count; i++)
        step = common_divisor(gap->parts[i].coefficient, step);
    return step;
}

/* An upper bound that takes each min and max case by case, so that clamped neighbours are seen to
 * stay close. A term that may add either of its sides goes first, which loses least. */
static int64_t highest_by_cases(Ir *ir, const Index *index, int *cases_left)
{
    const Part *chosen = NULL;
    bool either = false;
    for (int i = 0; i < index->count && !either; i++) {
        if (index->parts[i].term->right) {
            chosen = &index->parts[i];
            either = (chosen->term->kind == TERM_MAX) == (chosen->coefficient > 0);
        }
    }
    if (!chosen || !range_is_overflow_safe(index->range) || --*cases_left < 0)
        return index->range.high;
    const Term *term = chosen->term;
    const Index *rest = index_add_scaled(ir, index, index_term(ir, term), -chosen->coefficient);
    int64_t highest[2];
    for (int side = 0; side < 2; side++) {
        const Index *instead =
            index_add_scaled(ir, rest, side ? term->right : term->left, chosen->coefficient);
        if (!range_is_overflow_safe(instead->range))
            return index->range.high;
        highest[side] = highest_by_cases(ir, instead, cases_left);
    }
    return smaller((either ? larger : smaller)(highest[0], highest[1]), index->range.high);
}

static Range gap_between(Ir *ir, const Index *from, const Index *to)
{
    int64_t behind = highest_by_cases(ir, index_subtract(ir, from, to), &(int){MOST_CASES});
    return (Range){-behind, highest_by_cases(ir, index_subtract(ir, to, from), &(int){MOST_CASES})};
}

static Hull join_hulls(Ir *ir, Hull left, Hull right)
{
    Range apart = gap_between(ir, left.low, right.low);
    int64_t width = larger(larger(left.width, right.width),
                           larger(apart.high + right.width, left.width - apart.low));
    Hull both = {apart.low >= 0 ? left.low : right.low, NULL, width};
    if (apart.low < 0 && apart.high > 0)
        both.low = index_min(ir, left.low, right.low);
    apart = gap_between(ir, left.high, right.high);
    both.high = apart.low >= 0 ? right.high : left.high;
    if (apart.low < 0 && apart.high > 0)
        both.high = index_max(ir, left.high, right.high);
    return both;
}

/* Limits that bind every read: those of each, moved by how far its hull ends before the last. */
static void add_shared_lasts(Ir *ir, RegionAxis *span, const Reads *reads, int dimension,
                             const Nest *nest)
{
    const Index *furthest = reads->items[0].load->indices[dimension];
    for (int i = 1; i < reads->count; i++) {
        const Index *index = reads->items[i].load->indices[dimension];
        const Index *gap = index_subtract(ir, index, furthest);
        if (reads->items[i].reader != reads->items[0].reader || !index_is_constant(gap)) {
            furthest = NULL;
            break;
        }
        furthest = gap->constant > 0 ? index : furthest;
    }
    if (furthest) {
        add_guarded_lasts(ir, span, furthest, reads->items[0].reader, nest);
        return;
    }
    const Index *last = NULL;
    for (int i = 0; i < reads->count; i++) {
        const Index *index = reads->items[i].load->indices[dimension];
        RegionAxis own = {0};
        add_last(ir, &own, index_hull(ir, index, nest_sweep(nest)).high);
        add_guarded_lasts(ir, &own, index, reads->items[i].reader, nest);
        const Index *least = own.lasts.items[0];
        for (int j = 1; j < own.lasts.count; j++)
            least = index_min(ir, least, own.lasts.items[j]);
        last = last ? index_max(ir, last, least) : least;
    }
    add_last(ir, span, last);
}

static void infer_span(Ir *ir, Nest *nest, const Reads *reads, int dimension)
{
    RegionAxis *span = &nest->spans[dimension];
    Hull hull = index_hull(ir, reads->items[0].load->indices[dimension], nest_sweep(nest));
    for (int i = 1; i < reads->count && hull.width < UNBOUNDED; i++) {
        Hull next = index_hull(ir, reads->items[i].load->indices[dimension], nest_sweep(nest));
        hull = next.width < UNBOUNDED ? join_hulls(ir, hull, next) : next;
    }
    if (hull.width >= UNBOUNDED || is_unwieldy(hull.low))
        return;
    int64_t step = 0;
    for (int i = 0; i < reads->count; i++)
        step = common_step(ir, reads->items[i].load->indices[dimension], hull.low, step);
    step = larger(step, 1);
    if ((hull.width / step) + 1 < span->size) {
        span->base = hull.low;
        span->step = step;
        span->size = (hull.width / step) + 1;
    } else {
        span->first = index_max(ir, span->first, hull.low);
    }
    add_last(ir, span, hull.high);
    add_shared_lasts(ir, span, reads, dimension, nest);
}

Error infer_region(const Schedule *schedule, Nest *nest)
{
    Reads reads = {0};
    TRY(find_reads(schedule, nest, &reads));
    for (int i = 0; i < reads.count; i++) {
        for (const Nest *reader = reads.items[i].reader; reader != nest->host;
             reader = reader->host)
            nest->together |= reader->together;
    }
    for (int i = 0; i < nest->stage->rank && reads.count > 0; i++)
        infer_span(schedule->ir, nest, &reads, i);
    return success();
}
