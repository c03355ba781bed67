#include "cost/forest.h"

enum { DEEPEST_SAVED = 12 };

float forest_value(const Forest *forest, const Features *features)
{
    float sum = 0;
    for (int tree = 0; tree < forest->roots.count; tree++) {
        const TreeNode *node = &forest->nodes.items[forest->roots.items[tree]];
        while (node->feature >= 0)
            node = features->values[node->feature] < node->value
                       ? node + 1
                       : &forest->nodes.items[node->other];
        sum += node->value;
    }
    return sum;
}

static json_t *tree_to_json(const Forest *forest, int root)
{
    const TreeNode *node = &forest->nodes.items[root];
    if (node->feature < 0)
        return json_real(node->value);
    return json_pack("[i, f, o, o]", node->feature, (double)node->value,
                     tree_to_json(forest, root + 1), tree_to_json(forest, node->other));
}

json_t *forest_to_json(const Forest *forest)
{
    json_t *trees = json_array();
    for (int tree = 0; tree < forest->roots.count; tree++)
        json_array_append_new(trees, tree_to_json(forest, forest->roots.items[tree]));
    return trees;
}

static Error add_tree(Arena *arena, Forest *forest, const json_t *tree, const Columns *columns)
{
    int root = forest->nodes.count;
    if (json_is_number(tree)) {
        PUSH(arena, forest->nodes, (TreeNode){.feature = -1, (float)json_number_value(tree)});
        return success();
    }
    const json_t *column = json_array_get(tree, 0);
    const json_t *threshold = json_array_get(tree, 1);
    json_int_t number = json_is_integer(column) ? json_integer_value(column) : -1;
    if (number < 0 || number >= columns->count || !json_is_number(threshold))
        return failure("is damaged: one of its trees is malformed");
    if (columns->items[number] < 0)
        return failure("uses a feature that this kiln lacks; train it again");
    PUSH(arena, forest->nodes,
         (TreeNode){.feature = columns->items[number], (float)json_number_value(threshold)});
    TRY(add_tree(arena, forest, json_array_get(tree, 2), columns));
    forest->nodes.items[root].other = forest->nodes.count;
    return add_tree(arena, forest, json_array_get(tree, 3), columns);
}

Error forest_add(Arena *arena, Forest *forest, const json_t *trees, const Columns *columns)
{
    for (size_t i = 0; i < json_array_size(trees); i++) {
        PUSH(arena, forest->roots, forest->nodes.count);
        TRY(add_tree(arena, forest, json_array_get(trees, i), columns));
    }
    return json_array_size(trees) > 0 ? success() : failure("is damaged: it has no trees");
}

static json_t *saved_field(const json_t *tree, const char *name, json_int_t node)
{
    return json_array_get(json_object_get(tree, name), (size_t)node);
}

/* XGBoost has a list for each field of the nodes. NULL if something is missing. */
static json_t *nest_saved(const json_t *tree, json_int_t node, int depth)
{
    json_t *value = saved_field(tree, "split_conditions", node);
    json_int_t left = json_integer_value(saved_field(tree, "left_children", node));
    json_int_t right = json_integer_value(saved_field(tree, "right_children", node));
    if (!value || depth > DEEPEST_SAVED)
        return NULL;
    if (left < 0)
        return json_incref(value);
    return json_pack("[O, O, o?, o?]", saved_field(tree, "split_indices", node), value,
                     nest_saved(tree, left, depth + 1), nest_saved(tree, right, depth + 1));
}

Error forest_add_saved(Arena *arena, Forest *forest, const char *saved, const Columns *columns)
{
    json_auto_t *file = json_loads(saved, 0, NULL);
    json_auto_t *trees = json_array();
    json_t *flat = NULL;
    json_unpack(file, "{s:{s:{s:{s:o}}}}", "learner", "gradient_booster", "model", "trees", &flat);
    for (size_t i = 0; i < json_array_size(flat); i++)
        json_array_append_new(trees, nest_saved(json_array_get(flat, i), 0, 0));
    return forest_add(arena, forest, trees, columns);
}
