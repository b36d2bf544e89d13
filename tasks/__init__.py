"""Prefect tasks: the pipeline's jobs, their retries, and where they run."""

import logging

# Prefect gives an extra logger its handlers but no level, which would keep progress out of a flow run's log.
logging.getLogger("fffner").setLevel(logging.INFO)
