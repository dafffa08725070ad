"""Every route that is served. A new module of routes is one more line here."""

from gateway.web import about, lists, login, metrics, pages, queries, webhook

ROUTES = [
    *about.ROUTES,
    *login.ROUTES,
    *lists.ROUTES,
    *queries.ROUTES,
    *metrics.ROUTES,
    *webhook.ROUTES,
    *pages.ROUTES,
]
