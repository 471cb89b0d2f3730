import copy
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.sealing.federation import plan_of
from tocsin_sealing import Sealer, SealingError, check_update
from tocsin_sealing.commitments import ORDER
from tocsin_sealing.masks import FixedBase
from tocsin_sealing.stock import Stock

PLAN = plan_of()
ZEROS = [0] * PLAN.count


def test_preparing_tops_up_and_leaves_no_mask_to_draw(monkeypatch):
    drawn, draw = [], FixedBase.draw
    monkeypatch.setattr(FixedBase, "draw", lambda self: drawn.append(1) or draw(self))
    site = Sealer()
    site.prepare(PLAN.keys, PLAN.count)
    site.prepare(PLAN.keys, PLAN.count)
    assert len(drawn) == 6
    check_update(site.seal(PLAN, 1, ZEROS), 0)
    assert len(drawn) == 6


def test_nothing_is_used_twice_even_across_threads():
    site = Sealer()

    def seal(_):
        site.prepare(PLAN.keys, PLAN.count)
        sealed = site.seal(PLAN, 1, ZEROS)
        masks = [c % PLAN.key(holder).n for holder, share in sealed.shares.items() for c in share.ciphertexts]
        return [*masks, *sealed.commitments, sealed.nonce]

    with ThreadPoolExecutor(4) as pool:
        numbers = [number for update in pool.map(seal, range(20)) for number in update]
    assert len(set(numbers)) == 20 * 8


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_does_not_use_its_parents_masks_even_under_the_same_process_id(monkeypatch):
    monkeypatch.setattr(os, "getpid", lambda: 1)
    stock = Stock(iter(range(10)).__next__)
    stock.fill(3)
    if (child := os.fork()) == 0:
        os._exit(stock.take())
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
    assert stock.take() == 0


def test_masks_cannot_be_copied():
    with pytest.raises(TypeError, match="Masks cannot be copied"):
        copy.deepcopy(Stock(int))


@pytest.mark.parametrize("last", [[], [-1], [ORDER], [1.0]], ids=["none", "negative", "order", "float"])
def test_a_scalar_that_would_not_come_back_is_refused(last):
    with pytest.raises(SealingError, match="scalars"):
        Sealer().seal(PLAN, 1, ZEROS[1:] + last)
