"""Which frames of a capture an alert is about, and the Wireshark filter that shows them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

MOST_LISTED = 20
FRAME, EPOCH, MESSAGE = "frame", "time", "message"  # in an alert's context


@dataclass(slots=True)
class Frames:
    listed: dict[int, str] = field(default_factory=dict)  # the first few, each with its time
    earliest: str = ""
    latest: str = ""
    senders: dict[str, None] = field(default_factory=dict)
    more: bool = False

    def add(self, frame: str, epoch: str, sender: str) -> None:
        self.more |= int(frame) not in self.listed and len(self.listed) >= MOST_LISTED
        if len(self.listed) < MOST_LISTED:
            self.listed[int(frame)] = epoch
        if len(self.senders) <= MOST_LISTED:
            self.senders[sender] = None
        if epoch:
            self.earliest = min(self.earliest or epoch, epoch, key=float)
            self.latest = max(self.latest or epoch, epoch, key=float)

    @property
    def filter(self) -> str:
        """By time, which finds them in whichever file they were saved."""
        if not self.more:
            return " || ".join(
                f"frame.time_epoch == {epoch}" if epoch else f"frame.number == {frame}"
                for frame, epoch in self.listed.items()
            )
        span = f"frame.time_epoch >= {self.earliest or 0} && frame.time_epoch <= {self.latest or 0}"
        if "" in self.senders or len(self.senders) > MOST_LISTED:
            return span
        return f"{span} && ({' || '.join(f'eth.src == {mac}' for mac in self.senders)})"


def note(frames: Frames | None, context: Mapping[str, list[str]], index: int) -> Frames | None:
    """`frames` with the row at `index` of `context`, if that is of a capture."""
    if FRAME not in context:
        return None
    frames = frames or Frames()
    frames.add(context[FRAME][index], context[EPOCH][index], context["source MAC"][index])
    return frames
