"""Questions about history: pipelines of stages, and bucketed series. Ask them inside one snapshot of the store."""
