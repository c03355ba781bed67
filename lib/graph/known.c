/* Shapes and their arithmetic. Exporters compute them with ordinary operators on short lists of
 * integers, so each such list is worked out as it is defined, in terms of the run-time sizes:
 *
 *     Concat(Gather(Shape(x), [0, 1]), [12, 32])  ->  [1, L, 12, 32]
 */
#include "graph/graph.h"

Formula known_element(Formula read)
{
    int64_t place = 0;
    for (int i = 0; i < read->count && read->node->known; i++) {
        Formula index = read->operands[i];
        int64_t extent = read->node->shape.at[i]->integer;
        if (index->kind != FORMULA_INTEGER || index->integer < 0 || index->integer >= extent)
            return NULL;
        place = (place * extent) + index->integer;
    }
    return read->node->known ? read->node->known[place] : NULL;
}

static bool fits_type(Graph *graph, Formula value, Type type)
{
    return value->is_index && !type_info[type].is_float &&
           formula_lowest(graph, value) >= (double)type_info[type].lowest &&
           formula_highest(graph, value) <= (double)type_info[type].highest;
}

/* How many elements there are, or 0 if they are too many or may vary. */
static int64_t short_count(Graph *graph, Shape shape)
{
    Formula count = shape_elements(graph, shape);
    return count->kind == FORMULA_INTEGER && count->integer <= MOST_KNOWN ? count->integer : 0;
}

static void know_constant(Graph *graph, Node *node)
{
    int64_t count = type_info[node->type].is_float ? 0 : short_count(graph, node->shape);
    if (node->known || count == 0 || node->is_learned || evaluate_constant(graph, node).failed)
        return;
    node->known = NEW_ARRAY(graph->arena, Formula, count);
    for (int64_t i = 0; i < count; i++)
        node->known[i] = constant_element(graph, node, i);
}

static Formula work_out(Graph *graph, Formula formula, void *context)
{
    Type type = TYPE_I64;
    bool casts = formula->kind == FORMULA_CALL && type_from_name(formula->name, &type);
    if (formula->kind != FORMULA_READ && !casts)
        return NULL;
    formula = formula_map_operands(graph, formula, work_out, context);
    if (casts)
        return fits_type(graph, formula->operands[0], type) ? formula->operands[0] : formula;
    if (formula->node->role == ROLE_CONST) /* it may have come by way of floats */
        know_constant(graph, formula->node);
    Formula element = known_element(formula);
    return element ? element : formula;
}

static void count_off(Graph *graph, Shape shape, int64_t place, Formula *values)
{
    for (int i = shape.rank - 1; i >= 0; place /= shape.at[i--]->integer)
        values[i] = formula_integer(graph, place % shape.at[i]->integer);
}

static Formula work_out_element(Graph *graph, const Node *node, int64_t place, int64_t terms)
{
    static const char *const folds[REDUCE_ARGMIN + 1] = {
        [REDUCE_SUM] = "+", [REDUCE_PROD] = "*", [REDUCE_MAX] = "max", [REDUCE_MIN] = "min"};
    const Definition *definition = &node->definition;
    Formula values[GRAPH_AXES] = {0};
    Formula total = NULL;
    count_off(graph, node->shape, place, values);
    for (int64_t i = 0; i < terms; i++) {
        count_off(graph, definition->over, i, values + FIRST_REDUCED);
        Formula term =
            formula_map(graph, formula_bind(graph, definition->body, values), work_out, NULL);
        total = total ? formula_call(graph, folds[definition->reducer], (Formula[]){total, term}, 2)
                      : term;
    }
    return total;
}

void find_known_elements(Graph *graph, Node *node)
{
    enum { LARGEST_KNOWN = 200 }; /* in cells */
    if (!node->definition.body) {
        know_constant(graph, node);
        return;
    }
    int64_t count = short_count(graph, node->shape);
    int64_t terms = short_count(graph, node->definition.over);
    if (type_info[node->type].is_float || finds_index(node->definition.reducer) || count == 0 ||
        terms == 0)
        return;
    Formula *known = NEW_ARRAY(graph->arena, Formula, count);
    for (int64_t i = 0; i < count; i++) {
        known[i] = work_out_element(graph, node, i, terms);
        if (!fits_type(graph, known[i], node->type) || known[i]->cells > LARGEST_KNOWN)
            return;
    }
    node->known = known;
}
