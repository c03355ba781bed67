/* Prints the last tensor of the workload on stdin as the compiler gets it: its axes' bounds, and
 * its body in prefix form with every type. A `!` marks an index that is checked at run time. */
#include "base/file.h"
#include "workload/workload.h"

#include <inttypes.h>
#include <stdio.h>

static void print(const Workload *workload, const Tensor *tensor, const Expr *expr)
{
    const char *type = type_info[expr->type].name;
    if (expr->kind == EXPR_INTEGER)
        printf("%" PRId64 ":%s", expr->integer, type);
    else if (expr->kind == EXPR_FLOAT)
        printf("%.9g:%s", expr->real, type);
    else if (expr->kind == EXPR_AXIS)
        printf("%s", tensor->axes[expr->index].name);
    else if (expr->kind == EXPR_SIZE)
        printf("%s", workload->sizes.items[expr->index].name);
    else if (expr->kind == EXPR_READ)
        printf("%s[", workload->tensors.items[expr->index].name);
    else if (expr->kind == EXPR_CAST)
        printf("%s(", type);
    else
        printf("(%s:%s ", expr->kind == EXPR_SELECT ? "?" : op_name(expr->op), type);
    for (int i = 0; i < expr->count; i++) {
        printf("%s%s", i ? " " : "", expr->checked >> i & 1 ? "!" : "");
        print(workload, tensor, expr->operands[i]);
    }
    if (expr->kind == EXPR_READ || expr->count > 0)
        printf("%s", expr->kind == EXPR_READ ? "]" : ")");
}

static Error print_last_tensor(Arena *arena)
{
    char *source = NULL;
    Workload *workload = NULL;
    TRY(file_read_text(arena, "-", MAX_SOURCE_BYTES, &source));
    TRY(workload_parse(arena, "-", source, NULL, 0, &workload));
    const Tensor *tensor = &workload->tensors.items[workload->tensors.count - 1];
    printf("bounds");
    for (int i = 0; i < tensor->rank + tensor->reduce_rank; i++)
        printf(" %" PRId64, tensor->axes[i].bound);
    printf("\n");
    if (tensor->body)
        print(workload, tensor, tensor->body);
    printf("\n");
    return success();
}

int main(void)
{
    Arena arena = {0};
    Error error = print_last_tensor(&arena);
    if (error.failed)
        fprintf(stderr, "%s\n", error.message);
    arena_free(&arena);
    return error.failed;
}
