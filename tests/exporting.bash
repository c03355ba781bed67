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
