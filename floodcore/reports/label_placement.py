"""Collision detection for map markers and labels. Lengths are in millimetres."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

GAP_MM = 0.25


class Rectangle(NamedTuple):
    left: float
    top: float
    width: float
    height: float

    @staticmethod
    def from_centre(x: float, y: float, width: float, height: float) -> Rectangle:
        return Rectangle(x - width / 2, y - height / 2, width, height)


def generate_label_candidates(x: float, y: float, width: float, height: float, clearance: float) -> Iterator[Rectangle]:
    """Yield candidate bounds for a `width` by `height` label of the point (`x`, `y`), in order of preference."""
    for offset in (clearance + GAP_MM, clearance + 1.6):
        for dx, dy in ((1, 0), (-1, 0), (0, -1), (0, 1), (1, -1), (-1, -1), (1, 1), (-1, 1)):
            yield Rectangle.from_centre(x + dx * (offset + width / 2), y + dy * (offset + height / 2), width, height)


class CollisionIndex:
    """The occupied rectangles of a map. Earlier reservations take priority."""

    def __init__(self, width: float, height: float) -> None:
        self.width = width
        self.height = height
        self._occupied = np.zeros((0, 4))

    def reserve(self, rectangle: Rectangle) -> bool:
        """Reserve `rectangle` unless it overlaps a reserved one, and return whether it was reserved.

        It may extend beyond the edge of the map.
        """
        left, top, width, height = self._occupied.T
        overlaps_horizontally = (left < rectangle.left + rectangle.width) & (rectangle.left < left + width)
        if (overlaps_horizontally & (top < rectangle.top + rectangle.height) & (rectangle.top < top + height)).any():
            return False
        self._occupied = np.vstack([self._occupied, rectangle])
        return True

    def reserve_first(self, candidates: Iterable[Rectangle]) -> Rectangle | None:
        """Reserve and return the first of `candidates` that is free and entirely within the map, if any."""
        for rectangle in candidates:
            is_inside = GAP_MM <= rectangle.left <= self.width - rectangle.width - GAP_MM
            if (
                is_inside
                and GAP_MM <= rectangle.top <= self.height - rectangle.height - GAP_MM
                and self.reserve(rectangle)
            ):
                return rectangle
        return None
