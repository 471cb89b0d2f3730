"""The starter model, which detects from the first minute. CARD.md says what it was trained on."""

from pathlib import Path

STARTER = Path(__file__).with_name("starter.safetensors")
CARD = STARTER.with_name("CARD.md")
