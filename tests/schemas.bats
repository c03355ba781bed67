load helpers

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    kiln task "$EXAMPLES/matmul.kiln" -D M=16 -D N=16 -D K=16 >task.jsonl
    kiln sample -n 3 task.jsonl | kiln postproc >candidates.jsonl
    jq -c '.schedule = {steps: ["parallel nowhere i"]}' task.jsonl |
        cat candidates.jsonl - | kiln build --embed >built.jsonl
    kiln run built.jsonl >measured.jsonl
}

setup() {
    cd "$BATS_FILE_TMPDIR" || return
}

# Checks each line of stdin against schemas/$1.schema.json. Exits 3 at the first that is invalid.
validate() {
    local python=python3
    # The python3 on PATH may be one that does not see Debian's modules.
    python3 -c 'import jsonschema' 2>/dev/null || python=/usr/bin/python3
    "$python" -W ignore -c '
import json, pathlib, sys, jsonschema
schemas = {path.name: json.loads(path.read_text()) for path in pathlib.Path(sys.argv[1]).iterdir()}
schema = schemas[sys.argv[2] + ".schema.json"]
resolver = jsonschema.RefResolver("", schema, store=schemas)
validator = jsonschema.Draft202012Validator(schema, resolver=resolver)
for each in schemas.values():
    validator.check_schema(each)
records = [json.loads(line) for line in sys.stdin]
assert records
for record in records:
    for error in validator.iter_errors(record):
        print(error.message)
        sys.exit(3)
' "$ROOT/schemas" "$1"
}

@test "what each stage writes matches its schema" {
    for workload in "$EXAMPLES"/*.kiln; do
        kiln task "$workload"
    done | validate task
    kiln mutate -n 3 measured.jsonl | cat - candidates.jsonl built.jsonl | validate candidate
    kiln features built.jsonl | kiln rank --model analytic --stages | validate candidate
    jq -se 'any(.error) and any(.result)' measured.jsonl
    for flag in --dry --check-only '--race --race-time 0.1'; do
        # shellcheck disable=SC2086
        kiln run $flag built.jsonl
    done | cat - measured.jsonl | validate measured
}

@test "the schemas refuse what is not such a record" {
    run -3 validate candidate <task.jsonl
    run -3 validate measured <candidates.jsonl
    for edit in 'del(.result.seconds)' '.task.id = 7' \
        '.error = {stage: "run", kind: "runtime", message: ""}'; do
        run -3 validate measured < <(jq -c "select(.result) | $edit" measured.jsonl)
    done
}

@test "records from TVM's logs are valid, with a workload or without" {
    kiln import "$FIXTURES"/tvm/{*.log,metaschedule} | validate record
    kiln import "$FIXTURES/tvm/layer.log" --workload "$FIXTURES/tvm/layer.kiln" | validate record
}
