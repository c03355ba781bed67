#include "measure/card.h"

static struct {
    void *started, *stopped; /* events */
    DevicePointer filler;    /* what a flush writes */
} card;

/* For what only the card or its driver can be to blame for. */
static Error attempt(const char *action, CudaResult result)
{
    Error error = cuda_check(result);
    return error.failed ? failure("cannot %s the GPU: %s", action, error.message) : success();
}

Error card_open(void)
{
    if (card.stopped)
        return success();
    TRY(cuda_open());
    TRY(attempt("time", cuda_driver.create_event(&card.started, 0)));
    return attempt("time", cuda_driver.create_event(&card.stopped, 0));
}

/* Placements may share a region. */
static Region *region_of(TensorMemory *buffer, Placement placement)
{
    for (int place = 0; place < PLACE_COUNT; place++) {
        if (region_is_near(&buffer->regions[place], buffer->at[placement]))
            return &buffer->regions[place];
    }
    return &buffer->regions[placement];
}

static CudaResult move_bytes(const Region *region, Transfer transfer)
{
    if (region->bytes == 0)
        return CUDA_OK;
    if (transfer == TRANSFER_SPOIL)
        return cuda_driver.fill(region->on_card, 0xFF, region->bytes);
    return transfer == TRANSFER_TO_CARD
               ? cuda_driver.upload(region->on_card, region->start, region->bytes)
               : cuda_driver.download(region->start, region->on_card, region->bytes);
}

Error card_transfer(TensorMemory *buffer, Placement placement, Transfer transfer)
{
    Region *region = region_of(buffer, placement);
    if (!region->on_card)
        TRY(attempt("fit the tensors into",
                    cuda_driver.allocate(&region->on_card, region->bytes ? region->bytes : 1)));
    return attempt("copy to or from", move_bytes(region, transfer));
}

Error card_address(TensorMemory *buffer, Placement placement, intptr_t *address)
{
    const Region *region = region_of(buffer, placement);
    if (!region->on_card)
        TRY(card_transfer(buffer, placement, TRANSFER_TO_CARD));
    *address = (intptr_t)region->on_card + (buffer->at[placement] - region->start);
    return success();
}

/* The driver has no call for it. Twice the cache is written, as its oldest line may stay. */
Error card_flush(void)
{
    const char *action = "flush the cache of";
    CudaDevice device;
    TRY(cuda_describe_device(&device)); /* the parent has asked, to know that the task runs here */
    size_t bytes = 2 * (size_t)device.l2_bytes;
    if (!card.filler)
        TRY(attempt(action, cuda_driver.allocate(&card.filler, bytes)));
    return attempt(action, cuda_driver.fill(card.filler, 0, bytes));
}

Error card_start_clock(void)
{
    return attempt("time", cuda_driver.record_event(card.started, NULL));
}

Error card_stop_clock(double *seconds)
{
    float milliseconds = 0;
    TRY(cuda_check(cuda_driver.record_event(card.stopped, NULL)));
    TRY(cuda_check(cuda_driver.await_event(card.stopped)));
    TRY(cuda_check(cuda_driver.elapsed_time(&milliseconds, card.started, card.stopped)));
    *seconds = milliseconds * 1e-3;
    return success();
}
