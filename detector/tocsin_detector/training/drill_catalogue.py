"""The attacks and the benign look-alikes that drills simulate, as ranges of parameters."""

from dataclasses import dataclass, replace

from tocsin_detector import kinds
from tocsin_detector.flows.schema import BENIGN

Range = tuple[float, float]
"""A value is drawn from it evenly by its logarithm."""

ANY = 0
"""In a list of ports: a random one."""
_OUT, _IN, _INSIDE = ("outbound",), ("inbound",), ("internal",)


@dataclass(frozen=True)
class Drill:
    kind: str
    ports: tuple[int, ...]
    flows: Range
    gap: Range
    """Seconds between flows."""
    sent: Range = (1, 1)
    received: Range = (1, 1)
    """Bytes of payload."""
    duration: Range = (0.01, 1)
    packet: Range = (400, 1400)
    """Bytes of payload in a packet."""
    peers: Range = (1, 1)
    answered: tuple[float, float] = (0.95, 1)
    spread: Range = (0.02, 1)
    """How much the flows differ in size and duration, as a standard deviation of the logarithm."""
    transport: str = "tcp"
    directions: tuple[str, ...] = _OUT
    looked_up: float = 0
    """The chance that the host asks the DNS for its peers."""
    port_each: bool = False
    """Whether each flow draws its own port."""
    sweeping: bool = False
    """Whether inbound flows come from one peer to many hosts, and not from the peers to one host."""


_WEB = (80, 443, 443, 8080, 8443)
_LOGINS = (21, 22, 22, 23, 445, 1433, 3306, 3389, 3389, 5900)
_SILENT = (0.0, 0.15)
_BEACON = Drill(
    kinds.CONTROL,
    (*_WEB, ANY, ANY, ANY),
    (8, 200),
    (2, 900),
    (80, 4000),
    (60, 8000),
    (0.05, 20),
    directions=_OUT * 7 + _INSIDE,
    looked_up=0.25,
)
_SWEEP = Drill(
    kinds.SCAN,
    (*_LOGINS, 80, 443, 8080, ANY, ANY, ANY),
    (30, 300),
    (0.002, 3),
    duration=(0.001, 0.1),
    peers=(1000, 1000),
    answered=_SILENT,
    directions=_OUT + _INSIDE,
    sweeping=True,
)
_FLOOD = Drill(
    kinds.FLOOD,
    (53, 80, 80, 443, ANY),
    (150, 400),
    (1e-4, 0.02),
    answered=(0, 0.05),
    directions=_OUT + _IN + _IN,
)
_POLL = Drill(
    BENIGN,
    (80, 443, 443, 443, 5223, 8883),
    (4, 100),
    (20, 3600),
    (300, 8000),
    (300, 30_000),
    (0.1, 300),
    looked_up=1,
)

ATTACKS = (
    _BEACON,
    _BEACON,
    # Falling back through a list of servers, of which some are dead.
    replace(
        _BEACON,
        flows=(10, 80),
        gap=(5, 300),
        peers=(2, 20),
        answered=(0.2, 0.9),
        looked_up=0,
        directions=_OUT,
    ),
    replace(_BEACON, ports=(ANY,), gap=(2, 120), answered=_SILENT, directions=_OUT),
    # A remote shell or screen, which stays connected.
    replace(
        _BEACON,
        ports=(ANY,),
        flows=(1, 12),
        gap=(30, 1500),
        sent=(1e3, 3e6),
        received=(200, 1e5),
        duration=(60, 5000),
        packet=(20, 1000),
        directions=_OUT,
    ),
    _SWEEP,
    replace(_SWEEP, ports=(80, 443, ANY), flows=(200, 600), directions=_OUT + _IN + _INSIDE),
    replace(_SWEEP, ports=(ANY,), flows=(100, 400), port_each=True, directions=_IN + _INSIDE),
    replace(
        _SWEEP,
        ports=(ANY, ANY, *_LOGINS),
        gap=(0.001, 0.5),
        peers=(1, 5),
        port_each=True,
        directions=_OUT + _IN + _INSIDE * 2,
    ),
    replace(_SWEEP, flows=(1, 30), gap=(0.5, 600), peers=(1, 30), directions=_IN, sweeping=False),
    Drill(
        kinds.GUESSING,
        _LOGINS,
        (20, 300),
        (0.02, 15),
        (30, 2500),
        (60, 4000),
        (0.02, 12),
        (15, 400),
        spread=(0.01, 0.2),
        directions=_OUT + _IN * 2 + _INSIDE * 2,
    ),
    _FLOOD,
    replace(_FLOOD, peers=(1000, 1000), directions=_IN),
    replace(
        _FLOOD,
        ports=(ANY,),
        sent=(200, 20_000),
        peers=(30, 1000),
        transport="udp",
        port_each=True,
        directions=_IN,
    ),
    replace(
        _FLOOD,
        flows=(1, 5),
        gap=(10, 300),
        sent=(3e6, 3e9),
        duration=(10, 300),
        packet=(30, 1400),
        transport="udp",
        directions=_OUT,
    ),
    Drill(
        kinds.TUNNEL,
        (53,),
        (100, 400),
        (0.02, 2),
        (90, 280),
        (100, 900),
        (0.01, 0.5),
        (1400, 1400),
        spread=(0.02, 0.3),
        transport="udp",
        directions=_OUT + _INSIDE,
    ),
    Drill(
        kinds.TUNNEL,
        (53,),
        (1, 5),
        (60, 900),
        (1e5, 5e7),
        (1e5, 5e7),
        (60, 4000),
        (90, 600),
        transport="udp",
        directions=_OUT + _INSIDE,
    ),
    Drill(
        kinds.TUNNEL,
        (ANY,),
        (1, 5),
        (60, 900),
        (1e5, 5e7),
        (1e5, 5e7),
        (60, 4000),
        (200, 1400),
        transport="icmp",
    ),
    Drill(
        kinds.EXFILTRATION,
        (*_WEB, 21, 22, ANY),
        (1, 4),
        (60, 900),
        (2e8, 5e10),
        (500, 1e5),
        (60, 8000),
        (1200, 1400),
        looked_up=0.5,
    ),
    Drill(
        kinds.EXFILTRATION,
        (*_WEB, ANY),
        (15, 150),
        (1, 120),
        (5e5, 3e7),
        (200, 6000),
        (1, 60),
        (1200, 1400),
        looked_up=0.3,
    ),
    Drill(
        kinds.LATERAL,
        (135, 445, 445, 445, 5985, 49155),
        (3, 40),
        (0.1, 20),
        (2000, 6e5),
        (1500, 4e4),
        (0.1, 120),
        (150, 1200),
        (1, 12),
        spread=(0.5, 1.5),
        directions=_INSIDE,
        port_each=True,
    ),
    Drill(
        kinds.SPAM,
        (25, 25, 465, 587),
        (20, 300),
        (0.1, 15),
        (200, 1e5),
        (200, 7000),
        (0.5, 30),
        (60, 1400),
        (15, 300),
        (0.1, 0.95),
        looked_up=0.8,
    ),
)
_LOCAL = replace(_POLL, gap=(5, 1000), duration=(0.001, 1), directions=_INSIDE, looked_up=0, spread=(0.2, 1))
_DATAGRAMS = replace(_LOCAL, sent=(30, 400), received=(40, 400), transport="udp")
BROWSING = replace(_POLL, ports=(80, 443, 443), flows=(20, 120), gap=(0.05, 3), peers=(4, 50), spread=(1, 2))
HABITS = (
    BROWSING,
    BROWSING,
    replace(
        BROWSING,
        ports=(443,),
        flows=(5, 30),
        gap=(0.1, 20),
        peers=(2, 10),
        sent=(1500, 2e4),
        transport="udp",
    ),
    # Names, discovery, pings and a Windows domain.
    replace(
        _DATAGRAMS,
        ports=(53,),
        flows=(20, 150),
        gap=(1, 300),
        sent=(30, 80),
        answered=(0, 1),
        directions=_INSIDE + _OUT,
    ),
    replace(
        _DATAGRAMS,
        ports=(67, 137, 138, 547, 1900, 5353, 5355),
        answered=(0, 0),
        directions=("multicast", *_INSIDE),
        peers=(1, 5),
    ),
    replace(
        _DATAGRAMS,
        flows=(2, 40),
        answered=(0, 1),
        transport="icmp",
        directions=("multicast", *_INSIDE, *_IN, *_OUT),
    ),
    replace(
        _LOCAL,
        ports=(88, 135, 389, 389, 445, 49155),
        received=(300, 8000),
        duration=(0.005, 60),
        port_each=True,
    ),
    # Polling, streams and the clock.
    _POLL,
    _POLL,
    replace(
        _POLL, flows=(1, 8), sent=(2e3, 5e6), received=(2e3, 5e8), duration=(30, 20_000), packet=(100, 1400)
    ),
    replace(
        _POLL,
        ports=(123,),
        sent=(48, 48),
        received=(48, 48),
        duration=(0.005, 0.2),
        peers=(1, 6),
        answered=(0, 1),
        transport="udp",
        looked_up=0.5,
    ),
    # Monitoring, and a service that is down.
    replace(
        _POLL,
        ports=(80, 161, 443, 631, 9100, ANY),
        gap=(5, 600),
        sent=(40, 1000),
        duration=(0.002, 2),
        answered=(0, 1),
        directions=_INSIDE,
        looked_up=0,
    ),
)
LOOK_ALIKES = (
    *HABITS,
    replace(
        _POLL,
        ports=(22, 445, 2049),
        flows=(1, 10),
        gap=(300, 3600),
        sent=(1e6, 1e10),
        duration=(30, 8000),
        directions=_INSIDE,
    ),
    # A server's clients, and file sharing between peers.
    replace(
        _POLL,
        ports=(80, 443),
        flows=(50, 300),
        gap=(0.05, 30),
        peers=(10, 200),
        duration=(0.05, 60),
        directions=_IN,
        looked_up=0,
    ),
    Drill(
        BENIGN,
        (ANY,),
        (100, 400),
        (0.02, 2),
        (60, 400),
        (60, 600),
        (0.05, 5),
        peers=(100, 1000),
        answered=(0.2, 0.8),
        transport="udp",
        port_each=True,
    ),
    Drill(
        BENIGN,
        (ANY,),
        (100, 400),
        (0.1, 5),
        (70, 3e4),
        (70, 1e6),
        (0.5, 200),
        peers=(40, 300),
        answered=(0.1, 0.7),
        spread=(1, 2.5),
        port_each=True,
    ),
)
