#include "ir/rewrite.h"

#include "base/integer.h"

static bool is_affected(const Rewrite *rewrite, Uses uses)
{
    if (rewrite->replace && (uses.traits & USES_MEMORY))
        return true;
    if (rewrite->facts && (uses.traits & (USES_COMPOUND | USES_TEST)))
        return true;
    for (int i = 0; i < rewrite->binding_count; i++) {
        if (uses.variables & variable_bit(rewrite->bindings[i].var))
            return true;
    }
    return false;
}

/* Where the facts fix all but the lane, a test becomes a constant mask, and a border's indices a
 * constant shuffle. */
static const Index *pin_all_but_lane(const Rewrite *rewrite, const Index *index)
{
    if (!rewrite->facts || !(index->uses.traits & USES_LANE))
        return index;
    Sum lanes;
    sum_start(&lanes, 0);
    for (int i = 0; i < index->count; i++) {
        if (index->parts[i].term->uses.traits & USES_LANE)
            sum_add_term(rewrite->ir, &lanes, index->parts[i].term, index->parts[i].coefficient);
    }
    const Index *rest = index_subtract(rewrite->ir, index, sum_finish(rewrite->ir, &lanes));
    Range range = facts_range(rewrite->ir, rewrite->facts, rest);
    lanes.constant = range.low;
    return range.low == range.high ? sum_finish(rewrite->ir, &lanes) : index;
}

static const Index *rewrite_division(const Rewrite *rewrite, const Term *term)
{
    Ir *ir = rewrite->ir;
    const Index *left = pin_all_but_lane(rewrite, rewrite_index(rewrite, term->left));
    Range range = facts_range(ir, rewrite->facts, left);
    int64_t quotient = floor_divide(range.low, term->divisor);
    bool known =
        range_is_overflow_safe(range) && quotient == floor_divide(range.high, term->divisor);
    if (term->kind == TERM_DIV)
        return known ? index_constant(ir, quotient) : index_divide(ir, left, term->divisor);
    return known ? index_affine(ir, left, 1, -quotient * term->divisor)
                 : index_modulo(ir, left, term->divisor);
}

static const Index *rewrite_extreme(const Rewrite *rewrite, const Term *term)
{
    Ir *ir = rewrite->ir;
    const Index *left = rewrite_index(rewrite, term->left);
    const Index *right = rewrite_index(rewrite, term->right);
    bool least = term->kind == TERM_MIN;
    if (rewrite->facts && range_is_overflow_safe(left->range) &&
        range_is_overflow_safe(right->range)) {
        Range gap = facts_range(ir, rewrite->facts, index_subtract(ir, left, right));
        if (gap.high <= 0 || gap.low >= 0)
            return (gap.high <= 0) == least ? left : right;
    }
    return (least ? index_min : index_max)(ir, pin_all_but_lane(rewrite, left),
                                           pin_all_but_lane(rewrite, right));
}

/* NULL if the term stays. */
static const Index *rewrite_term(const Rewrite *rewrite, const Term *term)
{
    if (term->kind == TERM_VAR) {
        for (int i = 0; i < rewrite->binding_count; i++) {
            if (rewrite->bindings[i].var == term->var)
                return rewrite->bindings[i].index;
        }
        return NULL;
    }
    if (!is_affected(rewrite, term->uses))
        return NULL;
    if (term->kind == TERM_OPAQUE)
        return value_as_index(rewrite->ir, rewrite_value(rewrite, term->value));
    return term->right ? rewrite_extreme(rewrite, term) : rewrite_division(rewrite, term);
}

const Index *rewrite_index(const Rewrite *rewrite, const Index *index)
{
    if (!is_affected(rewrite, index->uses))
        return index;
    Sum sum;
    sum_start(&sum, index->constant);
    for (int i = 0; i < index->count; i++) {
        Part part = index->parts[i];
        const Index *replacement = rewrite_term(rewrite, part.term);
        if (replacement)
            sum_add(rewrite->ir, &sum, replacement, part.coefficient);
        else
            sum_add_term(rewrite->ir, &sum, part.term, part.coefficient);
    }
    return sum_finish(rewrite->ir, &sum);
}

static const Value *rewrite_test(const Rewrite *rewrite, const Value *test)
{
    Ir *ir = rewrite->ir;
    test = value_test(ir, rewrite_index(rewrite, test->indices[0]));
    if (test->kind != VALUE_TEST || !rewrite->facts)
        return test;
    Range range = facts_range(ir, rewrite->facts, test->indices[0]);
    if (range.low >= 0 || range.high < 0)
        return value_bool(ir, range.low >= 0);
    const Index *pinned = pin_all_but_lane(rewrite, test->indices[0]);
    return pinned == test->indices[0] ? test : value_test(ir, pinned);
}

const Value *rewrite_load(const Rewrite *rewrite, const Value *load, Buffer *buffer)
{
    const Index *indices[MAX_DIMENSIONS] = {0};
    for (int i = 0; i < load->index_count; i++)
        indices[i] = rewrite_index(rewrite, load->indices[i]);
    return value_load(rewrite->ir, buffer, indices, load->index_count);
}

const Value *recombine_load(const Rewrite *rewrite, const Value *value)
{
    if (value->kind != VALUE_LOAD)
        return NULL;
    const Index *indices[MAX_DIMENSIONS] = {0};
    for (int i = 0; i < value->index_count; i++)
        indices[i] = index_recombine(rewrite->ir, rewrite_index(rewrite, value->indices[i]));
    return value_load(rewrite->ir, value->buffer, indices, value->index_count);
}

static const Value *rewrite_select(const Rewrite *rewrite, const Value *select)
{
    const Value *condition = rewrite_value(rewrite, select->operands[0]);
    if (condition->kind == VALUE_INTEGER)
        return rewrite_value(rewrite, select->operands[condition->integer ? 1 : 2]);
    const Value *chosen = rewrite_value(rewrite, select->operands[1]);
    return (select->blends ? value_blend : value_select)(
        rewrite->ir, condition, chosen, rewrite_value(rewrite, select->operands[2]));
}

const Value *rewrite_value(const Rewrite *rewrite, const Value *value)
{
    if (!is_affected(rewrite, value->uses))
        return value;
    const Value *replacement = rewrite->replace ? rewrite->replace(rewrite, value) : NULL;
    if (replacement)
        return replacement;
    if (value->kind == VALUE_SELECT)
        return rewrite_select(rewrite, value);
    Ir *ir = rewrite->ir;
    const Value *operands[3] = {value, NULL, NULL};
    for (int i = 0; i < value->operand_count; i++)
        operands[i] = rewrite_value(rewrite, value->operands[i]);
    switch (value->kind) {
    case VALUE_INDEX:
        return value_index(ir, rewrite_index(rewrite, value->indices[0]));
    case VALUE_TEST:
        return rewrite_test(rewrite, value);
    case VALUE_LOAD:
        return rewrite_load(rewrite, value, value->buffer);
    case VALUE_CAST:
        return value_cast(ir, value->type, operands[0]);
    case VALUE_BITS:
        return value_bits(ir, value->type, operands[0]);
    case VALUE_SCAN:
        return value_scan(ir, value->op, operands[0], operands[1], operands[2],
                          rewrite_index(rewrite, value->indices[0]));
    case VALUE_APPLY:
        return value_reapply(ir, value, operands[0], operands[1]);
    case VALUE_CHECK:
        return value_check(ir, operands[0], rewrite_index(rewrite, value->indices[0]));
    case VALUE_REDUCE:
        return value_reduce(ir, value->op, value->lane, operands[0]);
    case VALUE_DOT:
        return value_dot(ir, (int)value->integer, operands[0], operands[1], operands[2]);
    case VALUE_SHUFFLE:
        return value_shuffle(ir, operands[0], value->integer);
    default:
        return value;
    }
}

const Index *index_substitute(Ir *ir, const Index *index, const Var *var, int64_t constant)
{
    const Binding binding = {var, index_constant(ir, constant)};
    return rewrite_index(&(Rewrite){.ir = ir, .bindings = &binding, .binding_count = 1}, index);
}

const Value *value_substitute(Ir *ir, const Value *value, const Var *var, const Index *index)
{
    const Binding binding = {var, index};
    return rewrite_value(&(Rewrite){.ir = ir, .bindings = &binding, .binding_count = 1}, value);
}

const Value *value_at_step(Ir *ir, const Value *value, const Var *var, int64_t step)
{
    return value_substitute(ir, value, var, index_constant(ir, step));
}

static bool term_uses(const Term *term, const Var *var)
{
    return term->var == var || (term->left && index_uses(term->left, var)) ||
           (term->right && index_uses(term->right, var)) ||
           (term->value && value_uses(term->value, var));
}

bool index_uses(const Index *index, const Var *var)
{
    for (int i = 0; i < index->count && (index->uses.variables & variable_bit(var)); i++) {
        if (term_uses(index->parts[i].term, var))
            return true;
    }
    return false;
}

bool value_uses(const Value *value, const Var *var)
{
    if (!(value->uses.variables & variable_bit(var)))
        return false;
    for (int i = 0; i < value->operand_count; i++) {
        if (value_uses(value->operands[i], var))
            return true;
    }
    for (int i = 0; i < value->index_count; i++) {
        if (index_uses(value->indices[i], var))
            return true;
    }
    return false;
}

bool index_stride(const Index *index, const Var *var, int64_t *stride)
{
    *stride = 0;
    for (int i = 0; i < index->count; i++) {
        if (index->parts[i].term->var == var)
            *stride = index->parts[i].coefficient;
        else if (term_uses(index->parts[i].term, var))
            return false;
    }
    return true;
}

void visit_index(const Index *index, ValueVisitor *visit, void *context)
{
    for (int i = 0; i < index->count && (index->uses.traits & USES_OPAQUE); i++) {
        const Term *term = index->parts[i].term;
        if (term->left)
            visit_index(term->left, visit, context);
        if (term->right)
            visit_index(term->right, visit, context);
        if (term->value)
            visit_value(term->value, visit, context);
    }
}

void visit_value(const Value *value, ValueVisitor *visit, void *context)
{
    for (int i = 0; i < value->operand_count; i++)
        visit_value(value->operands[i], visit, context);
    for (int i = 0; i < value->index_count; i++)
        visit_index(value->indices[i], visit, context);
    visit(value, context);
}

typedef struct {
    Arena *arena;
    Values *loads;
} LoadCollector;

static void collect_load(const Value *value, void *context)
{
    LoadCollector *collector = context;
    if (value->kind == VALUE_LOAD && !HOLDS(*collector->loads, value))
        PUSH(collector->arena, *collector->loads, value);
}

void collect_loads(Arena *arena, const Value *value, Values *loads)
{
    visit_value(value, collect_load, &(LoadCollector){arena, loads});
}

void collect_index_loads(Arena *arena, const Index *index, Values *loads)
{
    visit_index(index, collect_load, &(LoadCollector){arena, loads});
}

const Value *find_load(const Values *loads, const Buffer *buffer)
{
    for (int i = 0; i < loads->count; i++) {
        if (loads->items[i]->buffer == buffer)
            return loads->items[i];
    }
    return NULL;
}

void collect_conjuncts(Arena *arena, const Value *condition, Values *conjuncts)
{
    if (value_applies(condition, OP_BOTH)) {
        collect_conjuncts(arena, condition->operands[0], conjuncts);
        collect_conjuncts(arena, condition->operands[1], conjuncts);
    } else if (!value_is_true(condition)) {
        PUSH(arena, *conjuncts, condition);
    }
}
