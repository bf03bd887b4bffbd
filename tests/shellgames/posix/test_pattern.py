import random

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


def test_both_engines_find_the_same_matches():
    pick, compared = random.Random(4), 0
    tokens = [*"aab. ^$*+?||", "[^a]", "[[:alpha:]]", "(a|b)", "(ab?)", "{1,2}", "\\<", "\\w"]
    for _ in range(300):
        source = "".join(pick.choices(tokens, k=pick.randrange(1, 6)))
        pattern = compile_pattern(source, Syntax.EGREP, ignore_case=pick.random() < 0.2)
        for _ in range(8 if pattern.for_extents else 0):
            text, start = "".join(pick.choices("aAb \n", k=6)), pick.randrange(3)
            found = pattern.search(text, start), pattern.for_extents.text.search(text, start)
            assert len({each and each.span() for each in found}) == 1, (source, text, start)
            compared += 1
    assert compared > 1000


@pytest.mark.parametrize("source", ["(a|aa)+$", "(a*)*b", "(a+)+b", "(.*a){12}b", "(a)\\1*"])
def test_a_pattern_that_can_run_away_stays_with_the_engine_that_can_be_stopped(source):
    assert compile_pattern(source, Syntax.EXTENDED).for_tests is None


def test_the_more_a_pattern_can_backtrack_the_shorter_its_texts():
    reaches = [compile_pattern("a" + ".*a" * count).for_tests.reach for count in range(4)]
    assert reaches == sorted(set(reaches), reverse=True)
    assert reaches[-1] < 100
