#include "task/npy.h"

#include "base/file.h"
#include "base/text.h"
#include "workload/constant.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { LONGEST_HEADER = 1 << 16, MOST_DIMENSIONS = 64 };

typedef struct {
    char code[16]; /* NumPy's name for the type, without the byte order: "f4" */
    bool swapped, column_major;
    int rank;
    int64_t shape[MOST_DIMENSIONS];
} Header;

typedef struct {
    const char *code, *name;
} NumpyType;

static const NumpyType numpy_types[TYPE_COUNT] = {
    [TYPE_F64] = {"f8", "float64"},  [TYPE_F32] = {"f4", "float32"}, [TYPE_F16] = {"f2", "float16"},
    [TYPE_BF16] = {"f4", "float32"}, [TYPE_I64] = {"i8", "int64"},   [TYPE_I32] = {"i4", "int32"},
    [TYPE_I16] = {"i2", "int16"},    [TYPE_I8] = {"i1", "int8"},     [TYPE_U32] = {"u4", "uint32"},
    [TYPE_U16] = {"u2", "uint16"},   [TYPE_U8] = {"u1", "uint8"},
};

/* Where the value for a key of the header's Python dictionary begins, or "". */
static const char *field(const char *text, const char *key)
{
    const char *found = strstr(text, key);
    const char *colon = found ? strchr(found, ':') : NULL;
    return colon ? colon + 1 + strspn(colon + 1, " ") : "";
}

static bool parse_shape(const char *text, Header *header)
{
    if (*text++ != '(')
        return false;
    for (;;) {
        text += strspn(text, "L, "); /* Python 2 wrote 3L */
        if (!isdigit((unsigned char)*text) || header->rank == MOST_DIMENSIONS)
            return *text == ')';
        char *end = NULL;
        header->shape[header->rank++] = strtoll(text, &end, 10);
        text = end;
    }
}

static bool parse_header(const char *text, Header *header)
{
    const char *type = field(text, "descr");
    const char *order = field(text, "fortran_order");
    if (*type == '[')
        snprintf(header->code, sizeof header->code, "structured");
    else if (sscanf(type, "%*1['\"]%*1[<>|=]%15[0-9A-Za-z]", header->code) != 1)
        return false;
    header->swapped = type[1] == (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '>' : '<');
    header->column_major = strncmp(order, "True", 4) == 0;
    return (header->column_major || strncmp(order, "False", 5) == 0) &&
           parse_shape(field(text, "shape"), header);
}

/* `first` is what has been read of it. */
static Error wrong_kind(FILE *file, const unsigned char first[8])
{
    char start[SIGNATURE_BYTES];
    memcpy(start, first, 8);
    size_t rest = fread(start + 8, 1, sizeof start - 8, file);
    const char *kind = foreign_file_kind(start, 8 + rest);
    return failure("is %s%snot a .npy file, as numpy.save writes", kind ? kind : "",
                   kind ? ", " : "");
}

static Error read_header(Arena *arena, FILE *file, Header *header)
{
    unsigned char start[8] = {0};
    bool whole = fread(start, sizeof start, 1, file) == 1;
    if (ferror(file))
        return failure("cannot be read: %s", strerror(errno));
    if (memcmp(start, "PK\3\4", 4) == 0)
        return failure("is a zip archive, as numpy.savez writes: save one array with numpy.save");
    if (!whole)
        return failure("is not a .npy file, as numpy.save writes: it is too short");
    if (memcmp(start, "\x93NUMPY", 6) != 0)
        return wrong_kind(file, start);
    if (start[6] < 1 || start[6] > 3)
        return failure("has .npy version %d: kiln reads 1 to 3", start[6]);
    unsigned char digits[4] = {0};
    whole = fread(digits, start[6] == 1 ? 2 : 4, 1, file) == 1;
    size_t length = 0;
    for (int i = 0; i < COUNT(digits); i++)
        length |= (size_t)digits[i] << 8 * i;
    char *text = arena_alloc(arena, LONGEST_HEADER + 1);
    if (!whole || length > LONGEST_HEADER || fread(text, 1, length, file) != length ||
        !parse_header(text, header))
        return failure("has a damaged .npy header");
    return success();
}

static const char *shape_text(Arena *arena, const int64_t *shape, int rank)
{
    Text text = {.arena = arena};
    for (int i = 0; i < rank; i++)
        text_add(&text, shape[i] < 0 ? "%sany" : "%s%" PRId64, i ? ", " : "", shape[i]);
    return text_string(&text);
}

static Error check_shape(Arena *arena, const Header *header, ArrayForm *form, size_t *count)
{
    bool same = form->rank < 0 ? header->rank <= MAX_RANK : header->rank == form->rank;
    double most = 1;
    *count = 1;
    for (int i = 0; i < header->rank && same; i++) {
        bool is_open = form->rank < 0 || form->shape[i] < 0;
        form->shape[i] = is_open ? header->shape[i] : form->shape[i];
        same = form->shape[i] == header->shape[i];
        most *= (double)(header->shape[i] ? header->shape[i] : 1);
        *count *= (size_t)header->shape[i];
    }
    if (!same)
        return failure("has the wrong shape: it is [%.200s], and `%s` is [%s]%s",
                       shape_text(arena, header->shape, header->rank), form->name,
                       shape_text(arena, form->shape, form->rank),
                       form->remark ? form->remark : "");
    form->rank = header->rank;
    return most < (double)ELEMENT_LIMIT ? success() : failure("does not fit in memory");
}

static Error check_type(const Header *header, const ArrayForm *form)
{
    /* V2 is how NumPy saves the bfloat16 of ml_dtypes. */
    bool has_bits = same_text(header->code, "u2") || same_text(header->code, "V2");
    if (same_text(header->code, numpy_types[form->type].code) ||
        (form->type == TYPE_BF16 && has_bits) ||
        (form->type == TYPE_U8 && same_text(header->code, "b1")))
        return success();
    const char *found = header->code;
    for (int i = 0; i < TYPE_COUNT; i++)
        if (same_text(header->code, numpy_types[i].code))
            found = numpy_types[i].name;
    return failure("has the wrong type: it holds %s, and `%s` is %s; save it with .astype(\"%s\")",
                   found, form->name, type_info[form->type].name, numpy_types[form->type].name);
}

static void narrow_to_bf16(unsigned char *element)
{
    float value = 0;
    uint32_t bits = 0;
    memcpy(&value, element, sizeof value);
    value = (float)constant_narrow(TYPE_BF16, value);
    memcpy(&bits, &value, sizeof bits);
    uint16_t upper = (uint16_t)(bits >> 16);
    memcpy(element, &upper, sizeof upper);
}

/* The row-major place of the element that comes at `position` in the file. */
static size_t place_of(const Header *header, size_t position)
{
    if (!header->column_major)
        return position;
    size_t place = 0;
    for (int i = 0; i < header->rank; i++) {
        size_t extent = (size_t)header->shape[i];
        place = (place * extent) + (position % extent);
        position /= extent;
    }
    return place;
}

static bool read_elements(FILE *file, const Header *header, size_t count, size_t element_bytes,
                          unsigned char *elements)
{
    size_t stored_bytes = (size_t)(header->code[1] - '0');
    if (!header->swapped && !header->column_major && stored_bytes == element_bytes)
        return fread(elements, element_bytes, count, file) == count;
    for (size_t i = 0; i < count; i++) {
        unsigned char element[8] = {0};
        for (size_t byte = 0; byte < stored_bytes; byte++)
            element[header->swapped ? stored_bytes - 1 - byte : byte] =
                (unsigned char)getc_unlocked(file);
        if (feof_unlocked(file) || ferror_unlocked(file))
            return false;
        if (stored_bytes != element_bytes)
            narrow_to_bf16(element);
        memcpy(elements + (place_of(header, i) * element_bytes), element, element_bytes);
    }
    return true;
}

static Error read_array(Arena *arena, FILE *file, ArrayForm *form, void **elements, size_t *bytes)
{
    Header header = {0};
    TRY(read_header(arena, file, &header));
    TRY(check_type(&header, form));
    size_t count = 0;
    TRY(check_shape(arena, &header, form, &count));
    size_t element_bytes = (size_t)type_info[form->type].bytes;
    *bytes = count * element_bytes;
    unsigned char *memory = malloc(*bytes + 1);
    if (!memory)
        return failure("does not fit in memory");
    if (!read_elements(file, &header, count, element_bytes, memory)) {
        free(memory);
        return failure("is cut short: it ends before its %zu elements do", count);
    }
    *elements = memory;
    return success();
}

Error npy_read_array(const char *path, ArrayForm *form, void **elements, size_t *bytes)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return failure("cannot read %s: %s", path, strerror(errno));
    SCOPED_ARENA(arena);
    Error error = read_array(&arena, file, form, elements, bytes);
    fclose(file);
    return error.failed ? failure("%s %s", path, error.message) : success();
}

Error npy_read(const char *path, const Workload *workload, const Tensor *tensor, void **elements,
               size_t *bytes)
{
    ArrayForm form = {tensor->name, tensor->type, tensor->rank,
                      .remark = workload->sizes.count ? " with the sizes at their bounds" : NULL};
    for (int i = 0; i < tensor->rank; i++)
        form.shape[i] = tensor_extent(workload, tensor, i, NULL);
    return npy_read_array(path, &form, elements, bytes);
}
