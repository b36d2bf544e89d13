"""The three pipelines. `graphs` holds their stages and edges; the other modules are their Prefect flows."""
