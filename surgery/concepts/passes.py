"""Split a scan into passes over the samples that each fit the memory budget."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from surgery.graph.layout import Site
from surgery.runtime.memory import Budget

PIECE = 8192  # neurons that one thread scores at a time
_MAX_PASSES = 200  # beyond this a scan would mostly be running the model again


@dataclass(frozen=True)
class Piece:
    site: str
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start


@dataclass(frozen=True)
class Pass:
    pieces: list[Piece]
    checkpoint: str | None  # the site to which later passes can skip, if this one saves it


def plan_passes(
    sites: Sequence[Site], per_neuron: int, checkpoints: Mapping[str, int], budget: Budget
) -> Iterator[Pass]:
    """Take the neurons in graph order, as many at a time as there is room for.

    `checkpoints` gives the bytes it takes to resume at a site instead of at the model's input.
    """
    pieces = [
        Piece(site.name, start, min(start + PIECE, site.size))
        for site in sites
        for start in range(0, site.size, PIECE)
    ]
    least = max(max(map(len, pieces)), sum(map(len, pieces)) // _MAX_PASSES)
    budget.require(2 * least * per_neuron, "This scan")
    order = {site.name: place for place, site in enumerate(sites)}
    affordable = [name for name in order if checkpoints.get(name, budget.free) <= budget.free / 4]

    held: str | None = None
    while pieces:
        room = budget.free - (checkpoints[held] if held else 0)
        count, saved = _fitting(pieces, room // per_neuron), None
        if count < len(pieces):
            # Save the latest checkpoint that, with room made for it, is not past the next pass.
            for name in affordable:
                fewer = _fitting(pieces, (room - checkpoints[name]) // per_neuron)
                if (order[held] if held else -1) < order[name] <= order[pieces[fewer].site]:
                    count, saved = fewer, name
        yield Pass(pieces[:count], saved)
        pieces, held = pieces[count:], saved or held


def _fitting(pieces: list[Piece], neurons: int) -> int:
    for count, piece in enumerate(pieces):
        neurons -= len(piece)
        if neurons < 0:
            return count
    return len(pieces)
