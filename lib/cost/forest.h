/* Decision trees over a store's features, whose values are summed. XGBoost grows them, but kiln
 * walks them itself: loading that library and a model into it takes as long as scoring a hundred
 * candidates, and a search starts `rank` several times a round. */
#pragma once

#include "cost/features.h"

typedef struct {
    int feature; /* or -1 in a leaf */
    float value; /* of a leaf; or the threshold, below which the next node follows */
    int other;   /* the node that follows otherwise */
} TreeNode;

/* Ready for use when zeroed. */
typedef struct {
    LIST(TreeNode) nodes;
    LIST(int) roots;
} Forest;

/* Which feature each column stands for; -1 for one that this kiln lacks. */
typedef LIST(int) Columns;

float forest_value(const Forest *forest, const Features *features);

/* In JSON, a tree is a leaf's value, or [COLUMN, THRESHOLD, TREE BELOW, TREE OTHERWISE]. Here the
 * columns are all the features. */
json_t *forest_to_json(const Forest *forest);

/* Each adds trees: a list of those above, or the ones of a model as XGBoost saves it. */
Error forest_add(Arena *arena, Forest *forest, const json_t *trees, const Columns *columns);
Error forest_add_saved(Arena *arena, Forest *forest, const char *saved, const Columns *columns);
