#include "ir/print.h"

#include <ctype.h>
#include <inttypes.h>

static void print_index(Text *text, const Index *index);

static void print_grouped(Text *text, const Index *index)
{
    bool plain = index->count == 1 && index->constant == 0 && index->parts[0].coefficient == 1;
    text_add(text, "%s", plain ? "" : "(");
    print_index(text, index);
    text_add(text, "%s", plain ? "" : ")");
}

static void print_term(Text *text, const Term *term)
{
    if (term->kind == TERM_VAR) {
        text_add(text, "%s", term->var->name);
    } else if (term->kind == TERM_OPAQUE) {
        print_value(text, term->value);
    } else if (term->right) {
        text_add(text, term->kind == TERM_MIN ? "min(" : "max(");
        print_index(text, term->left);
        text_add(text, ", ");
        print_index(text, term->right);
        text_add(text, ")");
    } else {
        text_add(text, "(");
        print_grouped(text, term->left);
        text_add(text, " %c %" PRId64 ")", term->kind == TERM_DIV ? '/' : '%', term->divisor);
    }
}

static uint64_t magnitude(int64_t value)
{
    return value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
}

static void print_sign(Text *text, int64_t value, bool first)
{
    if (value < 0)
        text_add(text, first ? "-" : " - ");
    else if (!first)
        text_add(text, " + ");
}

static void print_parts(Text *text, const Index *index, int sign)
{
    for (int i = 0; i < index->count; i++) {
        Part part = index->parts[i];
        print_sign(text, part.coefficient < 0 ? -sign : sign, i == 0);
        if (magnitude(part.coefficient) != 1)
            text_add(text, "%" PRIu64 " * ", magnitude(part.coefficient));
        print_term(text, part.term);
    }
}

static void print_index(Text *text, const Index *index)
{
    print_parts(text, index, 1);
    if (index->constant != 0 || index->count == 0) {
        print_sign(text, index->constant, index->count == 0);
        text_add(text, "%" PRIu64, magnitude(index->constant));
    }
}

static void print_test(Text *text, const Index *index)
{
    bool upper = index->parts[index->count - 1].coefficient < 0;
    print_parts(text, index, upper ? -1 : 1);
    text_add(text, " %s %s%" PRIu64,
             upper ? "<=" : ">=", (upper ? index->constant < 0 : index->constant > 0) ? "-" : "",
             magnitude(index->constant));
}

static void print_indices(Text *text, const Index *const *indices, int count)
{
    text_add(text, "[");
    for (int i = 0; i < count; i++) {
        text_add(text, "%s", i ? ", " : "");
        print_index(text, indices[i]);
    }
    text_add(text, "]");
}

/* `name(a, b)`, or `(a + b)` given no name and " + " to put between the operands. */
static void print_operands(Text *text, const char *name, const Value *value, const char *between)
{
    text_add(text, "%s(", name);
    for (int i = 0; i < value->operand_count; i++) {
        if (i > 0)
            text_add(text, "%s", value->kind == VALUE_SELECT && i == 2 ? " : " : between);
        print_value(text, value->operands[i]);
    }
    if (value->kind == VALUE_SHUFFLE)
        text_add(text, ", %" PRId64, value->integer);
    text_add(text, ")");
}

void print_value(Text *text, const Value *value)
{
    static const char *const calls[] = {[VALUE_CHECK] = "checked", [VALUE_REDUCE] = "across_lanes",
                                        [VALUE_BITS] = "bits",     [VALUE_SCAN] = "scan",
                                        [VALUE_DOT] = "dot",       [VALUE_SHUFFLE] = "shuffle_xor"};
    switch (value->kind) {
    case VALUE_INTEGER:
        text_add(text, "%" PRId64, value->integer);
        break;
    case VALUE_REAL:
        text_add(text, "%.9g", value->real);
        break;
    case VALUE_INDEX:
        print_grouped(text, value->indices[0]);
        break;
    case VALUE_TEST:
        print_test(text, value->indices[0]);
        break;
    case VALUE_LOAD:
        text_add(text, "%s", value->buffer->name);
        print_indices(text, value->indices, value->index_count);
        break;
    case VALUE_APPLY:
        if (value->operand_count == 1 || isalpha((unsigned char)op_name(value->op)[0]))
            print_operands(text, op_name(value->op), value, ", ");
        else
            print_operands(text, "", value, arena_format(text->arena, " %s ", op_name(value->op)));
        break;
    case VALUE_SELECT:
        print_operands(text, "", value, " ? ");
        break;
    default:
        print_operands(text,
                       value->kind == VALUE_CAST ? type_info[value->type].name : calls[value->kind],
                       value, ", ");
    }
}

static void print_header(Text *text, const Stmt *stmt)
{
    static const char *const words[] = {"for",    "parallel",   "unrolled",
                                        "vector", "tensorized", [LOOP_VIRTUAL] = "vthread"};
    if (stmt->kind == STMT_LOOP) {
        text_add(text, "%s %s in ", words[stmt->loop], stmt->var->name);
        print_index(text, stmt->start);
        text_add(text, "..");
        print_index(text, stmt->end);
    } else if (stmt->kind == STMT_IF) {
        text_add(text, "if ");
        print_value(text, stmt->condition);
    } else {
        text_add(text, "phase %s on %d", stmt->stage, stmt->workers);
    }
    text_add(text, ":\n");
}

void print_stmt(Text *text, const Stmt *stmt, int indent)
{
    if (!stmt)
        return;
    if (stmt->kind == STMT_BLOCK || stmt->kind == STMT_TOGETHER) {
        for (int i = 0; i < stmt->child_count; i++)
            print_stmt(text, stmt->children[i], indent);
        print_stmt(text, stmt->body, indent);
        return;
    }
    text_add(text, "%*s", 2 * indent, "");
    if (stmt->kind == STMT_STORE) {
        print_value(text, stmt->target);
        text_add(text, " = ");
        print_value(text, stmt->value);
        text_add(text, "\n");
    } else if (stmt->kind == STMT_BARRIER) {
        text_add(text, "barrier\n");
    } else if (stmt->kind == STMT_ALLOCATE) {
        text_add(text, "allocate %s%s: %s", stmt->buffer->storage == STORAGE_BLOCK ? "shared " : "",
                 stmt->buffer->name, type_info[stmt->buffer->type].name);
        print_indices(text, stmt->buffer->shape, stmt->buffer->rank);
        text_add(text, "\n");
        print_stmt(text, stmt->body, indent);
    } else {
        print_header(text, stmt);
        print_stmt(text, stmt->body, indent + 1);
    }
    if (stmt->otherwise) {
        text_add(text, "%*selse:\n", 2 * indent, "");
        print_stmt(text, stmt->otherwise, indent + 1);
    }
}
