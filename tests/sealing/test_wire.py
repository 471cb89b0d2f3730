from contextlib import suppress
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sealing.federation import cohort_of, plan_of, seeded
from tocsin_sealing import Complaint, Malformed, SealedUpdate, SealingError, Total
from tocsin_sealing.wire import digest

COHORT = cohort_of()
PLAN = COHORT.plan
COMPLAINT = Complaint(256, (5,) * PLAN.ciphertext_count(0))
FORMATS = {
    "update": (COHORT.sealed[0], partial(SealedUpdate.from_bytes, PLAN, 1)),
    "total": (COHORT.totals[0], partial(Total.from_bytes, PLAN)),
    "complaint": (COMPLAINT, partial(Complaint.from_bytes, PLAN, 0)),
}
each_format = pytest.mark.parametrize(("value", "parse"), FORMATS.values(), ids=FORMATS)


@each_format
def test_a_value_comes_back_from_its_bytes(value, parse):
    assert parse(value.to_bytes()) == value


def test_sizes_are_known_before_anything_is_fetched():
    sizes = [SealedUpdate.size(PLAN), Total.size(PLAN), Complaint.size(PLAN, 0)]
    assert [len(value.to_bytes()) for value, _ in FORMATS.values()] == sizes


def test_an_update_takes_under_six_bytes_a_weight():
    assert SealedUpdate.size(plan_of(count=130)) < 6 * 5162


@each_format
def test_any_other_length_or_format_is_refused(value, parse):
    data = value.to_bytes()
    others = [other.to_bytes() for other, _ in FORMATS.values() if other is not value]
    for wrong in [*(data[:cut] for cut in range(len(data))), data + b"\0", data * 2, *others]:
        with pytest.raises(SealingError):
            parse(wrong)


@each_format
def test_a_later_version_is_named(value, parse):
    data = value.to_bytes()
    with pytest.raises(Malformed, match="version 2"):
        parse(data[:4] + b"\x02" + data[5:])


@each_format
@seeded
@given(st.integers(0, 4000), st.binary(max_size=130) | st.sampled_from([bytes(600), b"\xff" * 600]))
def test_damaged_bytes_are_refused_or_are_the_one_encoding_of_a_value(value, parse, start, patch):
    data = value.to_bytes()
    start %= len(data)
    damaged = (data[:start] + patch + data[start + len(patch) :])[: len(data)]
    with suppress(SealingError):
        assert parse(damaged).to_bytes() == damaged


def test_hashed_parts_cannot_run_into_each_other():
    assert (
        len({digest("a", b"b", b"c"), digest("a", b"bc"), digest("ab", b"c"), digest("a", b"bc", b"")}) == 4
    )
