/* The module is binding.py, which is the same for every kernel, then a description of this one's
 * tensors and a typed class. The workload's names are only strings and parameters there, and the
 * methods' bodies use no name that a parameter could hide. */

#include "base/json.h"
#include "base/text.h"
#include "base/version.h"
#include "export/header.h"
#include "export/names.h"
#include "workload/tree.h"

#include <inttypes.h>

extern const char binding_text[];
__asm__(".pushsection .rodata\n"
        "binding_text: .incbin \"lib/export/binding.py\"\n"
        ".byte 0\n"
        ".popsection\n");

/* NumPy has no bf16. */
static const char *const dtypes[TYPE_COUNT] = {
    [TYPE_F64] = "float64", [TYPE_F32] = "float32", [TYPE_F16] = "float16", [TYPE_BF16] = "uint16",
    [TYPE_I64] = "int64",   [TYPE_I32] = "int32",   [TYPE_I16] = "int16",   [TYPE_I8] = "int8",
    [TYPE_U32] = "uint32",  [TYPE_U16] = "uint16",  [TYPE_U8] = "uint8",
};

/* The text before, between and after the operands, where Python has another operator. */
static const struct {
    const char *before, *between, *after;
} spellings[OP_COUNT] = {
    [OP_DIV] = {"_divide(", ", ", ")"},
    [OP_MOD] = {"_modulo(", ", ", ")"},
    [OP_MIN] = {"min(", ", ", ")"},
    [OP_MAX] = {"max(", ", ", ")"},
    [OP_SHL] = {"(", " << (", " & 63))"},
    [OP_SHR] = {"(", " >> (", " & 63))"},
    [OP_BOTH] = {"int(bool(", " and ", "))"},
    [OP_EITHER] = {"int(bool(", " or ", "))"},
    [OP_NOT] = {"int(not ", "", ")"},
    [OP_NEG] = {"(-", "", ")"},
    [OP_ABS] = {"abs(", "", ")"},
};

static const char *expression(Arena *arena, const Expr *expr);

static const char *operation(Arena *arena, const Expr *expr)
{
    const char *left = expression(arena, expr->operands[0]);
    const char *right = expr->count > 1 ? expression(arena, expr->operands[1]) : "";
    if (expr->kind == EXPR_CAST)
        return left;
    if (expr->kind == EXPR_SELECT)
        return arena_format(arena, "(%s if %s else %s)", right, left,
                            expression(arena, expr->operands[2]));
    if (spellings[expr->op].before)
        return arena_format(arena, "%s%s%s%s%s", spellings[expr->op].before, left,
                            spellings[expr->op].between, right, spellings[expr->op].after);
    return arena_format(arena, "%s(%s %s %s)", op_compares(expr->op) ? "int" : "", left,
                        op_name(expr->op), right);
}

/* A shape uses only integers, and `s` holds the sizes. The arrays' safety rests on this being
 * exact, so it wraps as the kernel does. */
static const char *expression(Arena *arena, const Expr *expr)
{
    if (expr->kind == EXPR_INTEGER)
        return arena_format(arena, "%" PRId64, expr->integer);
    if (expr->kind == EXPR_SIZE)
        return arena_format(arena, "s[%d]", expr->index);
    const TypeInfo *type = &type_info[expr->type];
    if (expr->type == TYPE_I64)
        return arena_format(arena, "_wrap(%s)", operation(arena, expr));
    return arena_format(arena, "_wrap(%s, %" PRId64 ", %" PRId64 ")", operation(arena, expr),
                        type->lowest, type->highest);
}

static bool uses_size(const Expr *expr, int size)
{
    return tree_uses(expr) >> (FIRST_SIZE + size) & 1;
}

/* Whether it is a * size + b, where a and b may follow other sizes. */
static bool is_linear(const Expr *expr, int size)
{
    if (expr->kind == EXPR_SIZE || !uses_size(expr, size))
        return true;
    if (expr->kind != EXPR_APPLY || expr->type != TYPE_I64)
        return false;
    const Expr *left = expr->operands[0];
    const Expr *right = expr->operands[expr->count - 1];
    bool scales = (expr->op == OP_MUL && !(uses_size(left, size) && uses_size(right, size))) ||
                  (expr->op == OP_SHL && !uses_size(right, size));
    return (scales || expr->op == OP_ADD || expr->op == OP_SUB || expr->op == OP_NEG) &&
           is_linear(left, size) && is_linear(right, size);
}

static void write_extent(Text *text, const Workload *workload, const Expr *extent)
{
    Text used = {.arena = text->arena};
    Text linear = {.arena = text->arena};
    for (int size = 0; size < workload->sizes.count; size++) {
        if (uses_size(extent, size))
            text_add(&used, "%d,", size);
        if (uses_size(extent, size) && is_linear(extent, size))
            text_add(&linear, "%d,", size);
    }
    text_add(text, "            _Extent(lambda s: %s", expression(text->arena, extent));
    if (used.length > 0)
        text_add(text, ", (%s), (%s)", text_string(&used), text_string(&linear));
    text_add(text, "),\n");
}

/* One that Python allows, and that is unlike the parameter of any other name. */
static const char *parameter(Arena *arena, const Workload *workload, const char *name)
{
    bool mangled = strncmp(name, "__", 2) == 0;
    if (!mangled && !is_python_keyword(name) && !same_text(name, "self"))
        return name;
    const char *result = arena_format(arena, "%s%s_", mangled ? "x" : "", name);
    while (workload_tensor(workload, result) >= 0 || workload_size(workload, result) >= 0)
        result = arena_format(arena, "%sx", result);
    return result;
}

/* A network's names are any text, and a string of JSON is one of Python. */
static void write_tensors(Text *text, const Workload *workload, const NetworkFace *network,
                          const char *field, Role role)
{
    text_add(text, "    %s=[\n", field);
    for (int i = 0; i < workload->tensors.count; i++) {
        const Tensor *tensor = &workload->tensors.items[i];
        if (tensor->role != role)
            continue;
        json_auto_t *name =
            json_string(network ? tensor->name : parameter(text->arena, workload, tensor->name));
        text_add(text, "        _Tensor(%s, \"%s\", np.%s, [\n",
                 json_text(text->arena, name, JSON_ENCODE_ANY),
                 shape_text(text->arena, workload, tensor),
                 network && network->is_bool[i] ? "bool_" : dtypes[tensor->type]);
        for (int dimension = 0; dimension < tensor->rank; dimension++)
            write_extent(text, workload, tensor->axes[dimension].extent);
        if (tensor->strides[0])
            text_add(text, "        ], strides=[\n");
        for (int dimension = 0; dimension < tensor->rank && tensor->strides[0]; dimension++)
            write_extent(text, workload, tensor->strides[dimension]);
        if (tensor->over >= 0)
            text_add(text, "        ], over=\"%s\"),\n",
                     parameter(text->arena, workload, workload->tensors.items[tensor->over].name));
        else
            text_add(text, "        ]),\n");
    }
    text_add(text, "    ],\n");
}

static bool is_only_in_strides(const Workload *workload, int size)
{
    bool strides = false;
    for (int t = 0; t < workload->tensors.count; t++) {
        const Tensor *tensor = &workload->tensors.items[t];
        if (tensor->body && uses_size(tensor->body, size))
            return false;
        for (int i = 0; i < tensor->rank + tensor->reduce_rank; i++) {
            if (uses_size(tensor->axes[i].extent, size))
                return false;
            strides |=
                i < tensor->rank && tensor->strides[0] && uses_size(tensor->strides[i], size);
        }
    }
    return strides;
}

static void write_description(Text *text, const Workload *workload, const NetworkFace *network,
                              const char *name)
{
    text_add(text,
             "\n\n_KERNEL = _Kernel(\n    name=\"%s\",\n"
             "    library=_Library(\"lib%s.so\", \"%s\"),\n    sizes=[",
             name, name, workload->id.hex);
    for (int i = 0; i < workload->sizes.count; i++) {
        const Size *size = &workload->sizes.items[i];
        text_add(text, "%s(\"%s\", %" PRId64 ")", i > 0 ? ", " : "",
                 parameter(text->arena, workload, size->name), size->bound);
    }
    text_add(text, "],\n    only_strides=[");
    for (int i = 0; i < workload->sizes.count; i++) {
        if (is_only_in_strides(workload, i))
            text_add(text, "%d,", i);
    }
    text_add(text, "],\n");
    write_tensors(text, workload, network, "constants", ROLE_CONST);
    write_tensors(text, workload, network, "inputs", ROLE_INPUT);
    write_tensors(text, workload, network, "outputs", ROLE_OUTPUT);
    text_add(text, ")\n\n\ndef supported() -> bool:\n"
                   "    \"\"\"Whether this CPU has the kernel's instructions.\"\"\"\n"
                   "    return _KERNEL.supported()\n\n\n");
}

/* A group of a method's parameters, in each form that the method needs. */
typedef struct {
    int count;
    Text declarations, names, types, help;
} Group;

static Group empty_group(Arena *arena)
{
    const Text empty = {.arena = arena};
    return (Group){0, empty, empty, empty, empty};
}

static void add_parameter(Group *group, const char *name, const char *type, bool optional,
                          const char *help)
{
    const char *separator = group->count++ > 0 ? ", " : "";
    text_add(&group->declarations, "        %s: %s%s%s,\n", name, type,
             same_text(type, "int") ? "" : " | _Torch", optional ? " | None = None" : "");
    text_add(&group->names, "%s%s", separator, name);
    text_add(&group->types, "%s%s", separator, type);
    text_add(&group->help, "        %s: %s\n", name, help);
}

static Group tensor_group(Arena *arena, const Workload *workload, Role role)
{
    Group group = empty_group(arena);
    for (int i = 0; i < workload->tensors.count; i++) {
        const Tensor *tensor = &workload->tensors.items[i];
        if (tensor->role == role)
            add_parameter(&group, parameter(arena, workload, tensor->name),
                          arena_format(arena, "NDArray[np.%s]", dtypes[tensor->type]),
                          role == ROLE_OUTPUT,
                          arena_format(arena, "%s%s", shape_text(arena, workload, tensor),
                                       role == ROLE_OUTPUT ? ", an output" : ""));
    }
    return group;
}

static void write_constructor(Text *text, const Workload *workload)
{
    Group constants = tensor_group(text->arena, workload, ROLE_CONST);
    Group outputs = tensor_group(text->arena, workload, ROLE_OUTPUT);
    text_add(text, outputs.count > 1 ? "_Outputs = tuple[%s]\n\n\n" : "_Outputs = %s\n\n\n",
             text_string(&outputs.types));
    text_add(
        text,
        "class Plan(_Plan[_Outputs]):\n"
        "    \"\"\"The packed constants and the scratch. Calls on one plan take turns.\"\"\"\n\n"
        "    _kernel = _KERNEL\n\n"
        "    def __init__(\n        self,\n%s    ) -> None:\n"
        "        \"\"\"Copies the constants.\n\n%s        \"\"\"\n"
        "        self._create([%s])\n\n",
        text_string(&constants.declarations), text_string(&constants.help),
        text_string(&constants.names));
}

static void write_run(Text *text, const Workload *workload)
{
    Arena *arena = text->arena;
    Group inputs = tensor_group(arena, workload, ROLE_INPUT);
    Group outputs = tensor_group(arena, workload, ROLE_OUTPUT);
    Group sizes = empty_group(arena);
    for (int i = 0; i < workload->sizes.count; i++) {
        const Size *size = &workload->sizes.items[i];
        add_parameter(&sizes, parameter(arena, workload, size->name), "int", true,
                      arena_format(arena, "from 0 to %" PRId64 ", if the shapes do not settle it",
                                   size->bound));
    }
    text_add(text, "    def run(\n        self,\n%s        *,\n%s%s    ) -> _Outputs:\n",
             text_string(&inputs.declarations), text_string(&outputs.declarations),
             text_string(&sizes.declarations));
    text_add(text,
             "        \"\"\"Returns the outputs, in new arrays unless they are given.\n\n"
             "%s%s%s        \"\"\"\n",
             text_string(&inputs.help), text_string(&outputs.help), text_string(&sizes.help));
    text_add(text,
             "        return self._run([%s], [%s], [%s])\n\n"
             "    __call__ = run\n",
             text_string(&inputs.names), text_string(&outputs.names), text_string(&sizes.names));
}

const char *export_python(Arena *arena, const Fleet *fleet)
{
    const Workload *workload = fleet->members.items[0].task->workload;
    const char *name = fleet->name;
    Text text = {.arena = arena};
    text_add(&text,
             "\"\"\"Calls the kernel %s on NumPy arrays or PyTorch's CPU tensors.\n\nGenerated by "
             "kiln %s.\n\n"
             "    plan = Plan(constants...)\n    outputs = plan.run(inputs...)\n\n"
             "Keep this file beside lib%s.so. bf16 is held as its bits, in uint16.\n%s\"\"\"\n\n%s",
             name, KILN_VERSION, name, winograd_caveat(arena, fleet, ""), binding_text);
    write_description(&text, workload, NULL, name);
    write_constructor(&text, workload);
    write_run(&text, workload);
    return text_string(&text);
}

static void write_state(Text *text, const NetworkFace *network)
{
    const StateFacts *state = &network->state;
    Text causes = {.arena = text->arena};
    if (state->length_size >= 0) {
        text_add(text, "    _length_size = %" PRId64 "\n    most_rows = %" PRId64 "\n",
                 state->length_size, state->most_rows);
        text_add(&causes, "take the state past its bound of %" PRId64 " rows", state->most_rows);
    }
    for (int i = 0; i < network->task->workload->sizes.count; i++) {
        if (state->kept_sizes >> i & 1)
            text_add(&causes, "%schange the state's %s", causes.length > 0 ? ", or " : "",
                     network->task->workload->sizes.items[i].name);
    }
    text_add(text, "    _bad_size = \"the call would %s; rewind(0) starts again\"\n",
             text_string(&causes));
    if (network->refuses_padding)
        text_add(text, "    _bad_index = \"an index is out of range, or the mask has padding\"\n");
}

const char *export_network_python(Arena *arena, const Fleet *fleet, const NetworkFace *network)
{
    const Workload *workload = network->task->workload;
    Text text = {.arena = arena};
    text_add(&text,
             "\"\"\"Runs the network %1$s on NumPy arrays or PyTorch's CPU tensors.\n\n"
             "Generated by kiln %2$s.\n\n    outputs = Plan().run({\"input name\": array, ...})\n\n"
             "Keep this file beside lib%1$s.so and %1$s.weights. bf16 is held as its bits, in "
             "uint16.\n%3$s\"\"\"\n\n%4$s",
             fleet->name, KILN_VERSION, winograd_caveat(arena, fleet, ""), binding_text);
    write_description(&text, workload, network, fleet->name);
    text_add(&text,
             "class Plan(_%sPlan):\n"
             "    \"\"\"The mapped weights and the scratch. Calls on one plan take turns.\"\"\"\n\n"
             "    _kernel = _KERNEL\n    _least = (",
             network->state.tensors > 0 ? "Stateful" : "Network");
    for (int i = 0; i < workload->sizes.count; i++)
        text_add(&text, "%" PRId64 ",", network->least[i]);
    text_add(&text, ")\n");
    if (network->state.tensors > 0)
        write_state(&text, network);
    return text_string(&text);
}
