#include "export/names.h"

#include "base/text.h"

/* Each list has a space on both sides of every word. */
static const char python_keywords[] =
    " False None True and as assert async await break class continue def del elif else except "
    "finally for from global if import in is lambda nonlocal not or pass raise return try while "
    "with yield ";

/* The standard library, and NumPy. A script's own folder is searched before them. */
static const char python_modules[] =
    " abc aifc annotationlib antigravity argparse array ast asynchat asyncio asyncore atexit "
    "audioop base64 bdb binascii bisect builtins bz2 cProfile calendar cgi cgitb chunk cmath cmd "
    "code codecs codeop collections colorsys compileall compression concurrent configparser "
    "contextlib contextvars copy copyreg crypt csv ctypes curses dataclasses datetime dbm decimal "
    "difflib dis distutils doctest email encodings ensurepip enum errno faulthandler fcntl "
    "filecmp fileinput fnmatch fractions ftplib functools gc genericpath getopt getpass gettext "
    "glob graphlib grp gzip hashlib heapq hmac html http idlelib imaplib imghdr imp importlib "
    "inspect io ipaddress itertools json keyword lib2to3 linecache locale logging lzma mailbox "
    "mailcap marshal math mimetypes mmap modulefinder msilib msvcrt multiprocessing netrc nis "
    "nntplib nt ntpath nturl2path numbers numpy opcode operator optparse os ossaudiodev pathlib "
    "pdb pickle pickletools pipes pkgutil platform plistlib poplib posix posixpath pprint profile "
    "pstats pty pwd py_compile pyclbr pydoc pydoc_data pyexpat queue quopri random re readline "
    "reprlib resource rlcompleter runpy sched secrets select selectors shelve shlex shutil signal "
    "site sitecustomize smtpd smtplib sndhdr socket socketserver spwd sqlite3 sre_compile "
    "sre_constants sre_parse ssl stat statistics string stringprep struct subprocess sunau "
    "symtable sys sysconfig syslog tabnanny tarfile telnetlib tempfile termios textwrap this "
    "threading time timeit tkinter token tokenize tomllib trace traceback tracemalloc tty turtle "
    "turtledemo types typing unicodedata unittest urllib usercustomize uu uuid venv warnings wave "
    "weakref webbrowser winreg winsound wsgiref xdrlib xml xmlrpc zipapp zipfile zipimport zlib "
    "zoneinfo ";

/* NAME.h would be found before the C library's. */
static const char c_headers[] =
    " alloca assert complex ctype dirent dlfcn endian errno error fcntl features fenv float "
    "inttypes limits locale malloc math memory omp poll sched search semaphore setjmp signal "
    "stdalign stdarg stdatomic stdbool stddef stdint stdio stdlib string strings threads time "
    "unistd wchar wctype ";

/* libNAME.so would be found before the system's. */
static const char c_libraries[] = " c dl gcc gcc_s gomp m pthread rt ";

/* The C library has a NAME_create, NAME_destroy or NAME_OK. */
static const char c_prefixes[] =
    " F R W X cnd epoll memfd mtx posix_spawn_file_actions posix_spawnattr pthread pthread_attr "
    "pthread_barrier pthread_cond pthread_key pthread_mutex pthread_rwlock pthread_spin sem thrd "
    "timer timerfd tss ";

static bool is_listed(const char *list, const char *word)
{
    for (const char *found = list; (found = strstr(found + 1, word));) {
        if (found[-1] == ' ' && found[strlen(word)] == ' ')
            return true;
    }
    return false;
}

bool is_python_keyword(const char *name)
{
    return is_listed(python_keywords, name);
}

const char *python_module_name(Arena *arena, const char *name)
{
    bool taken = name[0] == '_' || is_python_keyword(name) || is_listed(python_modules, name);
    return taken ? arena_format(arena, "%s_kernel", name) : name;
}

const char *clash_in_c(Arena *arena, const char *name)
{
    if (is_listed(c_prefixes, name))
        return arena_format(arena, "names that start with %s_", name);
    if (is_listed(c_headers, name))
        return arena_format(arena, "<%s.h>", name);
    return is_listed(c_libraries, name) ? arena_format(arena, "lib%s", name) : NULL;
}
