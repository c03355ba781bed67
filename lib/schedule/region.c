/* The part of a stage that its readers need within one step of the loop that it is attached to. */
#include "base/integer.h"
#include "schedule/bounds.h"

enum { MOST_TERMS = 40, MOST_LASTS = 6 };
/* A border's reach is at most this part of its dimension, or it is no mere border. */
enum { MOST_BORDER_PART = 3 };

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
    const Facts *chosen; /* what the selects round every copy of the load imply */
    /* In the dimension at hand, its index lies from `lowest` to `highest`: both the index itself,
     * unless that has a border. */
    const Index *lowest, *highest;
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

/* The facts that two lists both end with. */
static const Facts *common_facts(const Facts *left, const Facts *right)
{
    for (; left; left = left->rest) {
        for (const Facts *other = right; other; other = other->rest) {
            if (other == left)
                return left;
        }
    }
    return NULL;
}

typedef struct {
    Read *read;
    bool met;
    const Facts *facts;
} Choosing;

static void meet_load(const Value *value, void *context)
{
    Choosing *choosing = context;
    if (value != choosing->read->load)
        return;
    const Facts **chosen = &choosing->read->chosen;
    *chosen = choosing->met ? common_facts(*chosen, choosing->facts) : choosing->facts;
    choosing->met = true;
}

static void find_choices(Ir *ir, const Value *value, const Facts *facts, Choosing *choosing)
{
    if (!(value->uses.traits & USES_MEMORY))
        return;
    const Value *condition = value->operands[0];
    if (value->kind == VALUE_SELECT && !touches_memory(condition->uses)) {
        find_choices(ir, value->operands[1], facts_assume(ir, facts, condition), choosing);
        find_choices(ir, value->operands[2], facts_deny(ir, facts, condition), choosing);
        return;
    }
    for (int i = 0; i < value->operand_count; i++)
        find_choices(ir, value->operands[i], facts, choosing);
    choosing->facts = facts;
    meet_load(value, choosing);
    for (int i = 0; i < value->index_count; i++)
        visit_index(value->indices[i], meet_load, choosing);
}

static Read describe_read(const Schedule *schedule, const Nest *reader, const Value *load)
{
    Read read = {reader, load, .chosen = NULL};
    if ((reader->body->uses.traits & USES_TEST) && !schedule_is_for_gpu(schedule) &&
        reader->companions.count == 0 && !reader->scatter.target)
        find_choices(schedule->ir, reader->body, NULL, &(Choosing){.read = &read});
    return read;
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
            PUSH(schedule->ir->arena, *reads,
                 describe_read(schedule, reader, reader->loads.items[j]));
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

typedef LIST(const Index *) Limits;

/* Where g >= 0 holds, index <= index + m x g. With the m that cancels an inner variable, that is
 * the limit of a tile which runs past its whole, or of a triangle. */
static void add_limits(Ir *ir, const Index *index, const Index *known, const Nest *nest,
                       Limits *limits)
{
    for (int j = 0; j < index->count; j++) {
        Part part = index->parts[j];
        int64_t other = -index_coefficient(known, part.term);
        if (!is_swept(part.term, nest_sweep(nest)) || other == 0 || part.coefficient % other != 0 ||
            part.coefficient / other <= 0)
            continue;
        const Index *limit = index_add_scaled(ir, index, known, part.coefficient / other);
        if (range_is_overflow_safe(limit->range))
            PUSH(ir->arena, *limits, index_hull(ir, limit, nest_sweep(nest)).high);
    }
}

/* Upper limits of `index` wherever the read is made. */
static Limits find_limits(Ir *ir, const Index *index, const Read *read, const Nest *nest)
{
    Limits limits = {0};
    for (const Facts *facts = read->chosen; facts; facts = facts->rest) {
        int before = limits.count;
        add_limits(ir, index, facts->index, nest, &limits);
        /* A constant would only trim a border, at the price of more guards. */
        if (limits.count > before && limits.items[before]->uses.depth == 0)
            limits.count = before;
    }
    uint32_t unsure = USES_MEMORY | USES_CHECK;
    const Nest *reader = read->reader;
    for (const Nest *guest = NULL; guest != nest->host; guest = reader, reader = reader->host) {
        if (guest && guest->together) /* it runs whether or not these hold */
            unsure |= guest->stage->double_buffered ? USES_TEST : USES_THREADS;
        for (int i = 0; i < reader->guards.count; i++) {
            const Guard *guard = &reader->guards.items[i];
            const Value *test = guard->test;
            /* A stage that is attached outside a guard runs whether or not it holds. */
            if (test->kind == VALUE_TEST && !(test->uses.traits & unsure) &&
                !(guest && (guard->kind == GUARD_UPDATE || guard->level > guest->host_level)))
                add_limits(ir, index, test->indices[0], nest, &limits);
        }
    }
    return limits;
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

static Range gap_between(Ir *ir, const Index *from, const Index *to)
{
    return facts_range_by_cases(ir, NULL, index_subtract(ir, to, from));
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

static bool has_term(const Index *index, const Term *term)
{
    for (int i = 0; index && i < index->count; i++) {
        const Term *own = index->parts[i].term;
        if (own == term || has_term(own->left, term) || has_term(own->right, term))
            return true;
    }
    return false;
}

/* As the min by which an `even` split places its tiles. */
static bool places_element(const Nest *nest, const Term *term)
{
    bool places = false;
    for (int i = 0; i < nest->stage->axis_count; i++)
        places = places || has_term(nest->element[i], term);
    return places;
}

/* `index` with each min and max replaced by the side that it takes away from the borders. */
static const Index *without_borders(Ir *ir, const Nest *reader, const Facts *facts,
                                    const Index *index)
{
    const Index *plain = index;
    for (const Part *part = index->parts; part < index->parts + index->count; part++) {
        const Term *term = part->term;
        if (!term->right || places_element(reader, term))
            continue;
        const Index *left = without_borders(ir, reader, facts, term->left);
        const Index *right = without_borders(ir, reader, facts, term->right);
        Range gap = facts_range(ir, facts, index_subtract(ir, left, right));
        bool left_is_higher = gap.low / 2 + gap.high / 2 > 0;
        const Index *side = left_is_higher == (term->kind == TERM_MAX) ? left : right;
        plain = index_add_scaled(ir, plain, index_subtract(ir, side, index_term(ir, term)),
                                 part->coefficient);
    }
    return plain;
}

/* A clamped or reflected index stays close to the plain one. That moves evenly, so the region's
 * place becomes a linear function of its hosts' loops. */
static void look_past_borders(Ir *ir, Read *read, int64_t extent, const Nest *nest)
{
    const Nest *reader = read->reader;
    const Index *index = read->lowest;
    if (!(index->uses.traits & USES_COMPOUND) || touches_memory(index->uses) ||
        !range_is_overflow_safe(index->range))
        return;
    const Facts *facts = NULL;
    for (int i = 0; i < reader->guards.count; i++) {
        if (!touches_memory(reader->guards.items[i].test->uses))
            facts = facts_assume(ir, facts, reader->guards.items[i].test);
    }
    const Index *centre = without_borders(ir, reader, facts, index);
    if (centre == index || !range_is_overflow_safe(centre->range))
        return;
    for (int i = 0; i < reader->levels.count; i++) {
        const Level *level = &reader->levels.items[i];
        if (level->loop->reduces && level->var->depth > nest->depth)
            centre = index_substitute(ir, centre, level->var, 0);
    }
    Range gap = facts_range_by_cases(ir, facts, index_subtract(ir, index, centre));
    if (range_is_overflow_safe(gap) && gap.high >= gap.low &&
        gap.high - gap.low <= extent / MOST_BORDER_PART) {
        read->lowest = index_affine(ir, centre, 1, gap.low);
        read->highest = index_affine(ir, centre, 1, gap.high);
    }
}

static Hull read_hull(Ir *ir, const Read *read, const Nest *nest)
{
    Hull hull = index_hull(ir, read->lowest, nest_sweep(nest));
    int64_t more = index_subtract(ir, read->highest, read->lowest)->constant;
    return (Hull){hull.low, index_affine(ir, hull.high, 1, more), hull.width + more};
}

/* How far past the hull's start the reads go, within their limits. A reader's loops are whole
 * tiles, so along a chain the hulls alone would grow by a tile at every stage. */
static int64_t limited_width(Ir *ir, const Reads *reads, Hull hull, const Nest *nest)
{
    int64_t widest = 0;
    for (const Read *read = reads->items; read < reads->items + reads->count; read++) {
        Limits limits = find_limits(ir, read->highest, read, nest);
        PUSH(ir->arena, limits, read_hull(ir, read, nest).high);
        int64_t width = hull.width;
        for (int i = 0; i < limits.count; i++) {
            const Index *gap = index_subtract(ir, limits.items[i], hull.low);
            width = index_is_constant(gap) ? smaller(width, gap->constant) : width;
        }
        widest = larger(widest, width);
    }
    return widest;
}

/* The highest that `sign` x index is in any read, by its limits. NULL if that of some read is no
 * better than what is `known` already. */
static const Index *furthest_limit(Ir *ir, const Reads *reads, int64_t sign, Limits known,
                                   const Nest *nest)
{
    const Index *furthest = NULL;
    for (const Read *read = reads->items; read < reads->items + reads->count; read++) {
        const Index *index = index_affine(ir, sign > 0 ? read->highest : read->lowest, sign, 0);
        Limits limits = find_limits(ir, index, read, nest);
        PUSH(ir->arena, limits, index_hull(ir, index, nest_sweep(nest)).high);
        const Index *least = NULL;
        for (int i = 0; i < limits.count; i++) {
            bool helps = true;
            for (int j = 0; j < known.count; j++)
                helps = helps && index_subtract(ir, limits.items[i], known.items[j])->range.low < 0;
            if (helps)
                least = least ? index_min(ir, least, limits.items[i]) : limits.items[i];
        }
        if (!least)
            return NULL;
        furthest = furthest ? index_max(ir, furthest, least) : least;
    }
    return furthest;
}

/* Limits that bind every read. If they differ by constants, those of the furthest will do. */
static void add_shared_lasts(Ir *ir, RegionAxis *span, const Reads *reads, const Nest *nest)
{
    Read all = reads->items[0];
    for (const Read *read = reads->items + 1; read < reads->items + reads->count; read++) {
        const Index *gap = index_subtract(ir, read->highest, all.highest);
        if (read->reader != all.reader || !index_is_constant(gap)) {
            const Index *last = furthest_limit(
                ir, reads, 1, (Limits){span->lasts.items, span->lasts.count, 0}, nest);
            if (last)
                add_last(ir, span, last);
            return;
        }
        all.highest = gap->constant > 0 ? read->highest : all.highest;
        all.chosen = common_facts(all.chosen, read->chosen);
    }
    Limits limits = find_limits(ir, all.highest, &all, nest);
    for (int i = 0; i < limits.count; i++)
        add_last(ir, span, limits.items[i]);
}

/* As in an upper triangle. */
static void add_shared_first(Ir *ir, RegionAxis *span, const Reads *reads, const Index *low,
                             const Nest *nest)
{
    const Index *known[] = {index_affine(ir, low, -1, 0), index_constant(ir, 0)};
    const Index *first = furthest_limit(ir, reads, -1, (Limits){known, COUNT(known), 0}, nest);
    if (first && first->uses.depth > 0 && !is_unwieldy(first))
        span->first = index_max(ir, span->first, index_affine(ir, first, -1, 0));
}

static void infer_span(const Schedule *schedule, Nest *nest, const Reads *reads, int dimension)
{
    Ir *ir = schedule->ir;
    RegionAxis *span = &nest->spans[dimension];
    bool on_cpu = !schedule_is_for_gpu(schedule);
    Hull hull = {0};
    for (int i = 0; i < reads->count && hull.width < UNBOUNDED; i++) {
        Read *read = &reads->items[i];
        read->lowest = read->highest = read->load->indices[dimension];
        if (on_cpu)
            look_past_borders(ir, read, span->size, nest);
        Hull next = read_hull(ir, read, nest);
        hull = i > 0 && next.width < UNBOUNDED ? join_hulls(ir, hull, next) : next;
    }
    if (hull.width >= UNBOUNDED || is_unwieldy(hull.low))
        return;
    int64_t width = on_cpu ? limited_width(ir, reads, hull, nest) : hull.width;
    if (width < hull.width)
        hull = (Hull){hull.low, index_affine(ir, hull.low, 1, width), width};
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
    add_shared_lasts(ir, span, reads, nest);
    if (on_cpu)
        add_shared_first(ir, span, reads, hull.low, nest);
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
    uint32_t free_axes = stage_free_axes(schedule->ir, nest->stage);
    for (int i = 0; i < nest->stage->rank && reads.count > 0; i++) {
        /* A term may land in any bin, and a recurrence needs all that comes before. */
        if (nest->stage->axes[i].loop->mark != MARK_SCATTER && (free_axes >> i & 1))
            infer_span(schedule, nest, &reads, i);
    }
    return success();
}
