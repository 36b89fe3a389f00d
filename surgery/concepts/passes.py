"""Split a scan into passes over the samples that each fit the memory budget."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from surgery.graph.layout import Site
from surgery.runtime.memory import Budget

PIECE = 4096  # neurons that one thread scores at a time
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

    @property
    def width(self) -> int:
        return sum(map(len, self.pieces))


def plan_passes(
    sites: Sequence[Site], per_neuron: int, checkpoints: Collection[str], budget: Budget
) -> list[Pass]:
    """Take the neurons in graph order, as many at a time as there is room for.

    `checkpoints` are the sites at which a pass can resume, instead of at the model's input.
    """
    pieces = [
        Piece(site.name, start, min(start + PIECE, site.size))
        for site in sites
        for start in range(0, site.size, PIECE)
    ]
    least = max(max(map(len, pieces)), sum(map(len, pieces)) // _MAX_PASSES)
    budget.require(2 * least * per_neuron, "This scan")
    room = budget.free
    groups: list[list[Piece]] = [[]]
    used = 0
    whole = {site.name: site.size * per_neuron for site in sites}
    for piece in pieces:
        # Splitting a site means computing it twice, so split only those that fill a pass.
        keep_whole = piece.start == 0 and whole[piece.site] <= room
        if used + (whole[piece.site] if keep_whole else len(piece) * per_neuron) > room:
            groups.append([])
            used = 0
        groups[-1].append(piece)
        used += len(piece) * per_neuron

    order = [site.name for site in sites]
    passes, held = [], None
    for group, following in zip(groups, [*groups[1:], None], strict=True):
        reached = order[: order.index(following[0].site) + 1] if following else []
        latest = next((name for name in reversed(reached) if name in checkpoints), held)
        passes.append(Pass(group, latest if latest != held else None))
        held = latest
    return passes
