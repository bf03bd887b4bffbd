import pytest

from shellgames.generation.cache import ENTRY_BYTES, MemoryCache
from shellgames.speculation.arguments import Surroundings
from shellgames.speculation.counts import Counts, best
from shellgames.speculation.names import NGram, next_names
from shellgames.speculation.predictor import Predictor, Trail


def walk(*lines, predictor=None):
    trail = Trail()
    lessons = [trail.add(line, generated=line.startswith("nmap")) for line in lines]
    if predictor:
        predictor.learn(lessons)
    return trail


def test_a_longer_context_decides_before_a_shorter_one():
    sessions = [["a", "x", "one"], *[["b", "x", "two"]] * 3]
    bigram, trigram = NGram(2), NGram(3)
    bigram.train(sessions)
    trigram.train(sessions)
    assert bigram.top(["a", "x"], 2) == ["two", "one"]
    assert trigram.top(["a", "x"], 2) == ["one", "two"]


def test_the_shipped_counts_know_what_follows_cd():
    assert best(Predictor().next_names(walk("ls", "cd /tmp")), 1) == ["ls"]


def test_a_name_that_only_this_session_uses_is_expected_again():
    chances = next_names(Predictor().names, ["ls", "frob", "ls", "frob", "ls"])
    assert "frob" in best(chances, 2)
    assert sum(chances.values()) == pytest.approx(1)


def test_a_learnt_line_is_expected_even_when_the_line_before_it_differs():
    predictor = Predictor()
    for number in range(3):
        walk(f"echo {number} > f", "nmap -iL f", "nmap -A x", predictor=predictor)
    restarted = Predictor(predictor.dump())
    assert expected(restarted, walk("echo 9 > f")) == "nmap -iL f"
    assert expected(restarted, walk("echo 9 > f", "nmap -iL f")) == "nmap -A x"


def expected(predictor, trail):
    return next(filter(None, best(predictor.next_lines(trail), 2)))


def test_an_argument_is_taken_from_the_line_before_or_from_the_directory():
    predictor = Predictor()
    for name in "abcdefgh":
        walk(f"touch {name}", f"nmap -iL {name}", predictor=predictor)
        trail = walk("ls")
        trail.around = Surroundings(files=(name,))
        predictor.learn([trail.add(f"nmap -oN {name}", generated=True)])
    assert expected(predictor, walk("touch new")) == "nmap -iL new"
    trail = walk("ls")
    trail.around = Surroundings(files=("latest", "older"))
    assert expected(predictor, trail) == "nmap -oN latest"


def test_an_address_is_this_visitors_latest_one_wherever_it_stands():
    predictor = Predictor()
    for number in range(8):
        lines = (f"ping 10.0.0.{number}", "cd /tmp", f"nmap 10.0.0.{number}/24 -sn")
        walk(*lines, predictor=predictor)
    assert expected(predictor, walk("ssh me@192.0.2.7", "cd /srv")) == "nmap 192.0.2.7/24 -sn"


def test_a_released_file_still_opens():
    saved = b'{"version":1,"names":{"":{"nmap":3}},"lines":{"named nmap":{"nmap -A x":3}}}'
    assert expected(Predictor(saved), walk("ls")) == "nmap -A x"


def test_only_short_plain_lines_that_needed_the_model_are_kept():
    predictor = Predictor()
    walk("echo private", "nmap " + "long" * 99, "nmap \udcff", "\udcff", predictor=predictor)
    assert not [word for word in (b"private", b"longlong", b"udcff") if word in predictor.dump()]


@pytest.mark.parametrize("saved", [b"", b"[]", b'{"version": 2, "names": {}, "lines": {}}'])
def test_a_damaged_or_newer_file_is_refused(saved):
    with pytest.raises(ValueError, match="validation error"):
        Predictor(saved)


def test_counts_stay_bounded_and_keep_what_is_frequent():
    counts = Counts(followers=4, entries=20)
    for number in range(1000):
        counts.add("busy", "usual")
        counts.add("busy", f"rare {number}")
        counts.add(f"context {number}", "x")
    assert sum(map(len, counts.table.values())) <= 20
    assert counts.after("busy")["usual"] == 1000


async def test_a_full_cache_drops_what_was_used_longest_ago():
    cache = MemoryCache(2 * (ENTRY_BYTES + 1))
    cache.put("a", b"1")
    cache.put("b", b"2")
    await cache.get("a")
    cache.put("c", b"3")
    assert [await cache.get(key) for key in "abc"] == [b"1", None, b"3"]
