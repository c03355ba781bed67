# Turns a page of docs/ into a man page. Load page.awk first.
# A table becomes a list, since its cells are sentences, for which a terminal is too narrow.

# Code is bold, and a link is its text.
function styled(text,    parts, count, i, done) {
    while (match(text, /\]\([^ )]*\)/)) {
        done = substr(text, 1, RSTART - 1)
        text = substr(text, RSTART + RLENGTH)
        if (match(done, /\[[^[]*$/))
            done = substr(done, 1, RSTART - 1) substr(done, RSTART + 1)
        text = done text
    }
    count = split(text, parts, "`")
    done = ""
    for (i = 1; i <= count; i++) {
        if (i > 1)
            done = done ((in_code_span = !in_code_span) ? "\\fB" : "\\fR")
        done = done escape(in_code_span ? parts[i] : replace(parts[i], "**", ""))
    }
    return done
}

function split_row(row, cells,    count, i) {
    count = split(replace(substr(row, 2), "\\|", SUBSEP), cells, "|") - 1
    for (i = 1; i <= count; i++) {
        cells[i] = replace(cells[i], SUBSEP, "|")
        gsub(/^ +| +$/, "", cells[i])
    }
    return count
}

function begin_paragraph() {
    if (paragraph_ended && !after_heading)
        print ".PP"
    paragraph_ended = after_heading = 0
}

/^ *```/ {
    if (!in_block)
        begin_paragraph()
    print (in_block = !in_block) ? ".RS 4\n.EX" : ".EE\n.RE"
    next
}

in_block {
    print escape($0)
    next
}

/^$/ {
    paragraph_ended = 1
    columns = 0
    next
}

/^#+ / {
    title = replace(substr($0, length($1) + 2), "`", "")
    print $1 == "#" ? ".SH DESCRIPTION" : $1 == "##" ? ".SH " escape(toupper(title)) : ".SS " escape(title)
    after_heading = 1
    next
}

/^\|[-|: ]*$/ { next }

/^\|/ && !columns {
    columns = split_row($0, headings)
    begin_paragraph()
    print "\\fI" styled(replace(headings[1] (columns == 2 ? ": " tolower(headings[2]) : ""), "`", "")) "\\fR"
    next
}

/^\|/ {
    split_row($0, row)
    print ".TP\n\\&" styled(row[1])
    for (column = 2; column <= columns; column++) {
        if (row[column] == "")
            continue
        if (columns > 2)
            printf "%s\\fI%s:\\fR ", (column > 2 ? ".br\n" : ""), styled(headings[column])
        print styled(row[column])
    }
    next
}

/^(-|[0-9]+\.) / {
    print ".IP " ($1 == "-" ? "\\(bu" : $1) " 3\n" styled(substr($0, length($1) + 2))
    paragraph_ended = after_heading = 0
    next
}

{
    begin_paragraph()
    sub(/^ +/, "")
    print styled($0)
}

END { see_also() }
