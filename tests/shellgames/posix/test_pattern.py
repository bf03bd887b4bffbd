import pytest

from shellgames.posix.errors import Killed
from shellgames.posix.patterns import PatternError, Syntax, compile_pattern


def test_the_longest_alternative_wins():
    assert compile_pattern("a|ab|abc", Syntax.EXTENDED).search("xabcd")[0] == "abc"


def test_no_empty_match_follows_a_match():
    spans = [each.span() for each in compile_pattern("b*").matches("abbc")]
    assert spans == [(0, 0), (1, 3), (4, 4)]


def test_the_engines_own_syntax_is_plain_text_in_a_basic_pattern():
    assert compile_pattern("(?i)a{e<=1}").fullmatch("(?i)a{e<=1}")


def test_a_catastrophic_search_kills_the_process():
    with pytest.raises(Killed):
        compile_pattern("(a|aa)+$", Syntax.EXTENDED).test("a" * 300 + "c")


@pytest.mark.parametrize("syntax", [Syntax.EXTENDED, Syntax.PERL])
@pytest.mark.parametrize("source", ["((a{999}){999}){999}", "(" * 4000 + ")" * 4000, "a" * 9000])
def test_a_pattern_that_is_costly_to_compile_is_refused(source, syntax):
    with pytest.raises(PatternError):
        compile_pattern(source, syntax)
