"""A prompt's own words, apart from what was pasted into it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise

_LOOK = 400
"""Characters of a line that are enough to tell what it is. It keeps the cost linear."""
_WRAPPED_FROM = 56

_FENCE = re.compile(r"\s*(```|~~~|\"\"\"|''')")
_BULLET = re.compile(r"\s*(?:[-*•]|\d{1,2}[.)])\s+")
_COMMAND = re.compile(r"/[\w:-]+ ")
_QUOTED_LINE = re.compile(r"\s*>|(?: {4}|\t)(?!\s*[-*•] )")
_MACHINE_LINE = re.compile(
    r"""^\s*(?:
        [\[(]?\d{1,4}[-/:]\d\d[-/:]\d\d | [A-Z][a-z]{2}\ +\d+\ \d\d:\d\d             # a log's time
      | (?:npm|yarn|pnpm)\ (?:WARN|ERR|notice|warn|error) | [EWI]\ {2,} | [EWIF]\d{4}[ ]
      | (?:ERROR|WARN(?:ING)?|INFO|DEBUG|TRACE|FATAL|NOTICE|FAIL(?:ED)?|PASS(?:ED)?|CRITICAL|TODO|FIXME)\b
      | (?i:error|warning|warn|hint|help|fatal|tip|usage|remote|caution|info|panic|notice|deprecated)[:\[]
      | note: | [\w.]*(?:Error|Exception|Warning)\b[:(] | Traceback\  | File\ " | at\ \S+\ ?\( | Caused\ by:
      | [\w./\\-]+\.\w+[:(]\d+ | \[[^\]]*\] | \$\  | diff\ --git | @@ | \+\+\+ | [+-][A-Za-z]
        | commit\ [0-9a-f]{7}
      | (?:From|To|Subject|Author|Date|Cc): | [\w.-]+@[\w.-]+[:\ ] | [a-z]+[A-Z]\w*:[ ]
      | // | /\* | \*/ | \# | --\  | <[/!a-zA-Z] | [{}|=│╭╰⚠✖✗✘×●⎿✓✔] | "[^"]*": | -{3,}>?\s*\w
      | PS\ [A-Z]: | \w+=\S+\ \w+= | Step\ \d+/\d | (?i:hi|hello|dear|hey)\ (?i:all|team|everyone|folks)\W*$
      | (?:def|class|function|const|let|var|func|fn|import|return)\ [\w{(*]+\s*[(=:{]
    ) | [;{}]\s*$
      | \]\(https?: | \.\.\.\ *(?:ok|OK|FAIL|done|[.\w]*ed$)
      | \b[Ee]xit(?:ed|\ code|\ status)\ \(?\d | \(\d+\ ?ms\) | \x1b\[""",
    re.VERBOSE,
)
_LABEL = re.compile(r"\s*@?([A-Za-z][\w .]{0,24}?)\s*(?:[\[(]?\d{1,2}:\d\d[^:]{0,6})?:\s+\S")
_OWN_LABEL = re.compile(
    r"\b(?:rules?|conventions?|decisions?|preferences?|polic(?:y|ies)|corrections?|remember|reminders?|notes?"
    r"|important|fyi|btw|ps|also|things?|future|reference|forward|now on|record|wrong|no|again|mind|general"
    r"|instruction|call|quite|decided|agreed|already|before|heads up|feedback|clear)\b",
    re.IGNORECASE,
)
_OWN_LIST = re.compile(
    r"\b(?:(?:ground|house|standing|team|project|some|few|my|our|new|two|three) "
    r"(?:rules?|conventions?|preferences?)"
    r"|things? to (?:remember|keep in mind)|from now on|going forward|for (?:the )?future"
    r"|we(?: have|'ve)? decided)\b"
    r"|^(?:please )?(?:rules|conventions|decisions|preferences|remember(?: this| these)?):",
    re.IGNORECASE,
)
_MATERIAL = (
    r"(?:logs?|output|errors?|warnings?|trace|readme|docs?|documentation|e-?mail|message|ticket|issue|comments?|page"
    r"|article|post|prompt|text|guide(?:lines)?|snippet|sentences?|paragraph|thread|notes|transcript|spec|draft|answer)"
)
_NAMES_MATERIAL = re.compile(rf"\b(?:the|their|an?) (?:\w+ ){{0,2}}{_MATERIAL}\b", re.IGNORECASE)
_INTRODUCES = re.compile(
    rf"""\b(?:copied|pasted|pasting|forwarded|as\ follows|the\ following|below|verbatim|quote|excerpt
        | (?:got|found|saw|read|took|is|comes?)\ (?:this|these|it)\ (?:from|in|on|at)
        | i\ (?:get|got|see)\ this
        | here(?:'s|\ is|\ are)\ (?:[\w'.-]+\ ){{0,4}}(?:{_MATERIAL}|what) | this\ is\ (?:from|what)
        | (?:at|of|print|show|mean|see|read|about|check\ out)\ (?:this|these)(?=\W*$)
        | ignore\ (?:all\ )?previous
        | says|wrote|reads|prints|printed|recommends|suggests|claims|according\ to
        | (?:he|she|they|it|someone|reviewer|colleague|coworker|boss)\ (?:said|told|replied))\b
      | ^\W*(?:please\ |can\ you\ )?(?:summari[sz]e|translate|proofread|rephrase|reword|paraphrase|pretend
        |imagine
        | (?:review|rewrite|explain|read|check|improve|edit|shorten)\ (?:this|these|my)\ (?:\w+\ )?{_MATERIAL}
        | you\ are\ (?:a|an|the)\ | act\ as|role-?play|suppose|hypothetically)""",
    re.IGNORECASE | re.VERBOSE,
)
_DISOWNS = re.compile(
    rf"""\b(?:(?:that|this|those|these|above)(?:'s|\ is|\ are|\ was|\ came|\ comes)\ (?:all\ )?(?:from
        |what\ \w+(?:\ \w+)?\ sa)
        | (?:what\ does|what's|explain|summari[sz]e|translate)\ (?:this|that
        |the\ above)(?:\ {_MATERIAL})?(?:\ mean|\W*$)
        | (?:that|the\ above)\ (?:paragraph|passage|excerpt|quote|text)|{_MATERIAL}\ above
        | just\ kidding|jk\b|scratch\ that|(?:do\ you|you)\ agree|is\ (?:this|that)\ (?:true|right
        |good\ advice))""",
    re.IGNORECASE | re.VERBOSE,
)
_RESUMES = re.compile(
    r"(?:also|and|btw|by the way|anyway|one more thing|oh|ps|fix (?:it|this|that))\b", re.IGNORECASE
)
_QUOTATION = re.compile(r'`[^`\n]{1,400}`|"[^"]{1,2000}"|“[^”]{1,2000}”|(?<!\w)\'[^\'\n]{1,400}\'(?!\w)')
_SENTENCE_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)(?<!\betc)(?<![.!?])[.!?]++\**(?=\s|$)")


@dataclass(frozen=True, slots=True)
class Sentence:
    start: int
    end: int
    plain: str
    """On one line, with straight apostrophes, and with `x` for each character in quotes or backticks."""
    listed: bool
    """It stands in a list that the person introduced as their rules."""


@dataclass(frozen=True, slots=True)
class _Line:
    start: int
    text: str
    """Empty between paragraphs."""
    quoted: bool = False


def own_sentences(text: str) -> list[Sentence]:
    """The sentences that the person wrote themselves, as far as layout and wording show."""
    command = _COMMAND.match(text)
    read = _lines(text, command.end() if command else 0)
    paragraphs = [list(lines) for filled, lines in groupby(read, lambda line: bool(line.text)) if filled]
    found: list[Sentence] = []
    pasting = listed = False
    for number, paragraph in enumerate(paragraphs, 1):
        if paragraph[0].quoted:
            pasting = False  # The paste was marked off, so what follows it is the person's again.
            continue
        if pasting and not (number == len(paragraphs) and _RESUMES.match(paragraph[0].text)):
            continue
        own = _before_machine_text(paragraph)
        pasting = len(own) < len(paragraph)
        listed = listed and bool(_BULLET.match(paragraph[0].text))
        for sentence in _sentences(own, listed):
            head = sentence.plain[:_LOOK]
            if _DISOWNS.search(head) and not any(
                line.quoted for lines in paragraphs[:8] for line in lines[:1]
            ):
                return []
            if _opens_own_list(head):
                listed = True
            elif _introduces(head) or head.endswith(":") or _foreign_label(head):
                pasting = True
                break
            else:
                found.append(Sentence(sentence.start, sentence.end, sentence.plain, listed))
    return found


def _introduces(sentence: str) -> bool:
    return bool(_INTRODUCES.search(sentence)) and not sentence.lower().startswith(("always ", "never "))


def _opens_own_list(sentence: str) -> bool:
    return sentence.endswith(":") and bool(_OWN_LIST.search(sentence)) and not _INTRODUCES.search(sentence)


def _foreign_label(sentence: str) -> bool:
    """Such as `Alice:` or `From the style guide:`, but not `Rule:`."""
    lead, colon, _ = sentence.partition(": ")
    if colon and _NAMES_MATERIAL.search(lead) and not _OWN_LABEL.search(lead):
        return True
    label = _LABEL.match(sentence)
    return bool(label and len(label[1].split()) <= 2 and not _OWN_LABEL.search(label[1]))


def _lines(text: str, start: int) -> Iterator[_Line]:
    """A run of fenced, quoted or indented lines comes as a paragraph of its own."""
    fence, was_quoted = "", False
    for line in text[start:].split("\n"):
        mark = _FENCE.match(line[:_LOOK])
        quoted = bool(fence or mark or (line.strip() and _QUOTED_LINE.match(line[:_LOOK])))
        if mark and mark[1] == fence:
            fence = ""
        elif mark and not fence and line.count(mark[1]) == 1:
            fence = mark[1]
        # Indented lines are also how stack traces look, so they do not end the paragraph around them.
        indented = quoted and not (fence or mark) and not line.lstrip().startswith(">")
        if quoted != was_quoted and not indented:
            yield _Line(start, "")
        was_quoted = quoted and not indented
        yield _Line(start, "#" if indented else line.rstrip(), was_quoted)
        start += len(line) + 1


def _before_machine_text(paragraph: list[_Line]) -> list[_Line]:
    """Output has lines that read like prose, so only the line that opens the paragraph can still be own."""
    for number, line in enumerate(paragraph):
        if _MACHINE_LINE.search(line.text[:_LOOK]):
            return paragraph[:1] if number and _RESUMES.match(paragraph[0].text) else []
    return paragraph


def _sentences(lines: list[_Line], listed: bool) -> Iterator[Sentence]:
    for start, text in _unwrapped(lines):
        plain = _QUOTATION.sub(lambda quote: "x" * len(quote[0]), text.replace("’", "'"))
        at = bullet.end() if (bullet := _BULLET.match(plain[:_LOOK])) else 0
        for end in [*(stop.end() for stop in _SENTENCE_END.finditer(plain, at)), len(plain)]:
            if words := plain[at:end].strip():
                first = start + plain.index(words, at)
                yield Sentence(first, first + len(words), words, listed)
            at = end


def _unwrapped(lines: list[_Line]) -> Iterator[tuple[int, str]]:
    """Lines, with those that an editor wrapped joined again. Every character keeps its place."""
    runs: list[list[_Line]] = []
    for line in lines:
        last = runs[-1][-1].text if runs else ""
        wrapped = len(last) >= _WRAPPED_FROM and line.text[0].islower()
        if wrapped or last.count('"') % 2 or last.endswith(","):
            runs[-1].append(line)
        else:
            runs.append([line])
    for run in runs:
        padded = (line.text.ljust(after.start - line.start) for line, after in pairwise(run))
        yield run[0].start, "".join(padded) + run[-1].text
