/* A small server: requests of different lengths arrive on several threads at once, each with a
 * clone of one plan, and all share one pool of threads. Nothing here uses OpenMP.
 *
 *     kiln tune examples/dense_any_rows.kiln --time 20 --db db.jsonl
 *     kiln export db.jsonl --no-openmp -o out/
 *     cc -pthread -Iout examples/serve_dense.c out/libdense_any_rows.a -lm -o serve_dense
 *     ./serve_dense
 */
#include "dense_any_rows.h"

#include <math.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

/* The shapes that dense_any_rows.h documents. */
enum { MOST_ROWS = 512, N = 768, K = 768 };
enum { POOL_THREADS = 3, CLIENTS = 8, REQUESTS = 3 };

/* One call of the parallel-for. It lives on its caller's stack. */
typedef struct Batch {
    dense_any_rows_task task;
    void *data;
    int64_t count, started, finished;
    struct Batch *next;
} Batch;

typedef struct {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    Batch *waiting; /* those with tasks that nobody has started */
    bool closing;
    pthread_t threads[POOL_THREADS];
} Pool;

/* Call it with the mutex held. */
static void run_one_task(Pool *pool, Batch *batch)
{
    int64_t index = batch->started++;
    if (batch->started == batch->count) {
        Batch **link = &pool->waiting;
        while (*link != batch)
            link = &(*link)->next;
        *link = batch->next;
    }
    pthread_mutex_unlock(&pool->mutex);
    batch->task(batch->data, index);
    pthread_mutex_lock(&pool->mutex);
    if (++batch->finished == batch->count)
        pthread_cond_broadcast(&pool->changed);
}

static void *pool_thread(void *argument)
{
    Pool *pool = argument;
    pthread_mutex_lock(&pool->mutex);
    while (!pool->closing) {
        if (pool->waiting)
            run_one_task(pool, pool->waiting);
        else
            pthread_cond_wait(&pool->changed, &pool->mutex);
    }
    pthread_mutex_unlock(&pool->mutex);
    return NULL;
}

/* The callback for run_on. The caller works too, so a busy pool never stalls a request. */
static void parallel_for(void *context, int64_t count, dense_any_rows_task task, void *data)
{
    Pool *pool = context;
    pthread_mutex_lock(&pool->mutex);
    Batch batch = {.task = task, .data = data, .count = count, .next = pool->waiting};
    pool->waiting = &batch;
    pthread_cond_broadcast(&pool->changed);
    while (batch.started < count)
        run_one_task(pool, &batch);
    while (batch.finished < count)
        pthread_cond_wait(&pool->changed, &pool->mutex);
    pthread_mutex_unlock(&pool->mutex);
}

static void pool_close(Pool *pool)
{
    pthread_mutex_lock(&pool->mutex);
    pool->closing = true;
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->mutex);
    for (int i = 0; i < POOL_THREADS; i++)
        pthread_join(pool->threads[i], NULL);
}

typedef struct {
    pthread_t thread;
    Pool *pool;
    dense_any_rows_plan *plan;
    int number, right;
    float x[MOST_ROWS][K], y[MOST_ROWS][N];
} Client;

static float weights[N][K];
static Client clients[CLIENTS];

static void fill(float *row, int seed)
{
    for (int k = 0; k < K; k++)
        row[k] = (float)(((seed * 31) + (k * k)) % 201 - 100) / 100;
}

/* Compares a few elements of every row with a plain loop. */
static bool is_right(const Client *client, int rows)
{
    for (int i = 0; i < rows; i++) {
        for (int j = i % 47; j < N; j += 47) {
            double sum = 0;
            for (int k = 0; k < K; k++)
                sum += (double)client->x[i][k] * weights[j][k];
            if (!(fabs(sum - client->y[i][j]) < 0.01))
                return false;
        }
    }
    return true;
}

static void *client_thread(void *argument)
{
    Client *client = argument;
    for (int request = 0; request < REQUESTS; request++) {
        int serial = (client->number * REQUESTS) + request;
        int rows = serial * serial % (MOST_ROWS + 1);
        for (int i = 0; i < rows; i++)
            fill(client->x[i], serial + i);
        int status = dense_any_rows_run_on(client->plan, parallel_for, client->pool, rows,
                                           client->x[0], client->y[0]);
        client->right += status == dense_any_rows_OK && is_right(client, rows);
    }
    dense_any_rows_destroy(client->plan);
    return NULL;
}

static void require(bool holds, const char *complaint)
{
    if (holds)
        return;
    fprintf(stderr, "serve_dense: %s\n", complaint);
    exit(1);
}

int main(void)
{
    require(dense_any_rows_supported(), "the kernel is for another CPU");
    for (int j = 0; j < N; j++)
        fill(weights[j], 7 * j);

    /* The weights are packed once. The clones keep them alive after the first plan is gone. */
    dense_any_rows_plan *first = dense_any_rows_create(weights[0]);
    require(first, "out of memory");
    Pool pool = {.mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    for (int i = 0; i < POOL_THREADS; i++)
        require(pthread_create(&pool.threads[i], NULL, pool_thread, &pool) == 0, "out of threads");
    for (int i = 0; i < CLIENTS; i++) {
        Client *client = &clients[i];
        client->number = i;
        client->pool = &pool;
        client->plan = dense_any_rows_clone(first);
        require(client->plan, "out of memory");
        require(pthread_create(&client->thread, NULL, client_thread, client) == 0,
                "out of threads");
    }
    dense_any_rows_destroy(first);

    int right = 0;
    for (int i = 0; i < CLIENTS; i++) {
        pthread_join(clients[i].thread, NULL);
        right += clients[i].right;
    }
    pool_close(&pool);
    printf("%d of %d requests are right\n", right, CLIENTS * REQUESTS);
    return right == CLIENTS * REQUESTS ? 0 : 1;
}
