"""The look of every figure, which gives way to the user's own matplotlib style."""

import itertools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from matplotlib.colors import LogNorm, Normalize

from mtlsim.plotting.chart import LineStyle, Ramp
from mtlsim.study.learners.types import LEARNER_TYPES

MAX_POINTS = 12
# Okabe and Ito's palette, then Tol's muted one; both are safe for colour-blind readers.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#332288", "#999933", "#882255", "#44AA99", "#000000", "#AA4499", "#777777"),
)
MARKERS = "os^DvPX*<>ph"
# STIX matches the Times of most papers, and is quick to embed. Journals refuse matplotlib's default Type 3 fonts.
FONT: dict[Any, Any] = {"font.family": ["STIXGeneral", "DejaVu Sans"], "mathtext.fontset": "stix"}
DEFAULTS: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": "medium",
    "axes.titlepad": 4,
    "axes.labelpad": 2.5,
    "axes.formatter.limits": [-4, 6],
    "axes.formatter.use_mathtext": True,
    "axes.formatter.useoffset": False,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.titlesize": "medium",
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.3,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.6,
    "lines.markeredgewidth": 0.8,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "pdf.fonttype": 42,
    "ps.fonttype": 42,  # matplotlib 3.11 reads it for PDFs too, and would otherwise embed each font twice
    "savefig.dpi": 200,
}
REQUIRED: dict[Any, Any] = {
    # Labels are checked as matplotlib's own mathematics, and users' words are kept safe from that alone.
    "text.usetex": False,
    "text.parse_math": True,
    # Each figure has its own layout.
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}


def current_style() -> dict[Any, Any]:
    """The settings to draw with: the defaults here, under any that the user has changed from matplotlib's."""
    usual = mpl.rcParamsDefault
    own = {key: mpl.rcParams[key] for key in usual if key != "backend" and mpl.rcParams[key] != usual[key]}
    has_font = own.keys() & {"font.family", "font.sans-serif", "font.serif"}
    return DEFAULTS | ({} if has_font else FONT) | own | REQUIRED


@contextmanager
def styled(style: Mapping[Any, Any] | None = None) -> Iterator[None]:
    """Draw in a style, by default the current one, and leave the user's settings as they were."""
    with mpl.rc_context(dict(style or current_style())), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|constrained_layout")
        yield


def nth_look(place: int) -> LineStyle:
    """A colour and a marker, so that lines differ in grey too. The user's colour cycle comes first."""
    cycle = mpl.rcParams["axes.prop_cycle"]
    own = cycle.by_key().get("color") if cycle != mpl.rcParamsDefault["axes.prop_cycle"] else None
    colours = own or COLOURS
    return LineStyle(colours[place % len(colours)], MARKERS[place % len(MARKERS)], hollow=place % 2 == 1)


def ramp_norm(ramp: Ramp) -> Normalize:
    return (LogNorm if ramp.log else Normalize)(ramp.low, ramp.high)


def ramp_colour(ramp: Ramp, value: float) -> Any:
    """The colour of one value."""
    return mpl.colormaps[ramp.colours](ramp_norm(ramp)(value))


def learner_looks(learners: Sequence[str]) -> dict[str, LineStyle]:
    """Each learner's look. A built-in one has the same in every study."""
    places = {name: place for place, name in enumerate(LEARNER_TYPES) if name in learners}
    free = (place for place in itertools.count() if place not in set(places.values()))
    return {name: nth_look(places[name] if name in places else next(free)) for name in learners}
