# Reading a list that a user wrote, one entry a line.

# Copies the file $1 ("-" is stdin) to $2 as UTF-8 with plain line ends, however an editor saved it.
copy_text() {
    [[ $1 == - || (-r $1 && ! -d $1) ]] || die "cannot read $1"
    cat -- "$1" >"$2.raw"
    local encoding=''
    case $(od -An -tx1 -N2 "$2.raw") in
    ' ff fe' | ' '??' 00') encoding=UTF-16LE ;;
    ' fe ff' | ' 00 '??) encoding=UTF-16BE ;;
    esac
    if [[ -n $encoding ]]; then
        iconv -f "$encoding" -t UTF-8 "$2.raw" || die "$1 is not text"
    else
        cat "$2.raw"
    fi >"$2"
    rm "$2.raw"
    LC_ALL=C sed -i 's/^\xef\xbb\xbf//; s/\r$//; s/\r/\n/g' "$2"
    ! LC_ALL=C grep -qaP '\x00' "$2" || die "$1 is not text"
}

# Prints "NUMBER ENTRY" for each line of the file $1 that is more than space and a comment.
list_entries() {
    LC_ALL=C awk '{ sub(/(^|[ \t])#.*/, ""); gsub(/^[ \t]+|[ \t]+$/, "") } $0 != "" { print NR, $0 }' <"$1"
}
