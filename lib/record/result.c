#include "record/result.h"

#include "base/text.h"

#include <stdlib.h>
#include <time.h>

static const char *const kinds[KIND_UNKNOWN] = {"measured", "imported", "emulated", "fake"};

int kind_number(const char *name)
{
    int index = 0;
    while (index < COUNT(kinds) && !(name && same_text(name, kinds[index])))
        index++;
    return index;
}

bool is_result_kind(const char *name)
{
    return kind_number(name) < KIND_UNKNOWN;
}

Error check_kind_option(const char *name)
{
    return !name || is_result_kind(name)
               ? success()
               : failure("--kind is measured, imported, emulated or fake");
}

double parse_time(const char *text, double otherwise)
{
    struct tm fields = {0};
    char *rest = text ? strptime(text, "%Y-%m-%dT%H:%M:%S", &fields) : NULL;
    if (!rest && text)
        rest = strptime(text, "%Y-%m-%d %H:%M:%S", &fields);
    if (!rest)
        return otherwise;
    double fraction = *rest == '.' ? strtod(rest, &rest) : 0;
    struct tm zone = {0};
    long east = strptime(rest, "%z", &zone) ? zone.tm_gmtoff : 0;
    return (double)(timegm(&fields) - east) + fraction;
}

bool record_has_result(const json_t *record)
{
    const json_t *result = json_object_get(record, "result");
    return result && !json_is_null(result) && !record_says(record, "result", "kind", "checked") &&
           !record_failed(record);
}

bool record_suits_kind(const json_t *record, const char *kind)
{
    if (kind && record_value(record, "error", "tvm"))
        return same_text(kind, "imported");
    return !kind || !record_has_result(record) || record_says(record, "result", "kind", kind);
}
