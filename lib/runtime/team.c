/* Shares a phase among a team. A phase is a parallel loop, cut into a fixed number of workers. */
#include "runtime/kernel.h"
#include "runtime/system.h"

/* False for a candidate, which is never given a pool, and so compiles sooner. */
GENERATED int64_t accepts_pools;

/* `outer` holds the counters of the loops round the phase. */
typedef void Phase(FrameSlot *frame, const int64_t *outer, int64_t worker);

typedef struct {
    Phase *phase;
    FrameSlot *frame;
    const int64_t *outer;
} Job;

static void run_worker(void *data, int64_t worker)
{
    const Job *job = data;
    job->phase(job->frame, job->outer, worker);
}

/* `drive` calls this for each phase. A team may have fewer threads than there are workers, so each
 * thread takes every n-th: the same ones on every call, which keeps their data in its cache. */
void launch(const Team *team, Phase *phase, FrameSlot *frame, const int64_t *outer, int64_t workers,
            int64_t is_last)
{
    if (accepts_pools && workers > 1 && team->parallel_for) {
        team->parallel_for(team->context, workers, run_worker, &(Job){phase, frame, outer});
        return;
    }
    int64_t threads = team->threads;
    for (int64_t worker = team->thread; worker < workers; worker += threads)
        phase(frame, outer, worker);
    if (!is_last && threads > 1)
        team->barrier();
}
