"""Every route that is served. A new module of routes is one more line here."""

from gateway.web import about, lists, login, pages, queries

ROUTES = [
    *about.ROUTES,
    *login.ROUTES,
    *lists.ROUTES,
    *queries.ROUTES,
    *pages.ROUTES,
]
