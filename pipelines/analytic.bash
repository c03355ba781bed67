# The source that `kiln lookup --fallback analytic` runs. It reads one task, and prints the candidate
# that the analytic cost model likes best. Nothing is compiled or timed, so any target will do.
set -euo pipefail

commands=$(dirname "${BASH_SOURCE[0]}")
draws=1024

# postproc's summary is of no interest here, unless it fails.
finish() {
    local summary
    { summary=$("$commands/kiln-postproc" 2>&1 >&3); } 3>&1 || {
        echo "$summary" >&2
        return 1
    }
}

"$commands/kiln-sample" -n $draws | finish | "$commands/kiln-rank" --model analytic --top 1
