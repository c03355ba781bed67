/* An interval that spans both sides of a near-tie also spans values that neither side gives: every
 * class between the two best of an argmax, say. So such an element is evaluated again for each way
 * that its near-ties can fall. A scenario replays the sides taken before, and changes the last. */
#include "workload/reference/evaluator.h"

/* A step function that is in doubt between more values than this is no near-tie. */
enum { MOST_STEPS = 4 };

int take_side(Scenario *scenario, int sides)
{
    scenario->lost |= scenario->met == MOST_TIES;
    if (scenario->lost)
        return 0;
    if (scenario->met == scenario->count)
        scenario->ties[scenario->count++].side = 0;
    scenario->ties[scenario->met].sides = sides;
    return scenario->ties[scenario->met++].side % sides;
}

void settle_whole(Scenario *scenario, Type type, Interval *value)
{
    bool is_float = type_info[type].is_float;
    double steps = is_float ? value->real.high - value->real.low
                            : (double)((uint64_t)value->whole.high - (uint64_t)value->whole.low);
    if (!(steps > 0 && steps < MOST_STEPS))
        return;
    int side = take_side(scenario, (int)steps + 1);
    if (is_float)
        *value = (Interval){.real = {value->real.low + side, value->real.low + side}};
    else
        *value = (Interval){.whole = {value->whole.low + side, value->whole.low + side}};
}

void settle_extreme(Scenario *scenario, const Interval *left, const Interval *right,
                    Interval *result)
{
    if (!real_is_finite(left->real) || !real_is_finite(right->real) || same_value(left, right) ||
        left->real.low >= right->real.high || right->real.low >= left->real.high)
        return;
    const Interval *winner = take_side(scenario, 2) ? right : left;
    *result = (Interval){.real = {greater(winner->real.low, result->real.low),
                                  lesser(winner->real.high, result->real.high)},
                         .name = winner->name};
}

static bool next_scenario(Scenario *scenario)
{
    scenario->count = scenario->met;
    scenario->met = 0;
    for (; scenario->count > 0; scenario->count--) {
        int last = scenario->count - 1;
        if (++scenario->ties[last].side < scenario->ties[last].sides)
            return true;
    }
    return false;
}

int evaluate_sides(Evaluator *evaluator, int tensor, int64_t offset, Interval sides[MOST_SIDES])
{
    Scenario scenario = {.lost = evaluator->tie_reads > MOST_TIE_READS || !open_memo(evaluator)};
    int count = 0;
    evaluator->scenario = &scenario;
    for (bool more = true; more && !scenario.lost; scenario.lost |= more && count == MOST_SIDES) {
        scenario.number = ++evaluator->scenarios;
        evaluator->tie_reads += LANES; /* as walking the tree for one element costs */
        evaluate_elements(evaluator, tensor, &offset, 1, &sides[count++]);
        more = next_scenario(&scenario);
        /* A side that leads an index out of range is one that the kernel may well not take. */
        scenario.lost |= evaluator->fault.failed;
    }
    evaluator->scenario = NULL;
    evaluator->fault = success();
    return scenario.lost ? 0 : count;
}
