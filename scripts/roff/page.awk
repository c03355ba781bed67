# What every man page has. scripts/manual sets the variables of the environment.

# Replaces every `from` in `text`, taking both as they are.
function replace(text, from, to,    done, at) {
    done = ""
    while ((at = index(text, from)) > 0) {
        done = done substr(text, 1, at - 1) to
        text = substr(text, at + length(from))
    }
    return done text
}

# Text that roff prints as it is, so that a command can be copied from the page.
function escape(text) {
    text = replace(text, "\\", "\\e")
    text = replace(text, "-", "\\-")
    text = replace(text, "'", "\\(aq")
    text = replace(text, "\"", "\\(dq")
    text = replace(text, "`", "\\(ga")
    text = replace(text, "^", "\\(ha")
    text = replace(text, "~", "\\(ti")
    return text ~ /^\./ ? "\\&" text : text
}

function see_also(    pages, count, i) {
    print ".SH SEE ALSO"
    count = split(ENVIRON["SEE_ALSO"], pages, " ")
    for (i = 1; i <= count; i++)
        print ".BR \\%" replace(escape(pages[i]), "(", " (") (i < count ? "," : "")
}

BEGIN {
    print ".\\\" -*- coding: utf-8 -*-"
    print ".nr HY 0"
    printf ".TH %s %s %s \"%s\" \"kiln manual\"\n", toupper(ENVIRON["PAGE"]), ENVIRON["SECTION"],
        ENVIRON["DATE"], ENVIRON["VERSION"]
    print ".nh\n.ad l\n.SH NAME"
    print escape(ENVIRON["PAGE"]) " \\- " escape(ENVIRON["TITLE"])
}
