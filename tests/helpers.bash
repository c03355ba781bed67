# Loaded by every test file. KILN_BUILD chooses the build under test.
bats_require_minimum_version 1.5.0

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
KILN_BUILD=$(cd "$ROOT" && cd "${KILN_BUILD:-build}" && pwd)
export ROOT KILN_BUILD
export EXAMPLES=$ROOT/examples FIXTURES=$ROOT/tests/fixtures PROGRAMS=$KILN_BUILD/tests
export PATH=$KILN_BUILD/bin:$PATH
unset KILN_EXEC_PATH KILN_STORE_MB

# One store for each file, so that what setup_file builds is there for its tests.
export KILN_STORE=${BATS_FILE_TMPDIR:-$BATS_RUN_TMPDIR}/store
export KILN_LOCK=${BATS_FILE_TMPDIR:-$BATS_RUN_TMPDIR}/lock

# Verify the program after each pass of lowering.
export KILN_VERIFY=1

# A sanitizer's finding must not pass for the exit 1 that a test expects.
export ASAN_OPTIONS=${ASAN_OPTIONS:-exitcode=99:allocator_may_return_null=1}
export UBSAN_OPTIONS=${UBSAN_OPTIONS:-exitcode=99:halt_on_error=1:print_stacktrace=1}

setup() {
    cd "$BATS_TEST_TMPDIR" || return
}
