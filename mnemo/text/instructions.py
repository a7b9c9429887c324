"""The two pieces of syntax that hosts add to Markdown in an instruction file: includes and path scopes."""

import re

_CODE_OR_INCLUDE = re.compile(r"(?s)```.*?```|`[^`\n]*`|(?<![^\s(*])@((?:\\ |[\w~./-]){1,300})")
_SCOPE = re.compile(r"(?im)^(?:globs|paths|applyTo)[ \t]*:(.*(?:\n[ \t-].*|\n\].*)*)")
_ALWAYS = re.compile(r"""(?im)^(?:alwaysApply[ \t]*:[ \t"']*true|trigger[ \t]*:[ \t]*always_on)""")
_EVERYTHING = ("*", "**", "**/*")


def includes_in(text: str) -> tuple[list[str], str]:
    """The files that `@path` names outside code, and the text without them. `@scope/package` is no file."""
    names = []

    def taken(found: re.Match[str]) -> str:
        name = (found[1] or "").rstrip(".").replace("\\ ", " ")
        is_alone = found[0] in text.splitlines()
        if not (name and is_alone) and not re.search(
            r"(?i)\.(?:md|mdc|markdown|\w+rules)$|^(?:\.\.?|~)/", name
        ):
            return found[0]
        names.append(name)
        return ""

    rest = _CODE_OR_INCLUDE.sub(taken, text)
    return names, rest


def scopes_in(header: str) -> list[str]:
    """The globs that a rule file's frontmatter limits it to. Hosts take `globs: *.rs`, which is not YAML."""
    found = None if _ALWAYS.search(header) else _SCOPE.search(header)
    listed = re.sub(r"(?m)(?:^|\s)#.*|^\s*-\s", "", found[1]).strip() if found else ""
    listed = listed[1:-1] if listed[:1] + listed[-1:] == "[]" else listed
    globs = [
        it.strip().strip("\"' ").removeprefix("./") for it in re.findall(r"(?:\{[^{}\n]*\}|[^,\n])+", listed)
    ]
    globs = [it for it in dict.fromkeys(globs) if it not in ("", "null", "~")]
    return [] if any(it in _EVERYTHING for it in globs) else globs
