#include "cost/model.h"

#include <math.h>

enum { MOST_ROWS = 16 };

/* Of a correction: far beyond any that is learnt, but it keeps an edited model's scores finite. */
static const double WIDEST = 30;

/* Of the estimated time. Most stores, such as those that clear a tile, come nowhere near it. */
static const double NEGLIGIBLE = 0.01;

static bool matters(const Profile *profile, const Store *store)
{
    int costlier = 0;
    for (int i = 0; i < profile->stores.count; i++)
        costlier += profile->stores.items[i]->seconds > store->seconds;
    return costlier == 0 ||
           (costlier < MOST_ROWS && store->seconds >= NEGLIGIBLE * profile->seconds);
}

Rows rows_of(Arena *arena, const Profile *profile)
{
    Rows rows = {.stores = NEW_ARRAY(arena, const Store *, profile->stores.count + 1)};
    double seconds = 0;
    for (int i = 0; i < profile->stores.count; i++) {
        const Store *store = profile->stores.items[i];
        if (matters(profile, store)) {
            rows.stores[rows.count++] = store;
            seconds += store->seconds;
        }
    }
    rows.features = NEW_ARRAY(arena, Features, rows.count + 1);
    rows.shares = NEW_ARRAY(arena, double, rows.count + 1);
    rows.efficiency = profile->efficiency;
    for (int i = 0; i < rows.count; i++) {
        features_of(profile, rows.stores[i], &rows.features[i]);
        rows.shares[i] = rows.stores[i]->seconds / seconds;
    }
    return rows;
}

void correct_rows(Rows *rows, const float *corrections)
{
    double time = 0;
    for (int row = 0; row < rows->count; row++)
        time += rows->shares[row] *= exp(fmin(fmax(corrections[row], -WIDEST), WIDEST));
    for (int row = 0; row < rows->count; row++)
        rows->shares[row] /= time;
    rows->efficiency /= rows->count > 0 ? time : 1;
}

void apply_forest(Arena *arena, const Forest *forest, Rows *rows)
{
    float *corrections = NEW_ARRAY(arena, float, rows->count + 1);
    for (int row = 0; row < rows->count; row++)
        corrections[row] = forest_value(forest, &rows->features[row]);
    correct_rows(rows, corrections);
}

double model_scale(const Model *model, const char *task_id)
{
    const json_t *scale = json_object_get(model->scales, task_id);
    return scale ? json_number_value(scale) : model->scale;
}

void score_rows(Arena *arena, const Model *model, const char *task_id, Rows *rows, double *scores)
{
    if (!model->adds)
        apply_forest(arena, &model->forest, rows);
    for (int row = 0; row < rows->count; row++)
        scores[row] = (model_scale(model, task_id) * rows->efficiency * rows->shares[row]) +
                      (model->adds ? forest_value(&model->forest, &rows->features[row]) : 0);
}
