"""The dashboard."""

from gateway.web.route import Route

ROUTES: list[Route] = []
