from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from natsbus import BusError
from natsbus.rules import globs
from natsbus.rules.glob_syntax import alternatives, clean
from tests.support.rooms import refused


def overlap(one, other):
    return any(globs.overlap(a, b) for a in alternatives(one) for b in alternatives(other))


def covers(glob, path):
    return any(globs.covers(each, path) for each in alternatives(glob))


NAMES = st.lists(st.sampled_from(["a", "b", "*", "?", "[ab]", "[!a]"]), min_size=1, max_size=2).map("".join)
GLOBS = st.lists(NAMES | st.just("**"), min_size=1, max_size=2).map(
    lambda names: "/".join(names) + ".x" * (names[-1] != "**")
)
WORDS = ["".join(letters) for length in (1, 2, 3) for letters in product("abc", repeat=length)]
PATHS = [
    "/".join(names) + ".x"
    for depth in (1, 2)
    for names in product(WORDS[:12] if depth > 1 else WORDS, repeat=depth)
]


def matches(names, parts):
    if not names or names[0] != "**":
        return names == parts == [] or bool(
            names and parts and fnmatchcase(parts[0], names[0]) and matches(names[1:], parts[1:])
        )
    return any(matches(names[1:], parts[skip:]) for skip in range(len(parts) + 1))


@given(GLOBS, GLOBS)
def test_globs_match_as_fnmatch_does_and_any_shared_path_is_an_overlap(one, other):
    shared = False
    for path in PATHS:
        assert covers(one, path) == matches(one.split("/"), path.split("/"))
        shared |= covers(one, path) and covers(other, path)
    assert overlap(one, other) == overlap(other, one) >= shared


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("src/**", "src/a.py", True),
        ("src", "src/auth/token.py", True),
        ("./SRC\\auth/", "src/auth/token.py", True),
        ("**/*.py", "src/*/test_*", True),
        ("**/*.py", "**/*.js", False),
        ("src/a.py", "**/*.js", False),
        ("src/*.py", "src/deep/a.py", False),
        ("src/[a-m]*.py", "src/[!a-m]*.py", False),
        ("src", "srcs/a.py", False),
        ("docs/v1.2", "docs/V1.2/a.py", True),
        ("docs/v1.2/**", "docs/v1.2", True),
        ("docs/v1.2", "docs/v1.20/a.py", False),
        ("app/[id]/page.tsx", "app/[id]/page.tsx", True),
        ("app/[id]/page.tsx", "app/????/page.tsx", True),
        ("src/**/*.{ts,tsx}", "src/app.ts", True),
        ("src/**/*.{ts,tsx}", "src/app.js", False),
        ("{src/{a,b},docs/}", "docs/x/y.md", True),
        ("{src/{a,b},docs/}", "src/c/y.md", False),
        ("a{,.test}.ts", "a.ts", True),
        ("*.{ts}", "a.ts", True),
    ],
)
def test_overlap(one, other, expected):
    assert overlap(clean(one), clean(other)) == expected


def test_a_folder_with_a_dot_in_its_name_covers_the_files_under_it():
    assert covers("docs/v1.2", "docs/v1.2/guide/a.md")


def test_a_name_with_brackets_is_covered_by_a_claim_that_spells_it():
    assert covers("app/[id]/**", "app/[id]/page.tsx")
    assert covers("app/[...slug]/page.tsx", "app/[...slug]/page.tsx")
    assert covers("app/[[...slug]]", "app/[[...slug]]/page.tsx")
    assert covers("app/(shop)/[from]-[to]/*", "app/(shop)/[from]-[to]/+page.ts")
    assert covers("{{cookiecutter.name}}/a.py", "{{cookiecutter.name}}/a.py")
    assert covers("a[,]b[{][*].txt", "a,b{*.txt")


@pytest.mark.parametrize("path", ["", "/etc/passwd", "../up", "a/../../up", "C:\\code", "a\nb"])
def test_a_path_outside_the_repository_is_refused(path):
    with refused("invalid"):
        clean(path)


@pytest.mark.parametrize(
    "glob",
    [
        *("!src/a.py", "src/@(a|b).py", "src/!(a).py", "^src/.*$", "a.py|b.py", ":(glob)src/**", "./pkg/..."),
        *(
            "src/**.py",
            "src/{**,a}.py",
            "src/*.{ts",
            "src/a}.ts",
            "*.{ts, tsx}",
            "part{1..3}.md",
            "a.py,b.py",
        ),
        *("src/[ab.py", "[[:alpha:]].py", r"app/\[id\]/*", "*/../a.py", "{/etc,src}", "{a,../b}", "{a,}"),
        *("~/repo/a.py", "$PWD/a.py", "a.py b.py", "a.py;b.py", r"src/.*\.py", "'src/**'"),
    ],
)
def test_a_glob_that_would_be_misread_is_refused(glob):
    with refused("invalid"):
        clean(glob)


def test_braces_hold_a_hundred_alternatives():
    digits = "{0,1,2,3,4,5,6,7,8,9}"
    assert len(alternatives(clean(digits * 2))) == 100
    for glob in (digits * 2 + "{a,b}", "{a,b}" * 60, "{" * 150 + "}" * 150):
        with refused("too_large"):
            clean(glob)


@given(st.text("ab/*?[]{},.!-\\", max_size=10))
def test_any_text_is_refused_or_can_be_compared(text):
    with suppress(BusError):
        glob = clean(text)
        assert clean(glob) == glob
        assert overlap(glob, "a/b.a") >= covers(glob, "a/b.a")


def test_matching_does_not_backtrack():
    assert not covers("*a" * 140 + "*b.x", "a" * 4000 + ".x")
    assert not covers("**/a/" * 58 + "b.x", "a/" * 2000 + "c.x")
