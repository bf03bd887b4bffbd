import re
from html.parser import HTMLParser

from evaluation.report import accuracy, page, text
from evaluation.results import Miss
from tests.support.evaluation import answer, case, scored

HOSTILE = '<script src="//x">\x1b[2J{{ 6 * 7 }}'


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def texts(table):
    return [[cell.text for cell in row] for row in table.rows]


def test_the_page_needs_nothing_else_and_shows_every_output_as_text():
    cases = [case(HOSTILE, "a\n", "b\n", category=HOSTILE), case("long", "", "", "")]
    results = scored(cases, lambda job: [answer(HOSTILE, error=HOSTILE)] * len(job.case.steps))
    parsed = Parsed(page.render(results))
    assert "script" not in parsed.tags and parsed.tags.count("svg") == 2
    assert all(link.startswith("#") for link in parsed.links)
    assert parsed.text.count('+ <script src="//x">\\x1b[2J{{ 6 * 7 }}') == 5
    assert "\x1b" not in parsed.text
    assert "count as misses: ShellGames 5" in parsed.text


def test_a_missing_last_newline_shows_in_the_diff():
    miss = Miss(step=1, input="", expected="--\nb\n", actual="--\nb", error=None)
    expected = [("same", "  --"), ("expected", "- b"), ("actual", "+ b (no newline)")]
    assert [*page.diff(miss)] == expected


def test_the_headline_has_the_paper_profile_and_the_generator_task_but_no_ablation():
    results = scored(
        [case("a", "x", task="correctness"), case("b", "x", task="generator")],
        lambda job: [answer("x") if job.system == "shellgames" else answer("", "generator")],
        systems=["shellgames", "paper", "shellgames-no-memory"],
    )
    assert [re.split("  +", line) for line in text.summary(results).splitlines()[1:7]] == [
        ["system", "Correctness", "Generator only"],
        ["ShellGames", "1.000", "1.000"],
        ["- exact route, no model", "1/1", "1/1"],
        ["Paper profile", "0.000", "0.000"],
        ["- the model", "0/1", "0/1"],
        ["Published, by a model: ShellGames", "0.898"],
    ]


def test_a_model_gets_no_credit_for_what_other_routes_answered():
    answers = [
        answer("x"),
        answer("active", "generator"),
        answer("x", "generator", guard="blocked"),
        answer("x", "generator", fell_back=True),
        answer("x", "generator"),
    ]
    (table,) = accuracy.headline(scored([case("a", *"xxxxx", task="generator")], lambda _: answers))
    assert texts(table) == [
        ["ShellGames", "0.800"],
        ["- exact route, no model", "1/1"],
        ["- the model", "1/2"],
        ["- blocked by the guard", "1/1"],
        ["- fallback for the model", "1/1"],
    ]


def test_an_ablation_stands_beside_the_papers():
    results = scored(
        [case("a", "x", task="robustness", category="direct")],
        lambda job: [answer("x" if job.system == "paper" else "")],
        systems=["paper", "paper-no-guard"],
    )
    (table,) = accuracy.ablations(results)
    assert texts(table)[0] == ["Robustness: direct", "0.000", "1.000", "+1.000", "0.000", "0.938"]


def test_consistency_is_broken_down_by_category_and_length():
    results = scored(
        [case("a", "x", "x", category="links"), case("b", "x", "x", "y", category="logs")],
        lambda job: [answer("x")] * len(job.case.steps),
    )
    assert [*map(texts, accuracy.consistency_parts(results))] == [
        [["links", "1.000"], ["logs", "0.667"]],
        [["ShellGames", "1.000", "0.667"]],
        [["ShellGames", "1.000", "0.000"]],
    ]


def test_a_run_without_an_image_says_so():
    results = scored([case("a", "x")], lambda job: [answer("x")])
    for digest, warned in (("", True), ("5d1f", False)):
        results.configuration["image"] = digest
        assert ("without an image" in text.summary(results)) == warned
