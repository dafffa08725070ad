"""Fetches bucketed series from a gateway and turns them into rows of features. Times are seconds since the epoch.

It speaks only HTTP, and needs nothing but the standard library.
"""

from gateway.client.extractors import Count, Max, Mean, Min, OnTimeExtractor, Scale, StdDev, StopsExtractor, Sum
from gateway.client.queries import DataQuery, MetadataQuery, Progress, Template
from gateway.client.vectors import DataPoint, Row, Vector, VectorList
from gateway.client.windows import (
    Extract,
    TimeseriesCollectionFeatureCoordinateExtractor,
    TimeseriesFeatureCoordinateExtractor,
)
from gateway.client.wire import GatewayError

__all__ = [
    "Count",
    "DataPoint",
    "DataQuery",
    "Extract",
    "GatewayError",
    "Max",
    "Mean",
    "MetadataQuery",
    "Min",
    "OnTimeExtractor",
    "Progress",
    "Row",
    "Scale",
    "StdDev",
    "StopsExtractor",
    "Sum",
    "Template",
    "TimeseriesCollectionFeatureCoordinateExtractor",
    "TimeseriesFeatureCoordinateExtractor",
    "Vector",
    "VectorList",
]
