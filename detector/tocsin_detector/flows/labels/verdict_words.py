"""What an analyst's word on an alert means. People write remarks here, and a remark must not name an attack."""

import re

from tocsin_detector.flows.errors import FlowError
from tocsin_detector.flows.families import family
from tocsin_detector.flows.labels.slips import likely_meant
from tocsin_detector.flows.schema import ATTACK, BENIGN
from tocsin_detector.kinds import kind_of

_NAMED = re.compile(r"(?i)attack\s*:\s*(\S.*)")
_CONFIRMING = re.compile(r"confirm(ed)?( attack| incident)?|real|incident|(true|real) (alarm|alert|attack)|y")
_DISMISSING = re.compile(r"dismiss(ed)?|harmless|benign (true )?positive|not (an )?(attack|malicious)|n")
_OF_AN_ATTACK = re.compile(r"attack|malware|ransom|trojan|worm|virus|exploit|inject|phish|backdoor|download")
_OF_NO_ATTACK = re.compile(
    r"\b(false|not?|non|never|\w+n.t|our|own|known|benign|normal|legit\w*|ok(ay)?|fine|nothing|ignored?|noisy?|noise"
    r"|(white|allow) ?list\w*|allow(ed)?|authori[sz]ed|approved|accepted|expected|intended|planned|scheduled"
    r"|sanctioned|trusted|innocent|wrong|mistake|error|bogus|invalid|irrelevant|negative|tn|fa|reject(ed)?"
    r"|suppress(ed)?|silenced?|muted?|closed?|resolved|done|skip(ped)?|duplicate|test(ing)?|backups?|monitoring"
    r"|maybe|unsure|unclear|undetermined|inconclusive|pending|open|todo|tbd|investigat\w+|review\w*)\b|\?"
)


def verdict_label(word: str, *, any_name: bool = False) -> str | None:
    """With `any_name`, one unknown word, such as a malware's name, is a family."""
    if named := _NAMED.fullmatch(word.strip()):
        return name if (name := family(named[1])) not in (None, BENIGN) else ATTACK
    if (label := family(word)) in (None, BENIGN, ATTACK):
        return label
    plain = re.sub(r"[\s_-]+", " ", label.lower()).rstrip("!")
    if _DISMISSING.fullmatch(plain):
        return BENIGN
    if _CONFIRMING.fullmatch(plain):
        return ATTACK
    if meant := likely_meant(label, ("dismiss", "dismissed", "confirm", "confirmed")):
        raise FlowError(f"'{word[:60]}' would name an attack; did you mean '{meant}'?")
    is_name = kind_of(plain) or _OF_AN_ATTACK.search(plain) or (any_name and len(label.split()) == 1)
    if not is_name or _OF_NO_ATTACK.search(plain):
        raise FlowError(
            f"'{word[:60]}' does not say whether this was an attack; write confirm, dismiss, or attack:NAME."
        )
    return label
