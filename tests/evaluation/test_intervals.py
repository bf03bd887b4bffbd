import pytest

from evaluation.intervals import share, share_of


def test_independent_trials_get_wilsons_interval():
    # Solved from its definition: |p - 0.8| = 1.96 * sqrt(p * (1 - p) / 10).
    for end in share_of([True] * 8 + [False] * 2).interval:
        assert abs(end - 0.8) == pytest.approx(1.96 * (end * (1 - end) / 10) ** 0.5, abs=1e-3)


def test_a_perfect_score_is_still_uncertain():
    assert share_of([True] * 10).interval == (pytest.approx(10 / (10 + 1.96**2), abs=1e-4), 1)


def test_sequences_that_fail_as_a_whole_count_as_one_trial_each():
    whole = share([(20, 20)] * 8 + [(0, 20)] * 2)
    assert (whole.hits, whole.total) == (160, 200)
    assert whole.interval == share_of([True] * 8 + [False] * 2).interval


def test_no_trials_give_no_share():
    assert share_of([]) is None
