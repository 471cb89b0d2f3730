import pytest

from tocsin_ledger.record.charter import Charter
from tocsin_sealing import Packing


@pytest.mark.parametrize("cohort_size", [1, 3, 4])
@pytest.mark.parametrize("slot_bits", [6, 7, 15])
def test_one_more_level_would_overflow_the_slot(cohort_size, slot_bits):
    packing = Charter(
        model={}, training={}, weight_count=1, cohort_size=cohort_size, slot_bits=slot_bits
    ).packing
    assert packing.radix <= 2**slot_bits < Packing(packing.limit + 1, packing.max_cohort).radix


@pytest.mark.parametrize(
    ("cohorts", "sites"),
    [([0b111, 0b111000], 3), ([0b111, 0b1111000], 4), ([0b11111], 5), ([], 1), ([2**20 - 1], 20)],
    ids=["threes", "mixed", "five", "none", "merged"],
)
def test_a_round_keeps_the_levels_and_has_room_for_its_largest_roster(cohorts, sites):
    charter = Charter(model={}, training={}, weight_count=1)
    assert charter.packing_for(cohorts) == Packing(charter.packing.limit, sites)
