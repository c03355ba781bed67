#include "base/spelling.h"

#include "base/integer.h"

#include <string.h>

enum { LONGEST_NAME = 40 };

/* The fewest insertions, deletions, replacements and swaps of neighbours between two names. */
static int64_t edit_distance(const char *left, size_t rows, const char *right, size_t columns)
{
    int64_t cost[LONGEST_NAME + 1][LONGEST_NAME + 1] = {{0}};
    for (size_t row = 0; row <= rows; row++) {
        for (size_t column = 0; column <= columns; column++) {
            if (row == 0 || column == 0) {
                cost[row][column] = (int64_t)(row + column);
                continue;
            }
            int64_t best = cost[row - 1][column - 1] + (left[row - 1] != right[column - 1]);
            best = smaller(best, smaller(cost[row - 1][column], cost[row][column - 1]) + 1);
            if (row > 1 && column > 1 && left[row - 1] == right[column - 2] &&
                left[row - 2] == right[column - 1])
                best = smaller(best, cost[row - 2][column - 2] + 1);
            cost[row][column] = best;
        }
    }
    return cost[rows][columns];
}

const char *nearest_name(const char *typed, const Strings *names)
{
    size_t length = strlen(typed);
    const char *nearest = NULL;
    int64_t nearest_distance = length > 4 ? 3 : length > 1 ? 2 : 1;
    for (int index = 0; index < names->count && length <= LONGEST_NAME; index++) {
        const char *name = names->items[index];
        size_t name_length = strlen(name);
        if (name_length > LONGEST_NAME)
            continue;
        bool abbreviates = length >= 3 && strncmp(typed, name, length) == 0;
        int64_t distance = abbreviates ? 1 : edit_distance(typed, length, name, name_length);
        if (distance < nearest_distance) {
            nearest = name;
            nearest_distance = distance;
        }
    }
    return nearest;
}
