"""The plane in which records are drawn."""

import numpy as np

from dnaclass.io.stored import Stored
from dnaclass.runtime.arrays import Floats, Ints, groups_of, product
from dnaclass.runtime.lazy import bundle

_POWER_STEPS = 40


@bundle
class Plane(Stored, tag="plane", keys="origin axes variates points labels"):
    origin: Floats  # (features,)
    axes: Floats  # (features, 2)
    variates: int  # how many of the axes are discriminant directions
    points: Floats  # some training records, (records, 2)
    labels: Ints

    @classmethod
    def through(cls, features: Floats, labels: Ints, directions: Floats) -> "Plane":
        """Along the first two directions or, failing those, where the records spread the most.

        A lone direction is joined by what remains of the line between the class means, so that
        the plane holds the Euclidean boundary's normal as well as Fisher's.
        """
        origin, magnitude = features.mean(axis=0), np.abs(features).max()
        axes = directions[:, :2]
        variates = axes.shape[1]
        if variates == 1:
            axes = axes / np.linalg.norm(axes)
        while axes.shape[1] < 2:
            rest = (features - origin) - (features - origin) @ axes @ axes.T
            direction = np.zeros_like(origin)
            if variates:
                means = np.array([rest[rows].mean(axis=0) for _, rows in groups_of(labels)])
                direction = main_direction(means, magnitude)
            if not direction.any():
                direction = main_direction(rest, magnitude)
            axes = np.column_stack([axes, direction])
        return cls(origin, axes, variates, (features - origin) @ axes, labels)

    def place(self, features: Floats) -> Floats:
        return product(features - self.origin, self.axes)

    def lift(self, points: Floats, means: Floats) -> Floats:
        """Features that `place` puts at these points, on a plane that keeps close to `means`."""
        straight, centre = np.linalg.pinv(self.axes), means.mean(axis=0)
        shadows = (means - centre) @ self.axes
        tilt = np.linalg.pinv(shadows, rtol=1e-8) @ (means - centre - shadows @ straight)
        return centre + (points - self.place(centre[None])) @ (straight + tilt)  # type: ignore[no-any-return]


def main_direction(rows: Floats, magnitude: float) -> Floats:
    """The first principal axis, by power iteration; zeros if the rows do not spread."""
    direction: Floats = rows[np.abs(rows).sum(axis=1).argmax()]
    if np.abs(direction).max() <= 1e-12 * magnitude:
        return np.zeros_like(direction)
    for _ in range(_POWER_STEPS):
        direction = rows @ (direction / np.linalg.norm(direction)) @ rows
        direction /= np.abs(direction).max()
    return direction / np.linalg.norm(direction) * np.sign(direction[np.abs(direction).argmax()])  # type: ignore[no-any-return]
