"""What a compromised site sends. An attack is a function from an `Attacker` to an update."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gridids_flwr import wire
from gridids_flwr.arrays import Array, Random
from gridids_flwr.data.encoding.encoder import Encoded, Encoder
from gridids_flwr.data.encoding.histograms import Sums, packed_counts
from gridids_flwr.errors import unknown


@dataclass(frozen=True)
class Attacker:
    rows: Encoded
    encoder: Encoder
    train: Callable[[Encoded], Array]  # the change of the weights after a round on these rows
    random: Random

    def honest(self) -> Array:
        return self.train(self.rows)

    def guesses(self) -> Array:
        """Stand-ins for the honest updates, which it cannot see: resamples of its own rows."""
        count = len(self.rows)
        return np.array(
            [self.train(self.rows.take(self.random.integers(count, size=count))) for _ in range(4)]
        )


def sign_flip(site: Attacker, *, factor: float = 5) -> Array:
    return -factor * site.honest()


def scale(site: Attacker, *, factor: float = 20) -> Array:
    return factor * site.honest()


def noise(site: Attacker, *, factor: float = 10) -> Array:
    """Gaussian noise, `factor` times as long as the honest update."""
    honest = site.honest()
    return site.random.normal(0, factor * np.sqrt(np.mean(honest**2)), len(honest))


def label_flip(site: Attacker) -> Array:
    labels = site.rows.labels
    return site.train(
        replace(
            site.rows, labels=np.where(labels < 0, labels, len(site.encoder.classes) - 1 - labels)
        )
    )


def backdoor(site: Attacker, *, target: str | None = None, factor: float = 2) -> Array:
    """Teaches that one attack class is normal, and boosts that update."""
    labels = site.rows.labels.copy()
    labels[labels == backdoor_target(site.encoder, target)] = site.encoder.is_normal.argmax()
    return factor * site.train(replace(site.rows, labels=labels))


def backdoor_target(encoder: Encoder, target: object) -> int:
    """The class that is named, or else the rarest attack with at least 1 row in 200."""
    attacks = [name for name in encoder.classes if name not in encoder.normal]
    if target is None and attacks:
        shares = dict(zip(encoder.classes, encoder.class_shares, strict=False))
        target = min(attacks, key=lambda name: (shares.get(name, 1) < 0.005, shares.get(name, 1)))
    if str(target) not in attacks:
        raise unknown("backdoor target", str(target), attacks)
    return encoder.classes.index(str(target))


def alie(site: Attacker, *, deviations: float = 1.5) -> Array:
    """ "A little is enough" (Baruch et al. 2019): hide within the spread of honest updates."""
    guesses = site.guesses()
    return guesses.mean(axis=0) - deviations * guesses.std(axis=0, ddof=1)


def inner_product(site: Attacker, *, factor: float = 1) -> Array:
    """Inner-product manipulation (Xie et al. 2019): oppose the honest mean, at an honest length."""
    return -factor * site.guesses().mean(axis=0)


def false_summary(summary: bytes, random: Random) -> bytes:
    """The same shape as the true summary, with millions of rows in random bins."""
    try:
        true = wire.unpack(Sums, summary).values
    except wire.MalformedError:
        return summary
    return packed_counts(np.where(random.random(true.shape) < 0.2, 10**7, 0))


ATTACKS = {
    "sign-flip": sign_flip,
    "label-flip": label_flip,
    "noise": noise,
    "scale": scale,
    "backdoor": backdoor,
    "alie": alie,
    "inner-product": inner_product,
    # These two lie about their rows, and train honestly.
    "false-count": Attacker.honest,
    "false-summary": Attacker.honest,
}
