"""What a federation agrees on: the shape of its model, and how a site trains it."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from tocsin_detector.architectures import LABEL_FREE
from tocsin_detector.flows.schema import ATTACK, BENIGN, FLOW, Schema

Name = Annotated[str, Field(min_length=1, max_length=128)]


class ModelSpec(BaseModel):
    """All that is needed to give a flat vector of weights its meaning.

    A spec may come from the ledger or a downloaded file, so every size in it is bounded.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    flow_schema: Name = FLOW.name
    classes: tuple[Name, ...] = Field(default=(BENIGN, ATTACK), min_length=2, max_length=64)
    """Benign comes first. With two classes, every attack family counts as the second."""
    architecture: Name = "bilstm"
    """A built-in name, or `module:Class` for a plug-in that the operator has allowed."""
    window: int = Field(default=4, ge=1, le=32)
    """How many of a host's flows the network reads, the judged one included. Tables have 1."""
    embedding: int = Field(default=24, ge=1, le=512)
    hidden: int = Field(default=12, ge=1, le=512)
    memory: bool = Field(default=False, exclude_if=lambda memory: not memory)
    """Whether the network reads a flow with what is remembered of its pair and hosts, and evidence is summed.
    Such a model also names the kind of each attack. Its window is 1."""
    own_schema: Schema | None = None
    """The definition of `flow_schema`, where that is a user's mapping and not built in."""

    @property
    def label_free(self) -> bool:
        return self.architecture in LABEL_FREE

    def __hash__(self) -> int:
        return hash((self.flow_schema, self.classes, self.architecture, self.embedding, self.hidden))

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.classes[0] != BENIGN or len(set(self.classes)) != len(self.classes):
            raise ValueError(f"classes must be distinct and start with {BENIGN!r}")
        if self.flow_schema != FLOW.name and self.window != 1:
            raise ValueError("a table's rows are judged alone, so its window must be 1")
        shape = (self.architecture, self.flow_schema, self.window, len(self.classes))
        if self.memory and shape != ("bilstm", FLOW.name, 1, 2):
            raise ValueError("a model with memory is a bilstm over flows, with a window of 1 and two classes")
        if (own := self.own_schema) and (
            own.name != self.flow_schema
            or len(own.numeric) + sum(len(words) + 1 for words in own.categorical.values()) > 4096
        ):
            raise ValueError("own_schema must be named as flow_schema, with at most 4,096 columns and words")
        return self


class TrainingSettings(BaseModel):
    """One site's work in one round."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    steps: int = Field(default=20, ge=1, le=100_000)
    batch_size: int = Field(default=64, ge=1, le=8192)
    learning_rate: float = Field(default=0.035, gt=0, le=1)
    epsilon: float = Field(default=0.01, gt=0, le=1)
    """Adam's floor under the gradient's size. A high one keeps a site with little to learn quiet."""
    balance: float = Field(default=0.7, ge=0, le=1)
    """How a batch is drawn: 0 in proportion to the site's families, 1 the same number of each."""
    prior_adjustment: float | None = Field(default=None, ge=0, le=2)
    """How far the loss discounts the site's own class mix, so that it is not taught to everyone.

    By default 0.4 with two classes, where more raises false alarms, rising to 1 as attacks fill a site's
    batches. With several classes it is 1, since less loses the rare ones.
    """
    settled: float = Field(default=0.98, gt=0.5, le=1)
    """A flow whose class already has this probability teaches nothing, so a content site stays quiet."""
    anchor: float = Field(default=0.3, ge=0, le=100)
    """How firmly training keeps the model's answers on random inputs, and so on other sites' traffic."""
    blur: float = Field(default=0, ge=0, le=1, exclude_if=lambda blur: not blur)
    """The noise added to each feature. Other networks differ a little in everything, so none may decide alone."""
    padding: float = Field(default=0, ge=0, le=1, exclude_if=lambda padding: not padding)
    """The share of attack flows that get random sizes, for a model with memory."""
    decay: float = Field(default=0, ge=0, le=1, exclude_if=lambda decay: not decay)
    """For long training in one place: weights shrink by this share of the learning rate, which falls to 0."""
