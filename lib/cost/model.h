/* A learned cost model. A program's score is the sum of its rows' scores, and a row's is its share
 * of the analytic efficiency, scaled to the task, plus the trees' correction. So a model that has
 * seen little still ranks as the analytic one does. */
#pragma once

#include "cost/booster.h"
#include "cost/features.h"

/* The stores that matter to a program's time. */
typedef struct {
    int count;
    Features *features;
    const Store **stores;
    double *efficiencies, efficiency; /* each one's, and their sum */
} Rows;

/* The result lives in `arena`, but for the stores themselves. */
Rows rows_of(Arena *arena, const Profile *profile);

typedef struct {
    Booster booster;
    LIST(int) columns; /* the features that the trees see */
    json_t *scales;    /* from efficiency to normalised throughput, by task id */
    double scale;      /* for any other task */
} Model;

double model_scale(const Model *model, const char *task_id);

/* The model's columns of each row of so many programs. */
Matrix select_columns(Arena *arena, const Model *model, const Rows *programs, int count);

Error model_write(Arena *arena, const Model *model, const char *path);
/* Even if it fails, end with model_free. */
Error model_read(Arena *arena, const char *path, Model *model);
void model_free(Model *model);
