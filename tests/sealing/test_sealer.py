import copy
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sealing.federation import context_of, dealt, seeded
from tocsin_sealing import Sealer, SealingError, check_update, sealer
from tocsin_sealing.masks import FixedBase

KEY, _, PRIVATE = dealt(512, 3)


@seeded
@given(
    st.lists(st.sampled_from([0, KEY.n - 1]) | st.integers(0, KEY.n - 1), min_size=1, max_size=6),
    st.integers(0, 8),
)
def test_phe_decrypts_what_is_sealed_however_many_masks_were_ready(plaintexts, ready):
    site = Sealer(KEY)
    site.prepare(ready)
    sealed = site.seal(plaintexts, context_of(1))
    assert [PRIVATE.raw_decrypt(ciphertext) for ciphertext in sealed.ciphertexts] == plaintexts
    assert check_update(KEY, sealed, context_of(1)).sealed == sealed


def test_preparing_tops_up_and_leaves_nothing_to_draw(monkeypatch):
    drawn = []
    for owner, name in ((FixedBase, "draw"), (Sealer, "_draw_nonce")):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda self, original=original: drawn.append(1) or original(self))
    site = Sealer(KEY)
    site.prepare(5)
    site.prepare(5)
    assert len(drawn) == 6
    site.seal([0] * 5, context_of(1))
    assert len(drawn) == 6


def test_no_mask_or_nonce_is_used_twice_even_across_threads():
    site = Sealer(KEY)

    def seal(_):
        site.prepare(8)
        sealed = site.seal([0] * 5, context_of(1))
        return [*sealed.ciphertexts, sealed.commitment]

    with ThreadPoolExecutor(4) as pool:
        numbers = [number for update in pool.map(seal, range(40)) for number in update]
    assert len(set(numbers)) == 240


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_does_not_use_its_parents_masks_even_under_the_same_process_id(monkeypatch):
    monkeypatch.setattr(os, "getpid", lambda: 1)
    stock = sealer._Stock(iter(range(10)).__next__)
    stock.fill(3)
    if (child := os.fork()) == 0:
        os._exit(stock.take())
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
    assert stock.take() == 0


def test_masks_cannot_be_copied():
    with pytest.raises(TypeError, match="Masks cannot be copied"):
        copy.deepcopy(Sealer(KEY))


@pytest.mark.parametrize(
    "plaintexts", [[], [-1], [KEY.n], [1.0]], ids=["none", "negative", "modulus", "float"]
)
def test_a_plaintext_that_would_not_come_back_is_refused(plaintexts):
    with pytest.raises(SealingError, match="plaintexts"):
        Sealer(KEY).seal(plaintexts, context_of(1))
