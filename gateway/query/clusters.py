"""A program of its own: a clustering job as JSON on stdin, and the clusters' hulls as GeoJSON on stdout."""

import json
import sys
from itertools import accumulate
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull, KDTree, QhullError
from sklearn.cluster import DBSCAN, KMeans

MOST_NEIGHBOURS = 10_000_000  # DBSCAN holds every pair in memory
_EQUATOR_M, _FLATTENING = 6_378_137.0, 1 / 298.257223563  # WGS 84


def answer(job: dict[str, Any]) -> dict[str, Any]:
    points = np.column_stack([job["longitudes"], job["latitudes"]]).astype(float)
    places, weights = np.unique(points, axis=0, return_counts=True)  # sorted by longitude, then latitude
    metres = _in_space(places)
    if job["operation"] == "clusterkmeans":
        if job["clusters"] > len(places):
            return {"refused": ["clusters", f"there are only {len(places)} different positions"]}
        model = KMeans(job["clusters"], n_init=4, random_state=0)
    else:
        chord = 2 * _EQUATOR_M * np.sin(job["epsilon"] / (2 * _EQUATOR_M)) or sys.float_info.min
        tree, blocks = KDTree(metres), (metres[at : at + 100] for at in range(0, len(metres), 100))
        pairs = accumulate(tree.query_ball_point(block, chord, return_length=True).sum() for block in blocks)
        if any(so_far > MOST_NEIGHBOURS for so_far in pairs):  # in blocks, so that a refusal comes early
            return {"refused": ["epsilon", f"over {MOST_NEIGHBOURS:,} pairs of points lie within it, the limit"]}
        model = DBSCAN(chord, min_samples=job["minpoints"])
    labels = model.fit_predict(metres, sample_weight=weights)
    members: dict[int, list[int]] = {}
    for index, label in enumerate(labels.tolist()):
        members.setdefault(label, []).append(index)
    features = [
        {"type": "Feature", "geometry": _hull(places[each]), "properties": {"clusterSize": int(weights[each].sum())}}
        for label, each in members.items()
        if label >= 0  # the rest is noise
    ]
    return {"type": "FeatureCollection", "features": features}


def _in_space(places: Any) -> Any:
    """Earth-centred coordinates, in which a straight line between near places is their distance."""
    longitude, latitude = np.radians(places).T
    squashed = (1 - _FLATTENING) ** 2
    radius = _EQUATOR_M / np.sqrt(1 - (1 - squashed) * np.sin(latitude) ** 2)
    ring = radius * np.cos(latitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), radius * squashed * np.sin(latitude)])


def _hull(places: Any) -> dict[str, Any]:
    """Counter-clockwise, from the westernmost corner."""
    if len(places) == 1:
        return {"type": "Point", "coordinates": places[0].tolist()}
    try:
        corners = ConvexHull(places).vertices
    except QhullError:  # they lie on one line
        return {"type": "LineString", "coordinates": places[[0, -1]].tolist()}
    ring = places[np.roll(corners, -corners.argmin())].tolist()
    return {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}


if __name__ == "__main__":
    json.dump(answer(json.load(sys.stdin)), sys.stdout)
