import pytest

from shellgames.backends.loops import before_the_repeat

LONG = "Pass 1: Checking inodes and blocks\n"


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        (f"a\n{LONG}{LONG}Pa", f"a\n{LONG}"),
        (f"{LONG}b\n\n{LONG}b\n\n", f"{LONG}b\n\n"),
        ("ok\n" * 20, "ok\n" * 10),
        (f"{LONG}{LONG[:-1]}", None),
        (f"{LONG}b\n{LONG}", None),
        ("}\n}\n}\n", None),
        ("", None),
    ],
)
def test_only_a_long_and_immediate_repeat_is_a_loop(text, kept):
    assert before_the_repeat(text) == kept
