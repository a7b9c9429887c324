"""Which of a person's English sentences are meant to outlast the conversation. When in doubt, none is."""

import re
from dataclasses import dataclass

from mnemo.capture.rules import phrases as say
from mnemo.capture.rules.prose import Sentence, own_sentences
from mnemo.records import MemoryType

MAX_PROMPT_CHARS = 100_000
MAX_SENTENCE_CHARS = 400
MAX_UNLISTED = 5
"""A prompt with more rules than this, not introduced as the person's own, is a pasted document."""
_MIN_WORDS = 3
_NAME = re.compile(r"(?<= )(?:[a-z]?[A-Z]\w|x{3})")
_CLAUSE_END = re.compile(r"[,;]| because ")

_TAKEN_BACK = re.compile(
    r"(?:(?!not |never )\w+,? ){0,2}(?:forget|ignore|disregard) what I said(?: \w+)? about ([^,;:]+)",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class StatedRule:
    text: str
    """Word for word as in the prompt."""
    type: MemoryType


@dataclass(slots=True)
class _Setting:
    """What the prompt's earlier sentences say about the later ones."""

    correcting: bool = False
    tasked: bool = False
    """Some work has been asked for, so only the plainest forms count as rules."""
    engaged: bool = False
    """Something other than a rule is being talked about, and a bare "always" or "never" may be about that."""
    captioned: bool = False
    """A bare line that asks for nothing has gone before, as with output or a caption over pasted text."""
    specifying: bool = False
    """Something is being specified, or limited in time, so even "always" and "never" are about that."""


def statements(prompt: str) -> list[StatedRule]:
    """The rules, corrections, decisions and preferences that the person states in their own words."""
    if len(prompt) > MAX_PROMPT_CHARS:
        return []
    sentences = [s for s in own_sentences(prompt) if len(s.plain) <= MAX_SENTENCE_CHARS]
    found, setting, unlisted = [], _Setting(), 0
    for sentence, following in zip(sentences, [*sentences[1:], None], strict=False):
        skipped, type = _judge(sentence, setting)
        if type:
            end = following.end if following and _explains(following, sentence) else sentence.end
            found.append(StatedRule(prompt[sentence.start + skipped : end], type))
            unlisted += not sentence.listed
        elif not sentence.listed and _is_caption(sentence.plain.lower()):
            setting.captioned = True
    return found if unlisted <= MAX_UNLISTED else []


def withdrawn_subjects(prompt: str) -> list[str]:
    """What follows "forget what I said about", where the person says that in their own words."""
    if len(prompt) > MAX_PROMPT_CHARS or "what i said" not in prompt.lower():
        return []
    said = (_TAKEN_BACK.match(prompt[it.start : it.end]) for it in own_sentences(prompt))
    return [found[1] for found in said if found]


def _is_caption(line: str) -> bool:
    talk = (say.FILLER, say.CORRECTING, say.AGREEING, say.TASK, say.IMPERATIVE)
    return not line.endswith((".", "!", "?")) and not any(opener.match(line) for opener in talk)


def _explains(following: Sentence, sentence: Sentence) -> bool:
    words = following.plain.lower()
    return following.start - sentence.end <= 2 and bool(say.REASON.match(words)) and "?" not in words


def _after(opener: re.Pattern[str], words: str) -> str:
    match = opener.match(words)
    return words[match.end() :] if match else words


def _judge(sentence: Sentence, setting: _Setting) -> tuple[int, MemoryType | None]:
    """How many opening characters are mere conversation, and the type of what follows if it is to be kept."""
    # Only ASCII is lowered, so that every character keeps its place.
    whole = sentence.plain.encode().lower().decode()
    opened = _after(say.FILLER, whole)
    words = _after(say.CORRECTING, opened)
    setting.correcting |= words != opened or bool(say.COMPLAINT.match(words))
    skipped = len(whole) - len(_after(say.FILLER, words))
    words = _after(say.POLITE, " ".join(whole[skipped:].replace("*", "").split()))

    type, aside = None, opened != whole
    if say.PASSING.search(words):
        setting.specifying |= not say.STANDING.search(words)
    elif _plainly_stated(words) and (aside or not setting.captioned):
        named = bool(_NAME.search(sentence.plain, skipped + 1))
        type = _decided(words, named) or _marked(words, sentence.listed)
        if not type and (aside or not setting.specifying):
            type = _unmarked(words, _Setting(correcting=setting.correcting) if aside else setting)
    if not type:
        setting.specifying |= bool(say.BUILDING.match(words))
        setting.tasked |= bool(say.TASK.match(words))
        setting.engaged |= not (setting.correcting or say.AGREEING.match(words)) and " " in words
    return skipped, type


def _plainly_stated(words: str) -> bool:
    """Not a question, a guess, a step towards a request, or about something that it only points at."""
    if "?" in words or len(words.split()) < _MIN_WORDS or say.UNSURE.search(words):
        return False
    condition = say.CONDITION.match(words)
    clause = _CLAUSE_END.split(_after(say.CONDITION, words))[0]
    pointing = say.POINTING.search(clause) or (condition and say.POINTING.search(condition[1]))
    return not pointing and not (say.FOLLOW_UP.search(words) and not say.LASTING.search(words))


def _decided(words: str, named: bool) -> MemoryType | None:
    rest = _after(say.STANDING_OPENER, words)
    weighty = named or say.REASONED.match(rest) or say.STANDING.search(words)
    if say.DECISION.match(rest) or (say.CHOICE.match(rest) and weighty and not say.ON_SCREEN.search(rest)):
        return "project"
    return "user" if say.PREFERENCE.match(rest) else None


def _marked(words: str, listed: bool) -> MemoryType | None:
    """Sentences that say of themselves that they are to last."""
    rest = _after(say.POLITE, _after(say.STANDING_OPENER, words))
    if say.DECLARED.match(words) or say.REMEMBER_TO.match(rest):
        return "feedback"
    if say.OUR_HABIT.match(rest) and (", so " not in rest or _instructs(rest)):
        return "feedback"
    if noted := say.NOTED.match(words):
        return "feedback" if _instructs(words[noted.end() :]) else "project"
    # "In this repo, add a login page" names a place for a task, not the reach of a rule.
    task = say.TASK.match(rest) and not say.LASTING.search(words)
    if not (listed or ((say.STANDING.search(words) or rest != words) and not task)):
        return None
    if _instructs(rest) or say.OUR_WAY.match(rest) or say.OBLIGATION.match(rest):
        return "feedback"
    framed = listed or say.FROM_NOW.match(words) or say.IN_PROJECT.search(words)
    return "project" if framed and say.STATE.match(rest) and not say.TROUBLE.search(rest) else None


def _instructs(words: str) -> bool:
    words = _after(say.CONDITION, words.rpartition(", so ")[2])
    return bool(say.ABSOLUTE.match(words) or say.IMPERATIVE.match(words) or say.STOP_DOING.match(words))


def _unmarked(words: str, setting: _Setting) -> MemoryType | None:
    """Sentences that are rules by their form alone."""
    practice = bool(say.OF_PRACTICE.search(words))
    correcting, tasked = setting.correcting, setting.tasked
    particular = say.ON_SCREEN.search(words)
    if say.ABSOLUTE.match(words.rpartition(", so ")[2]):
        local = (particular and " the " in words) or ((tasked or setting.engaged) and not practice)
        return None if local else "feedback"
    if particular or say.POINTING.search(words) or ", so " in words:
        return None
    if say.OUR_TOOL.match(words) and not say.TROUBLE.search(words):
        return "project"
    if tasked:
        return None
    if say.STOP_DOING.match(words) or _absolute_when(words, practice):
        return "feedback"
    if not correcting:
        return None
    if (practice or words.startswith("our ")) and say.SET_RIGHT.match(words):
        return "project"
    forbids = say.FORBIDDING.match(words) and "here" not in words
    return (
        "feedback"
        if forbids or say.BETTER_WAY.match(words) or (practice and say.OUR_WAY.match(words))
        else None
    )


def _absolute_when(words: str, practice: bool) -> bool:
    """Such as "when you add a flag, always document it". A condition on the program's behaviour is a spec."""
    condition = say.CONDITION.match(words)
    if not (condition and say.ABSOLUTE.match(words[condition.end() :])):
        return False
    return practice or bool(say.OUR_CONDITION.match(condition[1]))
