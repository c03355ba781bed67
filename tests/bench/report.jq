# Turns timings into the lines of results.jsonl, and those into a table.

# Whether a sample of an output is kiln's, which `export` checked against the reference. The bound
# is there to catch a library that was asked for the wrong thing, and not to judge its rounding.
def agrees_with($own):
    length == ($own | length) and all(.[], $own[]; . != null)
    and ([., $own] | transpose | map(.[0] - .[1] | fabs) | max) <= 1e-3 * ($own | map(fabs) | max);

# The input is every turn of a case. tests/bench/run gives the rest as named arguments.
def judge_case:
    $ARGS.named as $given
    | $given.task[0].task as $task
    | (map(select(.contestant == "kiln")) | min_by(.seconds)) as $own
    | (map(select(.contestant != "kiln")) | group_by(.contestant) | map(
        min_by(.seconds)
        | {key: .contestant, value: (
            del(.contestant, .bytes, .sample) + {agrees: (.sample | agrees_with($own.sample))})}
      )) as $rivals
    | ($rivals | map(select(.key != "TVM")) | min_by(.value.seconds)) as $fastest
    | ($task.flops * $given.useful) as $flops
    | ($flops / $own.seconds / $given.peak) as $of_peak
    | ($own.bytes / $own.seconds / $given.bandwidth) as $of_bandwidth
    | {
        kind: "case", group: $given.group, case: $given.case,
        params: $task.params, $flops, bytes: $own.bytes,
        tuning_seconds: $given.tuning_seconds,
        seconds: $own.seconds,
        recorded_seconds: ($given.best | map(select(.task.id == $task.id))[0].result.seconds),
        rivals: ($rivals | from_entries),
        fastest: $fastest.key,
        ratio: (if $fastest then $fastest.value.seconds / $own.seconds else null end),
        peak_flops: $given.peak, bytes_per_second: $given.bandwidth, $of_peak, $of_bandwidth
      };

def summarise:
    map(select(.ratio)) as $compared
    | ($compared | min_by(.ratio)) as $lowest
    | {
        kind: "summary",
        compared: ($compared | length),
        geometric_mean: (if $lowest then $compared | map(.ratio | log) | add / length | exp else null end),
        lowest_ratio: $lowest.ratio, lowest_case: $lowest.case,
        failed: map(select(.error).case)
      };

def fixed($digits):
    pow(10; $digits) as $unit
    | (. * $unit | round) as $scaled
    | "\($scaled / $unit | floor).\($scaled % $unit + $unit | tostring | .[1:])";

def spaces($count): [range($count) | " "] | join("");
def flush_left($width): . + spaces($width - length);
def row: (.[0] | flush_left(16)) + (.[1:] | map(spaces(10 - length) + " " + .) | join(""));
def microseconds: . * 1e6 | fixed(1);

def columns:
    if .group == "images" then ["Halide", "OpenCV"] else ["oneDNN", "OpenBLAS", "MKL", "TVM"] end;

def show_machine:
    "\(.model) (\(.target.cpu)), \(.target.threads) threads, \(.target.vector_bytes * 8)-bit vectors,"
        + " caches of \(.target.caches | map(. / 1024 | tostring) | join(", ")) KB",
    "measured: f32 FMA peak \(.peak_flops / 1e9 | fixed(1)) GFLOP/s,"
        + " memory read at \(.memory_bytes_per_second / 1e9 | fixed(1)) GB/s",
    (.versions | to_entries[] | (.key | flush_left(10)) + .value),
    "",
    "Times are in microseconds. The ratio is the fastest library's time over kiln's.",
    (["case", "kiln"] + columns + ["ratio", "of ceiling"] | row);

def show_case:
    ([.case, (.seconds | microseconds)]
     + [.rivals[columns[]]
        | if . then (if .agrees then "" else "*" end) + (.seconds | microseconds) else "-" end]
     + [if .ratio then .ratio | fixed(2) else "-" end,
        "\([.of_peak, .of_bandwidth] | max * 100 | round)%"]
     | row)
    + (if .of_peak >= .of_bandwidth then " FMA peak" else " bandwidth" end)
    + (if all(.rivals[]; .agrees) then "" else "  (* its answer differs from kiln's)" end);

def show_summary:
    "",
    if .compared == 0 then "No case was compared with a library."
    else "Geometric mean \(.geometric_mean | fixed(2)) over \(.compared) cases;"
        + " lowest \(.lowest_ratio | fixed(2)), on \(.lowest_case)."
    end,
    (.failed | select(length > 0) | "Failed: \(join(", ")).");

def show:
    if .kind == "machine" then show_machine
    elif .kind == "summary" then show_summary
    elif .error then (.case | flush_left(16)) + " failed: " + .error
    else show_case
    end;
