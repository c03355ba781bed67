#include "artifact/link.h"

#include "base/capture.h"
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

/* The runtime's weak references, which an older glibc lacks or has in another library. */
static const char *const optional_imports[] = {"dladdr1", "dlopen", "pthread_once",
                                               "__libc_single_threaded"};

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

static Error run_tool(Arena *arena, const char *package, const char *const *arguments)
{
    char *output = NULL;
    return capture_output(arena, package, arguments, "", &output);
}

/* A path that starts with - or @ would be taken for an option. */
static const char *as_operand(Arena *arena, const char *path)
{
    return path[0] == '/' ? path : arena_format(arena, "./%s", path);
}

/* ld gives even a weak reference the version that this machine's glibc has, and an older one then
 * refuses the library. It leaves NAME@ without a version. */
static Error copy_unversioned(Arena *arena, Toolchain tools, const char *from, const char *to)
{
    Strings arguments = {0};
    PUSH(arena, arguments, arena_format(arena, "%sobjcopy", tools.prefix));
    for (int i = 0; i < COUNT(optional_imports); i++)
        PUSH(
            arena, arguments,
            arena_format(arena, "--redefine-sym=%s=%s@", optional_imports[i], optional_imports[i]));
    PUSH(arena, arguments, as_operand(arena, from));
    PUSH(arena, arguments, as_operand(arena, to));
    PUSH(arena, arguments, NULL);
    return run_tool(arena, tools.package, arguments.items);
}

static Error run_linker(Arena *arena, Code object, const char *object_path, const char *soname,
                        const char *path)
{
    Toolchain tools = toolchain_for(object);
    /* Libraries go by their full names, which need no -dev package. */
    const char *const common[] = {
        arena_format(arena, "%sld", tools.prefix),
        "-shared",
        "-znoexecstack",
        "-zrelro",
        "-znow",
        "--eh-frame-hdr",
        "-o",
        as_operand(arena, path),
        as_operand(arena, object_path),
        "--as-needed",
    };
    Strings arguments = {0};
    for (int i = 0; i < COUNT(common); i++)
        PUSH(arena, arguments, common[i]);
    if (needs_openmp(object))
        PUSH(arena, arguments, "-l:libgomp.so.1");
    if (soname)
        PUSH(arena, arguments, arena_format(arena, "-soname=%s", soname));
    /* Reading these two takes ld three times as long as all the rest. A candidate can do without
     * if it calls only what is known to be in libc, which every process has loaded. */
    if (soname || imports_any(object, is_unusual)) {
        PUSH(arena, arguments, "-l:libm.so.6");
        PUSH(arena, arguments, "-l:libc.so.6");
        PUSH(arena, arguments, "--no-undefined");
    }
    PUSH(arena, arguments, NULL);
    return run_tool(arena, tools.package, arguments.items);
}

static Error link_unversioned(Arena *arena, Code object, const char *object_path,
                              const char *soname, const char *path)
{
    const char *copy = arena_format(arena, "%s.unversioned", object_path);
    Error error = copy_unversioned(arena, toolchain_for(object), object_path, copy);
    if (!error.failed)
        error = run_linker(arena, object, copy, soname, path);
    unlink(copy);
    return error;
}

Error link_shared(Arena *arena, Code object, const char *object_path, const char *soname,
                  const char *path, Error *fault)
{
    Error error = imports_any(object, marks_optional_imports)
                      ? link_unversioned(arena, object, object_path, soname, path)
                      : run_linker(arena, object, object_path, soname, path);
    bool objects_fault = error.failed && strstr(error.message, "undefined reference");
    *fault = objects_fault ? error : success();
    return objects_fault ? success() : error;
}

Error link_static(Arena *arena, Code object, const char *object_path, const char *path)
{
    Toolchain tools = toolchain_for(object);
    const char *const arguments[] = {arena_format(arena, "%sar", tools.prefix), "rcsD",
                                     as_operand(arena, path), as_operand(arena, object_path), NULL};
    return run_tool(arena, tools.package, arguments);
}

Error link_merged(Arena *arena, Code first, const Strings *paths, const Strings *kept,
                  const char *path)
{
    Toolchain tools = toolchain_for(first);
    Strings merging = {0};
    PUSH(arena, merging, arena_format(arena, "%sld", tools.prefix));
    PUSH(arena, merging, "-r");
    PUSH(arena, merging, "-o");
    PUSH(arena, merging, as_operand(arena, path));
    for (int i = 0; i < paths->count; i++)
        PUSH(arena, merging, as_operand(arena, paths->items[i]));
    PUSH(arena, merging, NULL);
    TRY(run_tool(arena, tools.package, merging.items));

    Strings hiding = {0};
    PUSH(arena, hiding, arena_format(arena, "%sobjcopy", tools.prefix));
    for (int i = 0; i < kept->count; i++)
        PUSH(arena, hiding, arena_format(arena, "--keep-global-symbol=%s", kept->items[i]));
    PUSH(arena, hiding, as_operand(arena, path));
    PUSH(arena, hiding, NULL);
    return run_tool(arena, tools.package, hiding.items);
}
