"""All that a site or a watcher does, in the order of a round."""

from pathlib import Path

from tocsin_aggregator.aggregator import Aggregator
from tocsin_aggregator.loop import Duty
from tocsin_ledger.federation import Federation
from tocsin_ledger.records import Role
from tocsin_node.adoption import Adoption
from tocsin_node.devices.gateway import Gateway
from tocsin_node.holding import Holding
from tocsin_node.keyholder import Keyholder
from tocsin_node.models import spec_of
from tocsin_node.site import Site
from tocsin_node.traffic import Traffic


def node_duties(
    federation: Federation,
    traffic: Traffic | None,
    *,
    state: Path,
    model_file: Path,
    encryption_key: bytes,
    gateway: Gateway | None = None,
) -> list[Duty]:
    stand_in = Aggregator(federation, state)
    spec = spec_of(federation.history.charter)
    adoption = Adoption(stand_in, spec, model_file, traffic.validation if traffic else None)
    upkeep = [stand_in.move_on, adoption.adopt_model, *([traffic.read_traffic] if traffic else [])]
    if traffic is None or federation.me.role is not Role.SITE:
        return upkeep
    site = Site(stand_in, state, traffic.learner, gateway)
    keyholder = Keyholder(stand_in, state, encryption_key)
    return [
        site.submit_update,
        keyholder.give_shares,
        site.score_sums,
        site.cast_ballot,
        stand_in.publish_checkpoint,
        *upkeep,
        site.recognise_own_update,
        site.prepare_masks,
        keyholder.collect_share,
        Holding(federation).hold_blobs,
    ]
