"""The base classes of transforms that draw random numbers."""

from imfeed.core.arguments import real_number
from imfeed.core.ndarrays import Flags
from imfeed.engine.transform import Transform
from imfeed.runtime.draws import Draws


class RandomTransform(Transform):
    _is_random = True


class WithProbability(RandomTransform):
    """A transform whose only draw is whether a sample gets it. Subclasses declare the probability `p` as a field."""

    p: float

    def __post_init__(self) -> None:
        self._check("p", real_number, 0, 1)

    def _applies(self, draws: Draws) -> Flags:
        return draws.chance(0, self.p)
