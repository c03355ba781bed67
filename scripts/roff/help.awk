# Turns a command's --help into its man page. Load page.awk first.

function enter(name) {
    if (section == name)
        return 0
    if (section == "EXAMPLE")
        print ".EE"
    print ".SH " name
    section = name
    paragraph_ended = 0
    return 1
}

# Options and commands are bold, and what stands for a value is italic.
function styled(label,    words, count, i, text) {
    count = split(label, words, " ")
    for (i = 1; i <= count; i++)
        text = text (i > 1 ? " " : "") (words[i] ~ /^[-a-z]/ || !(i > 1) ? "\\fB" : "\\fI") \
            escape(words[i]) "\\fR"
    return text
}

/^$/ {
    paragraph_ended = 1
    next
}

/^usage: / || (section == "SYNOPSIS" && !paragraph_ended) {
    if (!enter("SYNOPSIS"))
        print ".br"
    sub(/^(usage:)? */, "")
    print styled($0)
    next
}

/^[a-z]+:$/ {
    enter(toupper(substr($0, 1, length($0) - 1)))
    if (section == "EXAMPLE")
        print ".EX"
    next
}

section == "EXAMPLE" {
    sub(/^  /, "")
    print escape($0)
    next
}

# A row of a list: a label, two spaces or more, and its meaning.
/^  [^ ]+( [^ ]+)*  +[^ ]/ {
    sub(/^  /, "")
    if ($0 ~ /^-/)
        enter("OPTIONS")
    match($0, /  +/)
    print ".TP\n" styled(substr($0, 1, RSTART - 1)) "\n" escape(substr($0, RSTART + RLENGTH))
    paragraph_ended = 0
    next
}

{
    if (section == "SYNOPSIS")
        enter("DESCRIPTION")
    if (paragraph_ended)
        print ".PP"
    paragraph_ended = 0
    sub(/^ +/, "")
    print escape($0)
}

END {
    if (section == "EXAMPLE")
        print ".EE"
    see_also()
}
