#include "measure/hazards.h"

enum { NOBODY = -1 };

/* Two readers are enough: whoever writes next is not both. */
typedef struct Touch {
    int64_t period;
    int16_t writer, readers[2];
} Touch;

Hazards hazards_begin(Arena *arena, int64_t shared_bytes)
{
    return (Hazards){arena, NEW_ARRAY(arena, Touch, shared_bytes + 1), .period = 1};
}

void hazards_pass_barrier(Hazards *hazards)
{
    hazards->period++;
}

static bool is_other(int earlier, int thread)
{
    return earlier != NOBODY && earlier != thread;
}

static bool conflicts(const Touch *touch, int thread, bool writes, Rival *rival)
{
    *rival = (Rival){touch->writer, true};
    for (int i = 0; i < 2 && writes && !is_other(rival->thread, thread); i++)
        *rival = (Rival){touch->readers[i], false};
    return is_other(rival->thread, thread);
}

bool hazard_in_shared(Hazards *hazards, int64_t offset, int thread, bool writes, Rival *rival)
{
    Touch *touch = &hazards->shared[offset];
    if (touch->period != hazards->period)
        *touch = (Touch){hazards->period, NOBODY, {NOBODY, NOBODY}};
    if (conflicts(touch, thread, writes, rival))
        return true;
    if (writes)
        touch->writer = (int16_t)thread;
    else
        touch->readers[is_other(touch->readers[0], thread)] = (int16_t)thread;
    return false;
}

bool hazard_in_global(Hazards *hazards, int64_t element, int64_t elements, int64_t thread)
{
    if (!hazards->writers)
        hazards->writers = NEW_ARRAY(hazards->arena, uint32_t, elements);
    uint32_t earlier = hazards->writers[element];
    hazards->writers[element] = (uint32_t)(thread % UINT32_MAX) + 1;
    return earlier != 0 && earlier != hazards->writers[element];
}
