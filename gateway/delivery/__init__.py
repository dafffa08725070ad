"""The one way in which the logs reach upstreams."""

from gateway.delivery.cursors import create_cursors, review_cursors
from gateway.delivery.outcomes import Denied, Refused, TryAgain, Unreachable
from gateway.delivery.upstream import Upstream

__all__ = ["Denied", "Refused", "TryAgain", "Unreachable", "Upstream", "create_cursors", "review_cursors"]
