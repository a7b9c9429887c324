"""What part a file plays in its repository, told from its path."""

import re
from typing import Literal

from mnemo.code.languages import NOT_CODE, language_of

Role = Literal["source", "test", "example", "text", "vendored"]

_TEST = re.compile(
    r"^testing/|(?:^|/)(?:(?i:tests?|__tests__|__mocks__|specs?|testdata|fixtures?|e2e|[\w.]+[._-]tests?)|[a-z]+Test)/"
    r"|(?:^|/)(?:test[_-][^/]*|conftest|tests?|[^/]*[._-](?:tests?|spec|unittest)|[^/]*[a-z](?:Tests?|Spec))\.\w+$"
)
_EXAMPLE = re.compile(r"(?i)(?:^|/)_?(?:examples?|samples?|demos?|docs?|docs_src|bench(?:es|marks?)?|perf)/")
_VENDORED = re.compile(r"(?i)(?:^|/)_?(?:vendor(?:ed)?|third[_-]?party|deps|dist)/")
# Java and its kin spell a package's name as folders: `com/example/` holds no examples.
_PACKAGE = re.compile(r"(?<=src/main/).*/")

ASKED_FOR: dict[Role, re.Pattern[str]] = {
    "test": re.compile(r"(?i)(?<![a-z])(?:tests?|tested|specs|fixtures?|unittests?)(?![a-z])"),
    "example": re.compile(r"(?i)\b(?:examples?|samples?|demos?|benchmarks?)\b"),
    "text": re.compile(r"(?i)\b(?:docs?|documentation|documented|readme|changelog|guide|manual|tutorial)\b"),
}
"""The words by which a short cue asks for a role."""


def role_of(path: str) -> Role:
    path = _PACKAGE.sub("", path)
    if _VENDORED.search(path):
        return "vendored"
    if _TEST.search(path):
        return "test"
    if language_of(path) in NOT_CODE:
        return "text"
    return "example" if _EXAMPLE.search(path) else "source"
