"""The task graph, its cache, and the workspace that it runs in."""
