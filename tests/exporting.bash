# For the tests of `export` and `compare`.

matmul() {
    kiln task "$EXAMPLES/matmul.kiln" -D M=16 -D N=16 -D K=16 "$@"
}

with_steps() {
    jq -c '.schedule = {steps: $ARGS.positional}' --args "$@"
}

timed() {
    jq -c --argjson seconds "$1" --arg kind "${2:-measured}" '.result = {$kind, $seconds}'
}

failed() {
    jq -c '.error = {stage: "run", kind: "wrong-answer", message: "wrong"}'
}

needed_libraries() {
    readelf -d "$1" | sed -n 's/.*NEEDED.*\[\(.*\)\]/\1/p' | sort | xargs
}

interface_of() {
    echo "$1"_{clone,create,destroy,run,run_on,supported}
}

# Puts a linker in bin/ that writes the library $1 for any shared library whose path matches $2.
fake_linker() {
    mkdir -p bin
    cat >bin/ld <<END
#!/bin/sh
"$(command -v ld)" "\$@" || exit
while [ "\$1" != -o ]; do shift; done
case \$2 in $2) cp "$1" "\$2" ;; esac
END
    chmod +x bin/ld
}

# holds WORKLOAD PYTHON SCHEDULE...: the Python runs, with `f` the plan, under each schedule. One is
# a list of steps parted by semicolons. TARGETS lists the targets to do so for.
holds() {
    local python=python3 schedule target steps names=()
    # The python3 on PATH may be one that does not see Debian's modules.
    python3 -c 'import numpy' 2>/dev/null || python=/usr/bin/python3
    echo "$1" >k.kiln
    for target in ${TARGETS:-host}; do
        for schedule in "${@:3}"; do
            IFS=';' read -ra steps <<<"$schedule"
            names+=("k${#names[@]}")
            kiln task k.kiln --name "${names[-1]}" --target "$target" --threads 2 | with_steps "${steps[@]}"
        done
    done >records
    kiln export -o out records
    PYTHONPATH=out "$python" -c 'import importlib, sys, numpy as np
np.seterr(all="ignore")
rng = np.random.default_rng(1)
for name in sys.argv[2:]:
    print(name)
    f = importlib.import_module(name).Plan()
    exec(sys.argv[1])' "$2" "${names[@]}"
}
