#include "measure/card.h"

#include "target/cuda_driver.h"

typedef struct {
    const Region *region;
    DevicePointer copy;
} Mirror;

struct Card {
    Arena arena;
    bool is_open;
    CudaDriver driver;
    void *started, *stopped;
    LIST(Mirror) mirrors;
    DevicePointer filler; /* what a flush writes */
    size_t filler_bytes;
};

Error card_explain(const Card *card, int result)
{
    return cuda_check(&card->driver, result);
}

/* For what only the card or its driver can be to blame for. */
static Error attempt(const Card *card, const char *action, CudaResult result)
{
    Error error = card_explain(card, result);
    return error.failed ? failure("cannot %s the GPU: %s", action, error.message) : success();
}

Error card_open(Card **card)
{
    static Card only;
    *card = &only;
    if (only.is_open)
        return success();
    TRY(cuda_open(&only.driver));
    TRY(attempt(&only, "time", only.driver.create_event(&only.started, 0)));
    TRY(attempt(&only, "time", only.driver.create_event(&only.stopped, 0)));
    only.is_open = true;
    return success();
}

/* Placements may share a region. */
static const Region *region_of(const TensorMemory *buffer, Placement placement)
{
    for (int place = 0; place < PLACE_COUNT; place++) {
        if (region_is_near(&buffer->regions[place], buffer->at[placement]))
            return &buffer->regions[place];
    }
    return &buffer->regions[placement];
}

static const Mirror *find_mirror(const Card *card, const Region *region)
{
    for (int i = 0; i < card->mirrors.count; i++) {
        if (card->mirrors.items[i].region == region)
            return &card->mirrors.items[i];
    }
    return NULL;
}

static CudaResult move_bytes(const CudaDriver *driver, Mirror mirror, Transfer transfer)
{
    const Region *region = mirror.region;
    if (region->bytes == 0)
        return CUDA_OK;
    if (transfer == TRANSFER_SPOIL)
        return driver->fill(mirror.copy, 0xFF, region->bytes);
    return transfer == TRANSFER_TO_CARD
               ? driver->upload(mirror.copy, region->start, region->bytes)
               : driver->download(region->start, mirror.copy, region->bytes);
}

Error card_transfer(Card *card, const TensorMemory *buffer, Placement placement, Transfer transfer)
{
    const Region *region = region_of(buffer, placement);
    const Mirror *known = find_mirror(card, region);
    Mirror mirror = known ? *known : (Mirror){.region = region};
    if (!known) {
        TRY(attempt(card, "fit the tensors into",
                    card->driver.allocate(&mirror.copy, region->bytes ? region->bytes : 1)));
        PUSH(&card->arena, card->mirrors, mirror);
    }
    return attempt(card, "copy to or from", move_bytes(&card->driver, mirror, transfer));
}

Error card_address(Card *card, const TensorMemory *buffer, Placement placement, intptr_t *address)
{
    const Region *region = region_of(buffer, placement);
    const Mirror *mirror = NULL;
    while (!(mirror = find_mirror(card, region)))
        TRY(card_transfer(card, buffer, placement, TRANSFER_TO_CARD));
    *address = (intptr_t)mirror->copy + (buffer->at[placement] - region->start);
    return success();
}

/* The driver has no call for it. Twice the cache is written, as it may not evict the oldest line.
 */
Error card_flush(Card *card)
{
    const CudaDriver *driver = &card->driver;
    const char *action = "flush the cache of";
    if (!card->filler) {
        int device = 0;
        int bytes = 0;
        TRY(attempt(card, action, driver->get_device(&device, 0)));
        TRY(attempt(card, action, driver->get_attribute(&bytes, CUDA_L2_BYTES, device)));
        card->filler_bytes = 2 * (size_t)bytes;
        TRY(attempt(card, action, driver->allocate(&card->filler, card->filler_bytes)));
    }
    return attempt(card, action, driver->fill(card->filler, 0, card->filler_bytes));
}

Error card_start_clock(Card *card)
{
    return attempt(card, "time", card->driver.record_event(card->started, NULL));
}

Error card_stop_clock(Card *card, double *seconds)
{
    float milliseconds = 0;
    TRY(card_explain(card, card->driver.record_event(card->stopped, NULL)));
    TRY(card_explain(card, card->driver.await_event(card->stopped)));
    TRY(card_explain(card, card->driver.elapsed_time(&milliseconds, card->started, card->stopped)));
    *seconds = milliseconds * 1e-3;
    return success();
}
