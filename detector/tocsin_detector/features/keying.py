"""Gives each flow its direction, and opaque keys in place of its addresses."""

import numpy as np
import polars as pl

from tocsin_detector.features import flow
from tocsin_detector.features.home_network import (
    EVIDENCE_PAIRS,
    MULTICAST,
    PRIVATE,
    AddressColumns,
    HomeNetwork,
    widen,
)

NO_HOST = 0
"""The host of a flow that lacks a time or an address, and so is judged alone."""


class Keyer:
    def __init__(self, home: HomeNetwork | None = None) -> None:
        """Without a `home`, it starts as the private ranges and grows as the flows suggest."""
        self.home, self.inferring = home or PRIVATE, home is None
        self._unexplained = pl.DataFrame(schema={"src_addr": pl.String, "dst_addr": pl.String})
        self._alone = 0

    def keyed(self, flows: pl.DataFrame) -> pl.DataFrame:
        """`flow.COLUMNS` and `direction`, with keys of the `source` and `target`, and of the `host` and its `peer`."""
        src, dst = flows["src_addr"], flows["dst_addr"]
        addresses = AddressColumns(src, dst)
        multicast = addresses.within(dst, MULTICAST)
        from_home, to_home = (addresses.within(end, self.home) for end in (src, dst))
        if self.inferring and self._infer(flows, ~(from_home | to_home | multicast)):
            from_home, to_home = (addresses.within(end, self.home) for end in (src, dst))

        direction = (
            pl.when(multicast).then(4).otherwise(from_home.cast(pl.UInt8) + 2 * to_home.cast(pl.UInt8))
        )
        inbound = to_home & ~from_home
        placed = src.is_not_null() & dst.is_not_null() & flows["time"].is_not_null()
        src, dst = src.hash(), dst.hash()
        if not placed.all():
            unique = pl.Series(np.arange(self._alone, self._alone + len(flows))).hash()
            src, dst, self._alone = (
                src.zip_with(placed, unique),
                dst.zip_with(placed, unique),
                self._alone + len(flows),
            )
        return flows.select(
            *flow.COLUMNS,
            direction=direction.cast(pl.UInt8),
            host=pl.when(placed).then(dst.zip_with(inbound, src)).otherwise(NO_HOST).cast(pl.UInt64),
            peer=src.zip_with(inbound, dst),
            source=src,
            target=dst,
        )

    def _infer(self, flows: pl.DataFrame, unexplained: pl.Series) -> bool:
        pairs = flows.select("src_addr", "dst_addr").filter(unexplained).drop_nulls()
        if pairs.is_empty():
            return False
        pairs = pl.concat([self._unexplained, pairs]).unique(maintain_order=True)
        pairs = pairs.gather_every(-(-len(pairs) // EVIDENCE_PAIRS))
        before, self.home = self.home, widen(self.home, pairs.iter_rows())
        self._unexplained = pairs if self.home == before else pairs.clear()
        return self.home != before
