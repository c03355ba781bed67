load helpers

TENSORS='input X: f32[8] input A: i32[8] input U: u8[8] input H: f16[8] input T: f32[256]'

# types TYPE EXPRESSION TREE: the tree that the compiler gets for an output of that type.
types() {
    "$PROGRAMS/typed_tree" <<<"$TENSORS output Y: $1[i < 8] = $2" >tree
    diff <(echo "$3") <(tail -n 1 tree)
}

# accepted SOURCE: and with no index left to check at run time.
accepted() {
    "$PROGRAMS/typed_tree" <<<"$1" >tree
    run ! grep -E '[[ ]![^:=]' tree
}

# refused CAUSE [SOURCE]; without a source, w.kiln is used as it is.
refused() {
    [ $# -lt 2 ] || echo "$2" >w.kiln
    run -1 --separate-stderr kiln task w.kiln
    [ -z "$output" ]
    # shellcheck disable=SC2154 # run sets stderr
    grep -F -- "$1" <<<"${stderr%%$'\n'*}"
}

repeat() {
    local spaces
    printf -v spaces '%*s' "$2" ''
    echo "${spaces// /$1}"
}

@test "every example and edge case is accepted" {
    for file in "$EXAMPLES"/*.kiln "$FIXTURES"/edge-cases/*.kiln; do
        "$PROGRAMS/typed_tree" <"$file"
    done
}

@test "each refused edge case gets exit 1 and names the cause in its first comment" {
    for file in "$FIXTURES"/edge-cases/refused/*.kiln; do
        cp "$file" w.kiln
        refused "$(sed -n '1s/^# \([^:]*\).*/\1/p' w.kiln)"
    done
}

@test "an error gives the file, line, column, cause and the line with a caret" {
    printf 'input bias: f32[8]\n\toutput Y: f32[i < 8] = bais[i] # é\n' >w.kiln
    run -1 kiln task w.kiln
    [ "${lines[0]}" = "kiln task: w.kiln:2:25: unknown name \`bais\`; did you mean \`bias\`?" ]
    [ "${lines[1]}" = '     output Y: f32[i < 8] = bais[i] # é' ]
    [ "${lines[2]}" = '                            ^' ]
}

@test "operators have C's precedence, and integer constants are folded" {
    types i64 '1 + 2 * 3 << 1 | 1' '15:i64'
    types i64 '1 | 6 ^ 3 & 2 == 2' '7:i64'
    types i64 '0 ? 1 : 0 ? 2 : 10 - 4 - 3' '3:i64'
    types i64 '-7 / 2 * 100 + -7 % 5 * 10 + 7 % -5' '-373:i64'
    types i64 '5 / 0 + 5 % 0 + (1 << 65) + 0x10' '18:i64'
    types i64 '-9223372036854775808 / -1' '-9223372036854775808:i64'
    types u8 'U[i] >> i % 2 * 4' '(>>:u8 U[i] (*:i64 (%:i64 i 2:i64) 4:i64))'
}

@test "casts of constants wrap, saturate and round to even" {
    types u8 'u8(300)' '44:u8'
    types i8 'i8(-300.7)' '-128:i8'
    types i32 'i32(inf - inf) + i32(round(2.5)) + i32(-1.9)' '1:i32'
    types f32 'f32(f16(2049)) + f32(bf16(259))' '2308:f32'
}

@test "literals and comparisons take their neighbour's type" {
    types f32 'X[i] / 8' '(/:f32 X[i] 8:f32)'
    types f32 'X[i] * (1 / 2)' '(*:f32 X[i] 0:f32)'
    types f32 'X[i] * (A[i] > 0)' '(*:f32 X[i] (>:f32 A[i] 0:i32))'
    types i32 '(X[i] > 0) + (i < 5)' '(+:i32 (>:i32 X[i] 0:f32) (<:i32 i 5:i64))'
    types f16 'i < 4 ? H[i] : 0' '(?:f16 (<:i64 i 4:i64) H[i] 0:f16)'
    types u8 'U[i] + 300' '(+:u8 U[i] 44:u8)'
}

@test "a number beyond its neighbour's type keeps its value where wrapping would change the answer" {
    types i32 'U[i] < 256' '(<:i32 i64(U[i]) 256:i64)'
    types u8 'U[i] / 256' 'u8((/:i64 i64(U[i]) 256:i64))'
}

@test "axes widen an integer and convert to a float or to the type being defined" {
    types i32 'A[i] + i' 'i32((+:i64 i64(A[i]) i))'
    types f32 'X[i] + i / 2' '(+:f32 X[i] f32((/:i64 i 2:i64)))'
    types f32 'sqrt(i) * 0.5' '(*:f32 (sqrt:f32 f32(i)) 0.5:f32)'
    types f32 'floor(i * 0.3)' 'f32((floor:f64 (*:f64 f64(i) 0.3:f64)))'
}

@test "a reduction into f16 has an f32 body" {
    types f16 'max over k < 8: H[k]' 'f32(H[k])'
    types f16 'sum over k < 8: X[k]' 'X[k]'
}

@test "types never mix without a cast" {
    refused 'mixed types: i32 and u8' "$TENSORS output Y: i32[i < 8] = i < 4 ? A[i] : U[i]"
    refused 'mixed types: i32 and a float' "$TENSORS output Y: i32[i < 8] = A[i] * 0.5"
    refused 'is f32 but its value is i32' "$TENSORS output Y: f32[i < 8] = A[i]"
    refused 'f16 only stores' "$TENSORS output Y: f16[i < 8] = H[i] + H[i]"
    refused 'takes integers' "$TENSORS output Y: f32[i < 8] = X[i] & 1"
    refused 'float index' "$TENSORS output Y: f32[i < 8] = X[i * 0.5]"
}

@test "keywords are reserved only where they stand" {
    accepted 'kernel kernel param param = 2, over = 3, size = 1 input input: f32[param]
        const in: f32[over] in [0, 1] let sum: f32[] = sum over max < over: in[max]
        output output: f32[let < param] = max(sum[], input[let]) * size'
}

@test "common slips are named" {
    refused 'only at the top' 'input X: f32[8] output Y: f32[] = 2 * sum over k < 8: X[k]'
    refused 'malformed number' 'output Y: f32[] = 0.5f'
    refused 'comments start with' 'output Y: f32[] = 1 // one'
    refused 'unknown type' 'output Y: float[] = 1'
    refused 'did you mean' 'output Y: f32[] = sqr(2)'
    refused 'takes 2 arguments' 'output Y: f32[] = max(1)'
    refused 'is a tensor' 'input x: f32[] output Y: f32[] = x'
    refused 'duplicate name' 'param N = 4 output Y: f32[N < 4] = 1'
    refused 'duplicate name' 'output Y: f32[i < 4] = sum over i < 4: 1'
    refused 'use before definition' 'output Y: f32[i < 4, j < i] = 1'
    refused 'the element that it defines' 'output Y: f32[i < 4] = Y[i]'
    refused 'cannot use a size' 'size L <= 4 const W: f32[L] output Y: f32[] = 1'
    refused 'cannot hold' 'input U: u8[4] in [0, 256] output Y: f32[] = 1'
    refused 'size overflow' 'param N = 4294967296 * 4294967296 output Y: f32[i < N] = 1'
    refused 'unexpected character' 'output Y: f32[] = 1 − 2'
    refused 'the workload is empty' '# nothing'
}

@test "the unchosen side of a constant condition may divide by zero or stray" {
    accepted 'param S = 0, N = S == 0 ? 4 : 8 / S input X: f32[N]
        output Y: f32[i < N] = S ? X[i + 100] : X[i]'
}

@test "reads are proven for every size, however large the bound" {
    local head='size L <= 1000000, M <= 1000 input X: f32[L] input F: f32[M * L]'
    accepted "$head output Y: f32[i < L] = sum over k < i + 1: X[i - k] + X[L - 1 - k]"
    accepted "$head output Y: f32[i < L] = X[max(i - 1, 0)] + X[min(i + 1, L - 1)] + X[(i + 5) % L]"
    accepted "$head output Y: f32[i < (L + 1) / 2] = X[2 * i] + (2 * i + 1 < L ? X[2 * i + 1] : 0)"
    accepted "$head output Y: f32[i < L - 2] = sum over r < 3: X[i + r]"
    accepted "$head output Y: f32[i < L + 2] = !(i == 0 || i > L) ? X[i - 1] : 0"
    accepted "$head output Y: f32[i < L + 2] = (i > 0) + (i <= L) == 2 && X[i - 1] > 0"
    accepted "$head output Y: f32[i < 2 * L] = (i - 1) % 2 == 0 ? X[(i - 1) / 2] : 0"
    accepted "$head output Y: f32[i < M, j < L] = F[i * L + j] + F[j * M + i]"
    accepted "$head input Z: f32[M, L] output Y: f32[t < M * L] = Z[t / L, t % L]"
    accepted "$head param HALF = L / 2 output Y: f32[i < HALF] = X[i + HALF]"
    refused 'is 0 when L = 0' "$head output Y: f32[] = X[0]"
    refused 'out-of-bounds read' "$head output Y: f32[i < (L + 1) / 2] = X[2 * i + 1]"
    refused 'out-of-bounds read' "$head output Y: f32[i < L] = sum over k < i + 2: X[k]"
}

@test "indices may pass through bits and floats, and an empty loop reads nothing" {
    accepted 'input X: f32[1000002] output Y: f32[i < 1000002] = X[i ^ 1]'
    accepted 'input X: f32[10] output Y: f32[i < 25] = X[i32(floor(i * 0.4))]'
    accepted 'input X: f32[0] output Y: f32[i < 4] = sum over k < 0: X[i]'
    refused 'is 10 when i = 25' 'input X: f32[10] output Y: f32[i < 26] = X[i32(i * 0.41)]'
    refused 'is -128 when i = 128' 'input X: f32[200] output Y: f32[i < 200] = X[i8(i)]'
    refused 'out-of-bounds read' "$TENSORS output Y: f32[i < 8] = A[i] > 0 ? X[i + 1] : 0"
}

@test "an index from data is proven for any data, or else checked at run time" {
    accepted "$TENSORS output Y: f32[i < 8] = T[U[i]] + X[A[i] % 8] + X[A[i] & 7] + X[U[i] >> 5]"
    accepted "$TENSORS output Y: f32[i < 8] = A[i] >= 1 && A[i] <= 8 ? X[A[i] - 1] : 0"
    accepted "$TENSORS let c: i32[i < 8] = min(max(A[i], 0), 7) output Y: f32[i < 8] = X[c[i]]"
    accepted "$TENSORS output Y: f32[i < 8] = sum over k < min(A[i], 8): X[k]"
    types f32 'X[A[i]]' 'X[!i64(A[i])]'
    types f32 'X[abs(A[i]) / 1073741824]' 'X[!i64((/:i32 (abs:i32 A[i]) 1073741824:i32))]'
    types f32 'sum over k < A[i]: X[k]' 'X[!k]'
}

@test "a range for test data proves nothing" {
    "$PROGRAMS/typed_tree" <"$FIXTURES/edge-cases/embedding.kiln" | grep -F 'table[!'
}

@test "an axis's bound is the largest that its extent can be" {
    run -0 "$PROGRAMS/typed_tree" <<<'size L <= 100
        output Y: f32[i < L, j < 100 - L] = sum over k < i, w < min(i + 3, L) - i: 1'
    [ "${lines[0]}" = 'bounds 100 100 98 3' ] # j exists only while L < 100
}

@test "the bounds proof agrees with brute force on random workloads" {
    "$PROGRAMS/bounds_proof" 300 1
}

@test "past each limit there is a clear refusal" {
    refused 'nested too deeply' "output Y: f32[] = $(repeat '(' 5000)1"
    refused 'nested too deeply' "output Y: f32[] = $(repeat '-' 5000)1"
    refused 'nested too deeply' "output Y: f32[] = $(repeat '1 + ' 5000)1"
    refused 'nested too deeply' "output Y: f32[] = $(repeat '1 ? 1 : ' 5000)1"
    refused 'has rank 9' 'input X: f32[1, 1, 1, 1, 1, 1, 1, 1, 1]'
    refused 'too many axes' "output Y: f32[] = sum over $(printf 'k%d < 2, ' {1..9}): 1"
    refused 'too many tensors' "$(printf 'output Y%d: f32[] = 1\n' {1..129})"
    refused 'too many sizes' "$(printf 'size L%d <= 1\n' {1..9})"
    refused 'too many params' "$(printf 'param P%d = 1\n' {1..513})"
    refused 'name is too long' "output $(repeat Y 65): f32[] = 1"
    refused 'size overflow' 'input X: u8[1 << 23, 1 << 23] output Y: f32[] = 1'
    refused 'size overflow' 'output Y: f32[] = sum over k < 1 << 46: 1'
    refused 'the workload is too large' \
        "size P0 <= 1 $(for n in {1..40}; do echo "param P$n = P$((n - 1)) + P$((n - 1))"; done)"
    head -c 262145 /dev/zero | tr '\0' '#' >w.kiln
    refused 'the file is too large'
}

@test "a workload at the limits is accepted" {
    accepted "input X: f32[] output Y: f32[] = $(repeat 'X[] + ' 255)X[]"
    accepted "$(printf 'output Y%d: f32[] = 1\n' {1..128})"
}

@test "a file means the same however an editor saved it" {
    local file=$EXAMPLES/matmul.kiln
    sed 's/$/\r/' "$file" >crlf.kiln
    tr '\n' '\r' <"$file" >cr.kiln
    printf '\xEF\xBB\xBF' | cat - "$file" >bom.kiln
    iconv -f UTF-8 -t UTF-16 crlf.kiln >utf16.kiln
    iconv -f UTF-8 -t UTF-16BE bom.kiln >utf16be.kiln
    for saved in crlf cr bom utf16 utf16be; do
        diff <(kiln task "$file") <(kiln task $saved.kiln)
    done
    printf '# caf\xE9 in Latin-1\n' | cat - "$file" >latin.kiln
    diff <(kiln task "$file" | jq .task.id) <(kiln task latin.kiln | jq .task.id)
}

@test "half a surrogate pair in a comment does not garble the rest of a UTF-16 file" {
    local file=$EXAMPLES/matmul.kiln
    printf '\xFF\xFE#\0\x00\xD8\n\0' >half.kiln
    iconv -f UTF-8 -t UTF-16LE "$file" >>half.kiln
    diff <(kiln task "$file" | jq .task.id) <(kiln task half.kiln | jq .task.id)
}

@test "a file that is not text is called what it is" {
    gzip <"$EXAMPLES/matmul.kiln" >w.kiln
    refused 'compressed with gzip'
    iconv -f UTF-8 -t UTF-16LE "$EXAMPLES/matmul.kiln" >w.kiln
    refused 'UTF-16 without a byte order mark'
    rm w.kiln
    refused 'No such file'
    mkdir w.kiln
    refused 'Is a directory'
}
