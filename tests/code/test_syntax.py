# ruff: noqa: E501
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mnemo.code.chunks import STRATEGIES
from mnemo.code.files import SourceFile
from mnemo.code.refs.fingerprint import code_hash

SAMPLES = {
    "a.py": (
        "LIMIT = 3\n@final\nclass Cart:\n    def total(self):\n        x = 1\n        def inner(): pass\n",
        "LIMIT:1 Cart:2 Cart.total:4 Cart.total.inner:6",
    ),
    "a.js": (
        "const fs = require('fs');\nexport class Cart {\n  total() { let x = 1; }\n}\n"
        "const pay = async () => 1;\nCart.prototype.empty = function () {};\n"
        "module.exports = {\n  ship() {},\n  refund: () => 2,\n};\n(function () {\n  function hidden() {}\n})();\n",
        "Cart:2 Cart.total:3 pay:5 Cart.empty:6 ship:8 refund:9 hidden:12",
    ),
    "a.ts": (
        "export interface Item { id: string }\ntype Id = string;\nnamespace Shop {\n"
        "  export abstract class Cart<T> {\n    @memo\n    total(): number { return 1 }\n  }\n}\nenum Size { S }\n",
        "Item:1 Id:2 Shop:3 Shop.Cart:4 Shop.Cart.total:5 Size:9",
    ),
    "a.tsx": (
        "export const Badge = () => <b>hi</b>;\nfunction Page() { return <Badge/> }\n",
        "Badge:1 Page:2",
    ),
    "a.go": (
        "package a\ntype Cart[T any] struct{}\nfunc (c *Cart[T]) Total() int { return 1 }\nconst (\n\tA = 1\n\tB = 2\n)\n",
        "Cart:2 Cart.Total:3 A:5 B:6",
    ),
    "a.rs": (
        "mod other;\n#[derive(Debug)]\npub struct Cart<T>(T);\nimpl<T> Display for Cart<T> {\n    fn fmt(&self) {}\n}\n",
        "Cart:2 Cart:4 Cart.fmt:5",
    ),
    "A.java": (
        "class Cart {\n  static final int MAX = 3;\n  @Override\n  int total() { int x = 1; return x; }\n  enum Size { S }\n}\n",
        "Cart:1 Cart.MAX:2 Cart.total:3 Cart.Size:5",
    ),
    "a.c": (
        "#define MAX 3\nstruct cart { int n; };\nint total(struct cart *c);\n#ifdef X\nstatic char *name(void) { return 0; }\n#endif\n"
        "typedef void (*on_paid)(int);\n",
        "MAX:1 cart:2 name:5 on_paid:7",
    ),
    "a.cpp": (
        "namespace shop {\ntemplate <class T>\nclass Cart {\n  int size() { return 1; }\n};\n"
        "int& Cart<int>::total() { return n; }\nbool operator==(A a, A b) { return 1; }\n}\n",
        "Cart:2 Cart.size:4 Cart.total:6 operator==:7",
    ),
    "a.h": ("#pragma once\nclass Cart {\n public:\n  ~Cart() {}\n};\n", "Cart:2 Cart.~Cart:4"),
    "a.cs": (
        "namespace Shop {\n  public class Cart {\n    public int Size { get; }\n    int Total() => 1;\n  }\n}\n",
        "Cart:2 Cart.Size:3 Cart.Total:4",
    ),
    "a.rb": (
        "module Shop\n  class Cart < Base\n    MAX = 3\n    def empty?\n      true\n    end\n    def self.build; end\n  end\nend\n",
        "Shop:1 Shop.Cart:2 Shop.Cart.MAX:3 Shop.Cart.empty?:4 Shop.Cart.build:7",
    ),
    "a.php": (
        "<?php\nnamespace Shop;\nclass Cart {\n  const MAX = 3;\n  public function total() { return 1; }\n}\nfunction pay() {}\n",
        "Cart:3 Cart.MAX:4 Cart.total:5 pay:7",
    ),
    "a.md": (
        "---\ntitle: x\n---\n# Shop\n```sh\n# not\n```\n## Paying ##\ntext\n\nOther\n=====\n",
        "Shop:4 Paying:8 Other:11",
    ),
    "a.kt": (
        "data class Cart(val n: Int) {\n    fun total(): Int {\n        return n\n    }\n}\n",
        "Cart:1 Cart.total:2",
    ),
}


@pytest.mark.parametrize("path", SAMPLES)
@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_definitions_have_qualified_names_and_lines(path, saved):
    text, expected = SAMPLES[path]
    assert [f"{it.symbol}:{it.start}" for it in SourceFile(path, saved(text)).definitions] == expected.split()


def test_a_comment_goes_with_the_definition_below_it():
    source = SourceFile("a.go", b"package a\n\n// Pay charges.\n// Twice.\nfunc Pay() {\n}\n")
    assert [(it.start, it.end) for it in STRATEGIES["syntax"](source, 100) if it.owner] == [(3, 6)]


def test_a_licence_header_is_in_no_chunk():
    source = SourceFile(
        "a.go", b"// Copyright 2020 Shop\n// Under the MIT license.\n\npackage a\nfunc Pay() {}\n"
    )
    assert [it.start for it in STRATEGIES["syntax"](source, 100)] == [4, 5]


def test_deep_nesting_does_not_exhaust_the_stack():
    source = SourceFile("a.js", b"const deep = " + b"[\n" * 5000 + b"() => 1" + b"]\n" * 5000)
    assert [it.symbol for it in source.definitions] == ["deep"]
    assert code_hash(source)


LINES = [line for text, _ in SAMPLES.values() for line in text.split("\n")]


@given(
    st.sampled_from([*SAMPLES, "a.txt"]),
    st.lists(st.sampled_from(LINES) | st.text(max_size=20), max_size=40),
    st.sampled_from(list(STRATEGIES)),
    st.integers(1, 12),
)
def test_chunks_of_any_text_are_ordered_bounded_and_lose_no_words(path, lines, strategy, most):
    source = SourceFile(path, "\n".join(lines).encode())
    covered = []
    for piece in STRATEGIES[strategy](source, most):
        assert 1 <= piece.start <= piece.end <= len(source.lines)
        assert piece.end - piece.start < most
        covered += range(piece.start, piece.end + 1)
    assert covered == sorted(set(covered))
    assert {n for n, line in enumerate(source.lines, 1) if "cart" in line.lower()} <= set(covered)


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        (
            "a.py",
            "def f(a,b):\n  return g('x',a+b)",
            'def f(\n    a,\n    b,\n):\n    # why\n    return (\n g("x", a + b)\n)',
        ),
        ("a.py", "def f():\n  '''Do it\n  now.'''", 'def f():\n    """\n    Do it now.\n    """'),
        ("a.py", "x = a + \\\n  b", "x = a + b"),
        ("a.py", "def f():\n  return a, b", "def f():\n  return (a, b)"),
        ("a.js", "const f = x => {return 'it\\'s'}", 'const f = (x) => {\n  return "it\'s";\n};'),
        (
            "a.ts",
            "type A = | 'a' | 'b'\ninterface B {a: 1, b: 2}",
            'type A = "a" | "b";\ninterface B {\n a: 1;\n b: 2;\n}',
        ),
        ("a.go", "package a\nfunc F() { g(1, 2) }", "package a\n\nfunc F() {\n\tg(\n\t\t1,\n\t\t2,\n\t)\n}"),
        ("a.c", "int f(void){return 1;}", "int\nf(void)\n{\n\treturn (1); /* one */\n}"),
        ("a.py", "x: A[B] | C | None = 1", "x: (\n    A[B] | C | None\n) = 1"),
        ("a.py", """x = f"{g('a')}\"""", """x = f'{g("a")}'"""),
        ("a.yaml", "a:\n  b: 1", "a:\n\n    b:   1"),
        ("a.md", "one two\nthree", "one\ntwo three"),
    ],
)
def test_reformatting_keeps_the_hash(path, before, after):
    assert code_hash(SourceFile(path, before.encode())) == code_hash(SourceFile(path, after.encode()))


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("a.py", "if a:\n  b()\n  c()", "if a:\n  b()\nc()"),
        ("a.py", "x = (a + b) * c", "x = a + b * c"),
        ("a.py", "x = (a,)", "x = (a)"),
        ("a.py", "x = (a | b) & c", "x = a | b & c"),
        ("a.py", "x = f(a | b)", "x = f(a) | b"),
        ("a.py", "x = a,", "x = a"),
        ("a.py", "x = f()", "x = f"),
        ("a.py", "x = 'a b'", "x = 'a  b'"),
        ("a.py", "x = f'{a}'", "x = '{a}'"),
        ("a.py", "x = a < b", "x = a <= b"),
        ("a.js", "x = f(g())", "x = f(g)"),
        ("a.js", "x = [a,,b]", "x = [a,b]"),
        ("a.c", "void f() { for (;i;) g(); }", "void f() { for (i;;) g(); }"),
        ("a.c", "int a = 'x';", 'int a = "x";'),
        ("a.go", "package a\nvar a = 'x'", 'package a\nvar a = "x"'),
        ("a.rs", "fn f() { g() }", "fn f() { g(); }"),
        ("a.rs", "fn f() { m!(a(b), c) }", "fn f() { m!(a, b, c) }"),
        ("a.rb", 'a = "#{b}"', "a = '#{b}'"),
        ("a.php", '<?php $a = "$b";', "<?php $a = '$b';"),
        ("a.yaml", "a:\n  b: 1\n  c: 2", "a:\n  b: 1\nc: 2"),
    ],
)
def test_a_change_of_meaning_changes_the_hash(path, before, after):
    assert code_hash(SourceFile(path, before.encode())) != code_hash(SourceFile(path, after.encode()))
