"""The scorecard as the node keeps it, and as it stands beside the model file. Needs neither torch nor polars."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, ValidationError

from tocsin_detector.errors import DetectorError
from tocsin_detector.model.file import load_model
from tocsin_node.member.model_files import pin_of

SCORECARD_FILE = "scorecard.json"
MODELS = {"in_use": "In use", "newest": "Newest", "starter": "Starter", "alone": "Trained alone"}


class Showing(BaseModel):
    """One model on the site's own flows. A figure is None where the site has nothing to measure it on."""

    drills_found: int | None
    incidents_found: int | None
    false_alerts: int | None
    false_alerts_per_day: float | None
    recall: float | None
    false_alarm_rate: float | None
    """These two are shares of flows."""


class RoundCard(BaseModel):
    round: int
    """The round that committed the newest model."""
    in_use_round: int | None
    in_use_hash: str | None
    measured: float
    drills: int
    incidents: int
    benign_flows: int
    benign_hours: float
    alone_rounds: int
    """How many rounds' worth of training the site's lone model has had."""
    models: dict[str, Showing]
    """By the keys of MODELS."""


class Refusal(BaseModel):
    """Why the site did not take a model."""

    round: int
    kept_hash: str
    reason: str


class Scorecard(BaseModel):
    version: Literal[2] = 2
    newest_round: int | None = None
    refusal: Refusal | None = None
    rounds: list[RoundCard] = Field(default_factory=list)

    @classmethod
    def read(cls, state: Path) -> Self:
        """It is only measurements, so one that is damaged starts again."""
        try:
            return cls.model_validate_json((state / SCORECARD_FILE).read_bytes())
        except (FileNotFoundError, ValidationError):
            return cls()


class SiteScore(BaseModel):
    model_hash: str | None
    model_round: int | None
    newest_round: int | None
    pinned: bool
    why: str
    rounds: list[RoundCard]


def site_score(model_file: Path, state: Path, newest_round: int | None = None) -> SiteScore:
    """The model file says what is in use, whatever the node last saw. `newest_round` is the ledger's, if known."""
    card, pinned, model = Scorecard.read(state), pin_of(model_file).exists(), None
    newest = card.newest_round if newest_round is None else newest_round
    try:
        model = load_model(model_file)
    except FileNotFoundError:
        why = "The starter is in use: the node has not yet taken a model from the federation."
    except DetectorError as error:
        why = f"No model is in use: {error}"
    number = model.provenance.round if model and model.provenance else None
    if model:
        why = (
            "A model that is on no ledger is in use"
            if number is None
            else f"Round {number}'s model is in use"
        )
        if pinned:
            why += ", because it is pinned; `tocsin model unpin` lets the node take newer ones."
        elif newest is None or number == newest:
            why += "." if newest is None else ", and it is the newest."
        elif (refusal := card.refusal) and (refusal.round, refusal.kept_hash) == (newest, model.hash):
            why += f", not round {newest}'s. {refusal.reason}"
        else:
            why += f". The node has not yet judged round {newest}'s."
    return SiteScore(
        model_hash=model.hash if model else None,
        model_round=number,
        newest_round=newest,
        pinned=pinned,
        why=why,
        rounds=card.rounds,
    )


def comparison(card: RoundCard) -> dict[str, list[str]]:
    """In words: for each measure that the site has, a cell for each of the card's models."""

    def each(figure: str, form: str) -> list[str]:
        values = [getattr(showing, figure) for showing in card.models.values()]
        return [] if None in values else [form.format(value) for value in values]

    rows = {
        "Drills found": each("drills_found", f"{{}} of {card.drills}"),
        "Incidents found": each("incidents_found", f"{{}} of {card.incidents}"),
        "False alerts a day": each("false_alerts_per_day", "{:,.1f}"),
        "Attack flows flagged": each("recall", "{:.1%}"),
        "Benign flows flagged": each("false_alarm_rate", "{:.2%}"),
    }
    return {title: cells for title, cells in rows.items() if cells}
