#include "artifact/link.h"

#include "base/capture.h"
#include "base/file.h"
#include "base/text.h"

#include <elf.h>
#include <fnmatch.h>
#include <sys/utsname.h>
#include <unistd.h>

/* What the runtime and plain loops call. */
static const char *const usual_imports[] = {
    "GOMP_*",  "omp_*",  "malloc", "aligned_alloc", "free",
    "madvise", "memset", "memcpy", "memmove",       "getauxval",
};

typedef struct {
    Elf64_Half machine;
    const char *arch;
    const char *prefix, *package; /* of the binutils for it on a host of another architecture */
} Toolchain;

static const Toolchain toolchains[] = {
    {EM_X86_64, "x86_64", "x86_64-linux-gnu-", "gcc-x86-64-linux-gnu"},
    {EM_AARCH64, "aarch64", "aarch64-linux-gnu-", "gcc-aarch64-linux-gnu"},
};

/* The object itself says which architecture it is for. */
static Toolchain toolchain_for(Code object)
{
    Elf64_Ehdr file;
    memcpy(&file, object.bytes, sizeof file);
    struct utsname host = {0};
    uname(&host);
    for (int i = 0; i < COUNT(toolchains); i++) {
        if (toolchains[i].machine == file.e_machine && !same_text(toolchains[i].arch, host.machine))
            return toolchains[i];
    }
    return (Toolchain){.prefix = "", .package = "binutils"};
}

static bool is_unusual(const char *symbol)
{
    for (int i = 0; i < COUNT(usual_imports); i++) {
        if (fnmatch(usual_imports[i], symbol, 0) == 0)
            return false;
    }
    return true;
}

static Elf64_Shdr section_header(Code object, const Elf64_Ehdr *file, size_t index)
{
    Elf64_Shdr section;
    memcpy(&section, object.bytes + file->e_shoff + (index * sizeof section), sizeof section);
    return section;
}

/* The object is LLVM's own, so its tables are trusted. */
static bool imports_any(Code object, bool (*matches)(const char *symbol))
{
    Elf64_Ehdr file;
    memcpy(&file, object.bytes, sizeof file);
    for (size_t index = 0; index < file.e_shnum; index++) {
        Elf64_Shdr table = section_header(object, &file, index);
        if (table.sh_type != SHT_SYMTAB)
            continue;
        const char *names = object.bytes + section_header(object, &file, table.sh_link).sh_offset;
        for (size_t at = sizeof(Elf64_Sym); at < table.sh_size; at += sizeof(Elf64_Sym)) {
            Elf64_Sym symbol;
            memcpy(&symbol, object.bytes + table.sh_offset + at, sizeof symbol);
            if (symbol.st_shndx == SHN_UNDEF && matches(names + symbol.st_name))
                return true;
        }
    }
    return false;
}

static bool is_openmp(const char *symbol)
{
    return fnmatch("GOMP_*", symbol, 0) == 0;
}

bool needs_openmp(Code object)
{
    return imports_any(object, is_openmp);
}

/* Not `dlopen`, since a GPU's kernel has none of the others and cannot do without that. */
static bool marks_optional_imports(const char *symbol)
{
    return same_text(symbol, "dladdr1");
}

/* Runs one of the binutils for the object's architecture. Empty arguments are left out. */
#define RUN_TOOL(arena, object, tool, ...)                                                         \
    run_tool(arena, object, tool, (const char *[]){__VA_ARGS__, NULL})
static Error run_tool(Arena *arena, Code object, const char *tool, const char *const *arguments)
{
    Toolchain tools = toolchain_for(object);
    Strings line = {0};
    PUSH(arena, line, arena_format(arena, "%s%s", tools.prefix, tool));
    for (; *arguments; arguments++) {
        if (**arguments)
            PUSH(arena, line, *arguments);
    }
    PUSH(arena, line, NULL);
    char *output = NULL;
    return capture_output(arena, tools.package, line.items, "", &output);
}

/* A path that starts with - or @ would be taken for an option. */
static const char *as_operand(Arena *arena, const char *path)
{
    return path[0] == '/' ? path : arena_format(arena, "./%s", path);
}

/* For the runtime's weak references, which an older glibc lacks or has in another library. ld gives
 * even those the version that this machine's glibc has, and an older one then refuses the library.
 * It leaves NAME@ without a version. */
#define UNVERSIONED(name) "--redefine-sym=" name "=" name "@"

static Error link_through(Arena *arena, Code object, const char *input, const char *soname,
                          const char *path)
{
    TRY(file_write(input, object.bytes, object.length));
    if (imports_any(object, marks_optional_imports))
        TRY(RUN_TOOL(arena, object, "objcopy", UNVERSIONED("dladdr1"), UNVERSIONED("dlopen"),
                     UNVERSIONED("pthread_once"), UNVERSIONED("__libc_single_threaded"), input));
    /* Reading libm and libc takes ld three times as long as all the rest. A candidate can do
     * without if it calls only what is known to be in libc, which every process has loaded.
     * Libraries go by their full names, which need no -dev package. */
    bool whole = soname || imports_any(object, is_unusual);
    return RUN_TOOL(arena, object, "ld", "-shared", "-znoexecstack", "-zrelro", "-znow",
                    "--eh-frame-hdr", "-o", as_operand(arena, path), input, "--as-needed",
                    needs_openmp(object) ? "-l:libgomp.so.1" : "",
                    soname ? arena_format(arena, "-soname=%s", soname) : "",
                    whole ? "-l:libm.so.6" : "", whole ? "-l:libc.so.6" : "",
                    whole ? "--no-undefined" : "");
}

Error link_shared(Arena *arena, Code object, const char *soname, const char *path)
{
    const char *input = as_operand(arena, arena_format(arena, "%s.o", path));
    Error error = link_through(arena, object, input, soname, path);
    unlink(input);
    return error;
}

Error link_static(Arena *arena, Code object, const char *object_path, const char *path)
{
    TRY(file_write(object_path, object.bytes, object.length));
    return RUN_TOOL(arena, object, "ar", "rcsD", as_operand(arena, path),
                    as_operand(arena, object_path));
}

Error link_merged(Arena *arena, const Strings *paths, const char *path, Code *object)
{
    Strings arguments = {0};
    PUSH(arena, arguments, "-r");
    PUSH(arena, arguments, "-o");
    PUSH(arena, arguments, as_operand(arena, path));
    for (int i = 0; i < paths->count; i++)
        PUSH(arena, arguments, as_operand(arena, paths->items[i]));
    PUSH(arena, arguments, NULL);
    TRY(run_tool(arena, *object, "ld", arguments.items));
    TRY(RUN_TOOL(arena, *object, "objcopy", "--localize-hidden", as_operand(arena, path)));
    return file_read(arena, path, LARGEST_OBJECT, (char **)&object->bytes, &object->length);
}
