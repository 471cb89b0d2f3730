"""The kinds of attack that an alert can be named for, and which of them a label means."""

import re
from functools import lru_cache

SCAN, GUESSING, FLOOD = "scan", "guessing", "flood"
CONTROL, TUNNEL, EXFILTRATION = "command and control", "tunnel", "exfiltration"
LATERAL, SPAM = "lateral movement", "spam"
SUSPICIOUS = "suspicious"
"""The name of an attack whose kind the model is not sure of."""

_WORDS = {
    SCAN: r"scan|probe|probing|recon|sweep",
    GUESSING: r"guess|brute|patator|password|spray",
    FLOOD: r"flood|\bd?dos\b|amplif",
    CONTROL: r"c&c|\bc2\b|\bcnc\b|\bcc\b|command|beacon|\bbot(net)?\b|\brat\b",
    TUNNEL: r"tunnel|\btor\b",
    EXFILTRATION: r"exfil|theft",
    LATERAL: r"lateral",
    SPAM: r"spam",
}
KINDS = tuple(_WORDS)
CHANNELS = (CONTROL, TUNNEL, EXFILTRATION, SUSPICIOUS)
"""These are a matter of one pair of addresses. The others are what one source does to many."""


@lru_cache(maxsize=1024)
def kind_of(label: str) -> str | None:
    """None if the label names no kind, as "attack" does not."""
    words = label.lower().replace("_", " ")
    return next((kind for kind, pattern in _WORDS.items() if re.search(pattern, words)), None)


def is_download(label: str) -> bool:
    """Flows cannot tell the fetching of malware from any other download."""
    return "download" in label.lower()
