/* Counts what one block computes, loads and stores. Common subexpressions are computed once, so a
 * value has no more copies than the unrolled loops that it uses give it. */
#include "base/integer.h"
#include "cost/profile.h"
#include "sketch/access.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The limits of lower/place.c and codegen/emit_shuffled.c. */
enum { LARGEST_IN_REGISTERS = 8192, WIDEST_WINDOW = 4 };

/* Slots are relative to an addition. Operations that are not listed count as COUNT_OTHER, 1. */
static const struct {
    Arithmetic kind;
    double slots;
} prices[OP_COUNT] = {
    [OP_ADD] = {COUNT_ADD, 1},      [OP_SUB] = {COUNT_ADD, 1},
    [OP_MUL] = {COUNT_MULTIPLY, 1}, [OP_DIV] = {COUNT_DIVIDE, 8},
    [OP_MOD] = {COUNT_DIVIDE, 12},  [OP_MIN] = {COUNT_COMPARE, 1},
    [OP_MAX] = {COUNT_COMPARE, 1},  [OP_LT] = {COUNT_COMPARE, 1},
    [OP_LE] = {COUNT_COMPARE, 1},   [OP_GT] = {COUNT_COMPARE, 1},
    [OP_GE] = {COUNT_COMPARE, 1},   [OP_EQ] = {COUNT_COMPARE, 1},
    [OP_NE] = {COUNT_COMPARE, 1},   [OP_POW] = {COUNT_MATHS, 55},
    [OP_EXP] = {COUNT_MATHS, 14},   [OP_LOG] = {COUNT_MATHS, 22},
    [OP_SIN] = {COUNT_MATHS, 16},   [OP_COS] = {COUNT_MATHS, 18},
    [OP_SQRT] = {COUNT_MATHS, 10},  [OP_RSQRT] = {COUNT_MATHS, 18},
    [OP_TANH] = {COUNT_MATHS, 30},  [OP_SIGMOID] = {COUNT_MATHS, 24},
    [OP_ERF] = {COUNT_MATHS, 30},   [OP_ATAN2] = {COUNT_MATHS, 36},
};

typedef struct {
    const Profile *profile;
    Store *store;
    double *charged;   /* copies counted so far, by ir_serial */
    uint64_t unrolled; /* variables that become constants */
    uint64_t spatial;  /* the block's, but for those of a reduction */
    uint64_t stepping; /* the innermost rolled loop's */
} Counter;

static void describe_buffer(const Domain *domain, Access *access)
{
    const Buffer *buffer = access->buffer;
    double dense = 1;
    for (int i = buffer->rank - 1; i >= 0; i--) {
        access->shape[i] = fmax(evaluate_index(domain, buffer->shape[i]), 1);
        access->strides[i] =
            index_is_constant(buffer->strides[i]) ? (double)buffer->strides[i]->constant : dense;
        dense = access->strides[i] * access->shape[i];
    }
    access->in_registers =
        !buffer->stage || (buffer->storage == STORAGE_WORKER &&
                           dense * type_info[buffer->type].bytes <= LARGEST_IN_REGISTERS);
}

static Access *find_access(const Counter *counter, const Value *place)
{
    Store *store = counter->store;
    for (int i = 0; i < store->accesses.count; i++) {
        if (store->accesses.items[i].buffer == place->buffer)
            return &store->accesses.items[i];
    }
    PUSH(counter->profile->arena, store->accesses, (Access){place->buffer, .place = place});
    Access *access = &store->accesses.items[store->accesses.count - 1];
    describe_buffer(&counter->profile->domain, access);
    return access;
}

/* Whether dimension `i` is x / c and the next x % c of extent c, which flattening joins into x. */
static bool joins_next(const Access *access, const Value *place, int i)
{
    if (i + 1 == place->index_count || place->indices[i + 1]->count != 1)
        return false;
    const Term *low = place->indices[i + 1]->parts[0].term;
    return low->kind == TERM_MOD &&
           access->strides[i] == (double)low->divisor * access->strides[i + 1];
}

static bool lane_stride(const Access *access, const Value *place, const Var *lane, double *total)
{
    *total = 0;
    for (int i = 0; i < place->index_count; i++) {
        const Index *index = place->indices[i];
        int64_t stride = 0;
        if (!index_stride(index, lane, &stride) && joins_next(access, place, i))
            index = place->indices[++i]->parts[0].term->left;
        if (!index_stride(index, lane, &stride)) {
            if (!moves_evenly(index, lane))
                return false;
            stride = 1; /* but at a border */
        }
        *total += (double)stride * access->strides[i];
    }
    return true;
}

static bool is_byte_table(const Target *target, const Buffer *buffer)
{
    return type_info[buffer->type].bytes == 1 && buffer->elements->range.high <= UINT8_MAX + 1 &&
           target_has(target, "sse4.2");
}

static LanePattern lane_pattern(const Counter *counter, const Access *access, const Value *place)
{
    const Store *store = counter->store;
    double stride = 0;
    if (!store->lane || !(place->uses.traits & USES_LANE))
        return LANES_SAME;
    if (!lane_stride(access, place, store->lane, &stride))
        return is_byte_table(counter->profile->target, place->buffer) ? LANES_NEAR
                                                                      : LANES_SCATTERED;
    if (stride == 1 || stride == store->group)
        return LANES_ADJACENT;
    if (fabs(stride) <= WIDEST_WINDOW ||
        (type_info[place->type].bytes < 4 && stride > 0 && stride <= MOST_CHANNELS))
        return LANES_NEAR;
    return LANES_COLUMN;
}

/* Whether the block stores every channel of its lanes' pixels, as lower/channels.c needs. */
static bool stores_whole_pixels(const Counter *counter, const Access *access, const Value *place)
{
    double stride = 0;
    const Term *channel = index_only_term(place->indices[place->index_count - 1], TERM_VAR);
    return channel && (variable_bit(channel->var) & counter->unrolled) &&
           lane_stride(access, place, counter->store->lane, &stride) &&
           stride == (double)channel->var->extent && stride <= MOST_CHANNELS;
}

/* The share of a contiguous vector's places at which it lies in two lines. */
static double straddling_share(const Store *store, const Access *access, const Value *place)
{
    int64_t element = type_info[place->type].bytes;
    int64_t bytes = element * store->lanes;
    int64_t period = bytes; /* of the starts */
    int64_t offset = 0;
    for (int i = 0; i < place->index_count; i++) {
        const Index *index = place->indices[i];
        int64_t stride = (int64_t)fmod(access->strides[i], LINE_BYTES) * element;
        offset += index->constant % LINE_BYTES * stride;
        for (const Part *part = index->parts; part < index->parts + index->count; part++) {
            if (!(part->term->uses.traits & USES_LANE))
                period = common_divisor(period, llabs(part->coefficient % LINE_BYTES * stride));
        }
    }
    double aligned = offset % period ? 0 : (double)period / (double)bytes;
    return (1 - aligned) * fmin((double)bytes / LINE_BYTES, 1);
}

static void count_value(const Counter *counter, const Value *value, double demand);

static void count_index(const Counter *counter, const Index *index, double demand)
{
    if (!(index->uses.traits & (USES_COMPOUND | USES_OPAQUE)))
        return;
    for (const Part *part = index->parts; part < index->parts + index->count; part++) {
        const Term *term = part->term;
        double *charged = &counter->charged[ir_serial(term)];
        if (term->var || *charged > 0)
            continue;
        *charged = block_copies(counter->store, term->uses.variables);
        if (term->value)
            count_value(counter, term->value, demand);
        if (term->left)
            count_index(counter, term->left, demand);
        bool divides = term->divisor & (term->divisor - 1);
        if (term->uses.variables & counter->stepping)
            counter->store->operations.index_slots += *charged * (divides ? 6 : 2);
    }
}

static void count_access(const Counter *counter, const Value *place, double copies, bool written)
{
    Store *store = counter->store;
    Operations *operations = &store->operations;
    Access *access = find_access(counter, place);
    for (int i = 0; i < place->index_count; i++) {
        int64_t gap = (int64_t)fmax(
            fmin((double)place->indices[i]->constant - (double)access->place->indices[i]->constant,
                 access->shape[i]),
            -access->shape[i]);
        access->lowest[i] = smaller(access->lowest[i], gap);
        access->highest[i] = larger(access->highest[i], gap);
    }
    LanePattern pattern = lane_pattern(counter, access, place);
    uint64_t fixed = counter->unrolled | (store->lane ? variable_bit(store->lane) : 0);
    access->in_registers =
        access->in_registers && !(place->uses.variables & ~fixed) && pattern <= LANES_ADJACENT;
    access->pattern = pattern > access->pattern ? pattern : access->pattern;
    access->read = access->read || !written;
    access->written = access->written || written;
    access->count += copies;
    if (written && pattern > LANES_ADJACENT && stores_whole_pixels(counter, access, place)) {
        pattern = LANES_ADJACENT;
        operations->vector_slots += 2 * copies;
    }
    if (!access->in_registers) {
        (written ? operations->stores : operations->loads)[pattern] += copies;
        if (pattern == LANES_ADJACENT && store->group == 1)
            operations->straddling += copies * straddling_share(store, access, place);
        if (pattern == LANES_ADJACENT && (written || place->buffer->storage == STORAGE_ARGUMENT))
            operations->masked += copies * fmin(4 * (1 - store->lanes_used), 1);
    }
    if (!written && place != store->stmt->target) {
        double held = block_copies(store, place->uses.variables & counter->spatial);
        operations->held = operations->held > 0 ? fmin(operations->held, held) : held;
    }
    for (int i = 0; i < place->index_count; i++)
        count_index(counter, place->indices[i], copies);
}

static const Value *without_casts(const Value *value)
{
    while (value->kind == VALUE_CAST)
        value = value->operands[0];
    return value;
}

/* Whether `sum` is one instruction with a product among its operands, which is then counted. */
static bool count_fused(const Counter *counter, const Value *sum, double copies)
{
    Store *store = counter->store;
    bool is_float = type_is_float(sum->type);
    if ((sum->op != OP_ADD && sum->op != OP_SUB) || (!is_float && store->group == 1))
        return false;
    for (int side = 1; side >= 0; side--) {
        const Value *product = sum->operands[side];
        if (!value_applies(product, OP_MUL))
            continue;
        store->operations.arithmetic[is_float][COUNT_MULTIPLY_ADD] += copies;
        store->operations.vector_slots += copies;
        count_value(counter, sum->operands[1 - side], copies);
        for (int i = 0; i < 2; i++) {
            const Value *factor = product->operands[i];
            count_value(counter, store->group > 1 ? without_casts(factor) : factor, copies);
        }
        return true;
    }
    return false;
}

static void count_apply(const Counter *counter, const Value *value, double copies)
{
    Operations *operations = &counter->store->operations;
    bool is_float = type_is_float(value->operands[0]->type);
    bool listed = prices[value->op].slots > 0;
    if (value->op == OP_BOTH || value->op == OP_EITHER || value->op == OP_NOT) {
        operations->logic += copies;
        operations->index_slots += copies;
        return;
    }
    operations->arithmetic[is_float][listed ? prices[value->op].kind : COUNT_OTHER] += copies;
    operations->vector_slots += copies * (listed ? prices[value->op].slots : 1);
}

/* Whether `next` is a select whose test differs from `condition` only in its limit. */
static bool goes_on_choosing(const Value *condition, const Value *next)
{
    if (next->kind != VALUE_SELECT || next->operands[0]->kind != VALUE_TEST ||
        condition->kind != VALUE_TEST)
        return false;
    const Index *first = condition->indices[0];
    const Index *second = next->operands[0]->indices[0];
    return first->count == second->count &&
           memcmp(first->parts, second->parts, sizeof(Part) * (size_t)first->count) == 0;
}

/* One that unrolling decides is gone, and so is a side that a branch skips. */
static void count_select(const Counter *counter, const Value *select, double copies)
{
    const Value *condition = select->operands[0];
    bool blends = condition->uses.traits & (USES_MEMORY | USES_LANE);
    bool folds = !blends && !(condition->uses.variables & ~counter->unrolled);
    double chosen = 0; /* the share of the copies that took one of the sides so far */
    do {
        const Value *test = select->operands[0];
        double chance = blends ? 0 : condition_chance(&counter->profile->domain, test, 0);
        if (!folds) {
            counter->store->operations.selects += copies * (1 - chosen);
            counter->store->operations.vector_slots += blends ? copies : 0;
            count_value(counter, test, copies * (1 - chosen));
        }
        count_value(counter, select->operands[1], blends ? copies : copies * (chance - chosen));
        chosen = fmax(chosen, chance);
        select = select->operands[2];
    } while (goes_on_choosing(condition, select));
    count_value(counter, select, copies * (1 - chosen));
}

static void count_value(const Counter *counter, const Value *value, double demand)
{
    Store *store = counter->store;
    double *charged = &counter->charged[ir_serial(value)];
    double copies = fmin(demand, block_copies(store, value->uses.variables) - *charged);
    if (copies <= 1e-9)
        return;
    *charged += copies;
    if (value->kind == VALUE_SELECT) {
        count_select(counter, value, copies);
        return;
    }
    if (value->kind == VALUE_LOAD) {
        count_access(counter, value, copies, false);
        return;
    }
    if (value->kind == VALUE_APPLY && count_fused(counter, value, copies))
        return;
    if (value->kind == VALUE_APPLY) {
        count_apply(counter, value, copies);
    } else if (value->kind == VALUE_CAST) {
        store->operations.arithmetic[type_is_float(value->type)][COUNT_OTHER] += copies;
        store->operations.vector_slots += copies * (type_only_stores(value->type) ? 4 : 1);
    } else if (value->kind == VALUE_REDUCE || value->kind == VALUE_SCAN) {
        double halvings =
            log2(value->kind == VALUE_SCAN ? store->lanes : vector_width(value->lane));
        store->operations.arithmetic[type_is_float(value->type)][COUNT_ADD] += copies * halvings;
        store->operations.vector_slots += copies * 2 * halvings;
    } else if (value->index_count > 0 && value->uses.variables) {
        store->operations.index_slots += copies;
        count_index(counter, value->indices[0], copies);
    }
    for (int i = 0; i < value->operand_count; i++)
        count_value(counter, value->operands[i], copies);
}

static void count_registers(const Counter *counter)
{
    Store *store = counter->store;
    const Value *target = store->stmt->target;
    const Value *value = store->stmt->value;
    store->accumulates = !target->buffer->stage && value->operand_count > 0;
    store->accumulators = block_copies(store, target->uses.variables);
    store->tile_vectors = 1;
    const Nest *nest = store->stage->nest;
    for (int i = 1; i < nest->levels.count; i++) {
        const Level *vectors = &nest->levels.items[i - 1];
        if (nest->levels.items[i].kind == LOOP_VECTOR)
            store->tile_vectors =
                block_copies(store, target->uses.variables & variable_bit(vectors->var));
    }
    bool kept = store->accesses.items[0].in_registers;
    store->registers = (kept ? store->accumulators : 1) + store->operations.held + 1;
    store->spilled = kept ? fmax(store->registers - counter->profile->target->registers, 0) : 0;
}

void count_operations(const Profile *profile, Store *store)
{
    double *charged = NEW_ARRAY(profile->arena, double, profile->program->ir->count + 1);
    Counter counter = {profile, store, .charged = charged};
    for (int i = 0; i < store->loop_count; i++) {
        const Stmt *loop = store->loops[i].loop;
        uint64_t bit = variable_bit(loop->var);
        counter.unrolled |= loop->loop == LOOP_UNROLLED ? bit : 0;
        counter.spatial |= i >= store->rolled && !loop->reduces ? bit : 0;
        counter.stepping = i < store->rolled ? bit : counter.stepping;
    }
    const Value *target = store->stmt->target;
    int widest =
        profile->target->vector_bytes / stage_lanes(profile->program->schedule, store->stage);
    store->vector_bytes = store->lanes * widest;
    count_access(&counter, target, block_copies(store, target->uses.variables), true);
    /* Each copy of an update reads what the one before it wrote, so none is shared. */
    if (store->stmt->value->kind == VALUE_APPLY && store->stage->reducer)
        charged[ir_serial(store->stmt->value)] =
            block_copies(store, store->stmt->value->uses.variables) - store->copies;
    count_value(&counter, store->stmt->value, store->copies);
    count_registers(&counter);
}
