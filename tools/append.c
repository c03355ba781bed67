/* kiln append: adds records to a database, safely beside other writers. */
#include "database/append.h"

int main(int argc, char **argv)
{
    SCOPED_ARENA(arena);
    Stream stream = {0};
    Strings folders = {0};
    const Option options[] = {
        {"rescue", .texts = &folders, .value = "DIR",
         .help = "save all that DB does not take in a file in DIR, or else in the next DIR given"},
        STRICT_OPTION(stream),
        {0},
    };
    const Command command = {"append", "DB [FILE...]",
                             "Adds each record to the end of DB as it arrives: under a lock, as a "
                             "whole line, and never\n"
                             "onto a torn one. DB is created if need be.",
                             "kiln run built.jsonl | kiln append db.jsonl", options};
    Strings operands = {0};
    int status = 0;
    if (!parse_options(&arena, &command, argc, argv, &operands, &status))
        return status;
    if (operands.count == 0)
        return usage_error(&command, "name the database");
    stream.files = (Strings){operands.items + 1, operands.count - 1, operands.count - 1};
    return stream_status(&command, &stream,
                         append_records(&arena, &command, &stream, operands.items[0], folders));
}
