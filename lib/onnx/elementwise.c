/* Operators whose every element follows from the same place of their inputs. */
#include "onnx/operator.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

enum { MOST_OPERANDS = 5 };

/* In `text`, the inputs come first, and then the row's numbers. */
static Node *apply(Operation *op, const Node *like, const char *text, Nodes inputs)
{
    Formula operands[MOST_OPERANDS] = {0};
    Shape shape = {0};
    int count = 0;
    for (int i = 0; i < inputs.count; i++)
        shape = broadcast_shapes(op, shape, inputs.items[i]->shape);
    for (; count < inputs.count; count++)
        operands[count] = broadcast_element(op, inputs.items[count], shape);
    for (int i = 0; i < COUNT(op->row->numbers) && op->row->numbers[i].name; i++)
        operands[count++] =
            real_attribute(op, op->row->numbers[i].name, op->row->numbers[i].otherwise);
    return stage(op, like, op->kind, shape, formula_parse(op->graph, text, operands));
}

#define APPLY(like, text, ...)                                                                     \
    apply(op, like, text, (Nodes){(Node *[]){__VA_ARGS__}, COUNT(((Node *[]){__VA_ARGS__})), 0})

/* A text without numbers has a second input if it has a `b`. */
static Node *apply_to_inputs(Operation *op, const Node *like, const char *text)
{
    bool is_binary = !op->row->numbers[0].name && strstr(text, " b");
    NEED(op->inputs.count == 1 + is_binary, "it has %d inputs", op->inputs.count);
    return is_binary ? APPLY(like, text, input(op, 0), like_input(op, 1))
                     : APPLY(like, text, input(op, 0));
}

/* The other text, if there is one, is for integers. */
void write_arithmetic(Operation *op)
{
    const Node *x = input(op, 0);
    bool whole = op->row->other_text && !type_info[x->type].is_float;
    give(op, apply_to_inputs(op, x, whole ? op->row->other_text : op->row->text));
}

void write_test(Operation *op)
{
    give(op, apply_to_inputs(op, &truth_like, op->row->text));
}

/* The text joins two. The other one finishes the result, with `b` the number of inputs. */
void write_variadic(Operation *op)
{
    Node *total = input(op, 0);
    for (int i = 1; i < op->inputs.count; i++)
        total = APPLY(total, op->row->text, total, like_input(op, i));
    if (op->row->other_text)
        total = stage(op, total, op->kind, total->shape,
                      WRITE(op->row->other_text, element(op, total), number(op, op->inputs.count)));
    give(op, total);
}

void write_where(Operation *op)
{
    NEED(input(op, 0)->is_bool && input(op, 1)->type == input(op, 2)->type,
         "it needs a condition and two inputs of one type");
    give(op, APPLY(input(op, 1), "a ? b : c", input(op, 0), input(op, 1), input(op, 2)));
}

void write_cast(Operation *op)
{
    Node like = optional_input(op, 1) ? *input(op, 1) : (Node){0};
    Error error =
        optional_input(op, 1) ? success() : onnx_type(whole_attribute(op, "to", 0), &like);
    NEED(!error.failed, "%s", error.message);
    give(op, converted(op, input(op, 0), &like));
}

/* Before opset 11 the limits are attributes. */
void write_clip(Operation *op)
{
    static const char *const names[] = {"min", "max"};
    Node *x = input(op, 0);
    Formula value = element(op, x);
    for (int i = 0; i < COUNT(names); i++) {
        Formula limit =
            op->opset < 11 ? real_attribute(op, names[i], i ? FLT_MAX : -FLT_MAX) : NULL;
        if (optional_input(op, 1 + i))
            limit = element(op, reshaped(op, like_input(op, 1 + i), (Shape){0}));
        value = limit ? WRITE(i ? "min(a, b)" : "max(a, b)", value, limit) : value;
    }
    give(op, stage(op, x, op->kind, x->shape, value));
}

void write_power(Operation *op)
{
    static const struct {
        double exponent;
        const char *text;
    } short_cuts[] = {{1, "a"},         {2, "a * a"},    {3, "a * a * a"},
                      {0.5, "sqrt(a)"}, {-1, "1.0 / a"}, {-0.5, "rsqrt(a)"}};
    Node *x = input(op, 0);
    Node *y = input(op, 1);
    bool is_float = type_info[x->type].is_float;
    bool is_fixed = y->role == ROLE_CONST && is_integer(shape_elements(op->graph, y->shape), 1);
    Formula exponent = is_fixed ? known_values(op, y).items[0] : NULL;
    for (int i = 0; i < (is_float ? COUNT(short_cuts) : 3) && exponent; i++) {
        if (short_cuts[i].exponent ==
            (exponent->kind == FORMULA_REAL ? exponent->real : (double)exponent->integer)) {
            give(op, APPLY(x, short_cuts[i].text, x, y));
            return;
        }
    }
    /* A power that is a whole number must not come out just below it. */
    const char *text = is_float ? "pow(a, %s(b))" : "%s(pow(f64(a), f64(b)) * 1.000000000000002)";
    give(op, APPLY(x, arena_format(op->graph->arena, text, type_info[x->type].name), x, y));
}

/* The other text is for `fmod`. */
void write_modulo(Operation *op)
{
    NEED(!type_info[input(op, 0)->type].is_float, "kiln does not support it for floats");
    bool truncates = whole_attribute(op, "fmod", 0);
    give(op, apply_to_inputs(op, input(op, 0), truncates ? op->row->other_text : op->row->text));
}

void write_gelu(Operation *op)
{
    const char *text = word_attribute(op, "approximate", "none tanh")
                           ? "0.5 * a * (1 + tanh(0.7978845608028654 * (a + 0.044715 * a * a * a)))"
                           : "0.5 * a * (1 + erf(a * 0.7071067811865476))";
    give(op, apply_to_inputs(op, input(op, 0), text));
}

/* A softmax is NaN exactly where its row's total is, which says that the test is one for a row. */
void write_is_nan(Operation *op)
{
    Node *x = input(op, 0);
    bool is_softmax = same_text(x->kind, "softmax") && is_call(x->definition.body, "/");
    Node *test =
        APPLY(&truth_like, "a != a", is_softmax ? x->definition.body->operands[1]->node : x);
    give(op, stage(op, test, op->kind, x->shape, element(op, test)));
}

void write_is_inf(Operation *op)
{
    Node *x = input(op, 0);
    Formula test = WRITE("b && a == inf || c && a == -inf", element(op, x),
                         number(op, whole_attribute(op, "detect_positive", 1) != 0),
                         number(op, whole_attribute(op, "detect_negative", 1) != 0));
    give(op, stage(op, &truth_like, op->kind, x->shape, test));
}

void write_dropout(Operation *op)
{
    Formulas training = optional_input(op, 2) ? known_values(op, input(op, 2)) : (Formulas){0};
    NEED(training.count == 0 || is_integer(training.items[0], 0), "kiln does not train");
    give(op, input(op, 0));
    give(op, stage(op, &truth_like, "mask", input(op, 0)->shape, number(op, 1)));
}
