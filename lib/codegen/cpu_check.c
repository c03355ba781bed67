#include "codegen/cpu_check.h"

static const struct {
    const char *arch;
    const char *declarations; /* of the functions that the requirements call */
    void (*write_requirements)(Text *text, const Target *target);
} checks[] = {
    {"x86_64", "", write_x86_requirements},
    {"aarch64", "declare i64 @getauxval(i64)\n", write_aarch64_requirements},
};

void write_requirement(Text *text, const char *label)
{
    text_add(text, "  br i1 %%%s.ok, label %%%s.passed, label %%refuse\n%s.passed:\n", label, label,
             label);
}

/* An architecture without a row gets no definition, so its runtime fails to build. */
void write_cpu_check(Text *text, const Target *target)
{
    for (int i = 0; i < COUNT(checks); i++) {
        if (!same_text(checks[i].arch, target->arch))
            continue;
        text_add(text, "%sdefine internal i1 @$.supported() alwaysinline #0 {\n",
                 checks[i].declarations);
        checks[i].write_requirements(text, target);
        text_add(text, "  ret i1 true\nrefuse:\n  ret i1 false\n}\n");
    }
}
