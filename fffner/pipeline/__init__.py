"""What the pipeline's tasks are made of: parameters, cached jobs, validation suites, and the workspace."""
