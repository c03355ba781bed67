#include "export/deliver.h"

#include "artifact/link.h"
#include "base/file.h"
#include "base/lock.h"
#include "base/text.h"
#include "export/delivery.h"
#include "export/header.h"

typedef struct {
    Exporter *exporter;
    const Fleet *fleet;
    Strings member_libraries;
} Shipment;

/* The prefix of a member's symbols. Several are called through forwarders of the fleet's name. */
static const char *member_name(Arena *arena, const Fleet *fleet, int member)
{
    if (fleet->members.count == 1)
        return fleet->name;
    char *name =
        arena_format(arena, "%s_%s", fleet->name, fleet->members.items[member].task->target.cpu);
    for (char *mark = name; (mark = strpbrk(mark, "-."));)
        *mark = '_';
    /* A hypervisor may hide features, so two members can have one CPU's name. */
    return arena_format(arena, "%s_%d", name, member);
}

static Error compile_member(Arena *arena, const Shipment *shipment, int member, Code *object)
{
    CodeForm form = shipment->exporter->without_openmp ? CODE_WITHOUT_OPENMP : CODE_OBJECT;
    Compiled compiled;
    TRY(worker_compile(
        &shipment->exporter->worker, arena, shipment->fleet->members.items[member].record,
        member_name(arena, shipment->fleet, member), form, PATIENT_BUILD_SECONDS, &compiled));
    *object = compiled.object;
    return compiled.fault;
}

/* Each member also gets a library of its own, since the fleet's would run only the best. */
static Error compile_several(Delivery *delivery, Shipment *shipment, Code *object)
{
    Arena *arena = delivery->arena;
    const Fleet *fleet = shipment->fleet;
    Strings parts = {0};
    Strings prefixes = {0};
    for (int i = 0; i < fleet->members.count; i++) {
        const char *name = member_name(arena, fleet, i);
        PUSH(arena, prefixes, name);
        PUSH(arena, parts, delivery_draft(delivery, arena_format(arena, "%s.member.o", name)));
        PUSH(arena, shipment->member_libraries,
             delivery_draft(delivery, arena_format(arena, "%s.member.so", name)));
        TRY(compile_member(arena, shipment, i, object));
        TRY(file_write(parts.items[i], object->bytes, object->length));
        TRY(link_shared(arena, *object, NULL, shipment->member_libraries.items[i]));
    }
    TRY(compile_forwarders(arena, fleet->members.items[0].task, fleet->name, &prefixes, object));
    PUSH(arena, parts, delivery_draft(delivery, "fleet.forwarders.o"));
    TRY(file_write(parts.items[parts.count - 1], object->bytes, object->length));
    return link_merged(arena, &parts, delivery_draft(delivery, "fleet.merged.o"), object);
}

static Error draft_libraries(Delivery *delivery, Shipment *shipment)
{
    Code object = {0};
    TRY(shipment->fleet->members.count == 1 ? compile_member(delivery->arena, shipment, 0, &object)
                                            : compile_several(delivery, shipment, &object));
    return finish_libraries(delivery, object);
}

/* The member that `create` picks here is judged in the very library that is to be delivered. */
static Error inspect_members(const Delivery *delivery, const Shipment *shipment)
{
    const Fleet *fleet = shipment->fleet;
    Inspector *inspect = shipment->exporter->inspect;
    double seconds = shipment->exporter->check_time;
    bool judged = false;
    int next = 0;
    for (; next < fleet->members.count && !judged; next++)
        TRY(inspect(&fleet->members.items[next], delivery->library, fleet->name, seconds, &judged));
    for (; next < fleet->members.count; next++)
        TRY(inspect(&fleet->members.items[next], shipment->member_libraries.items[next],
                    member_name(delivery->arena, fleet, next), seconds, &judged));
    return success();
}

static Error make_files(Delivery *delivery, void *context)
{
    Shipment *shipment = context;
    TRY(machine_lock(LOCK_TO_COMPILE));
    Error error = draft_libraries(delivery, shipment);
    machine_unlock();
    TRY(error);
    const Fleet *fleet = shipment->fleet;
    const char *header = NULL;
    TRY(export_header(delivery->arena, fleet, NULL, delivery->openmp, &header));
    finish_file(delivery, "h", header, strlen(header));
    if (!target_is_gpu(&fleet->members.items[0].task->target)) /* NumPy's arrays are on the host */
        finish_module(delivery, export_python(delivery->arena, fleet));
    return inspect_members(delivery, shipment);
}

Error deliver_fleet(Arena *arena, Exporter *exporter, const Fleet *fleet)
{
    return deliver(arena, exporter->folder, fleet->name, make_files,
                   &(Shipment){exporter, .fleet = fleet});
}
