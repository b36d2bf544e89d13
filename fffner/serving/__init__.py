"""The HTTP service: predictions, a page to try them on, and live learning for Label Studio.

`server.py` starts it. A request passes `monitoring.py` and `guards.py`, and then reaches a route of `predicting.py`
or `studio/backend.py`. Both have their texts scored by `batching.py`. `uploads.py` reads the documents of a request.
"""

LABEL_STUDIO_PREFIX = "/label-studio"
DOCUMENTS_PATH = "/documents"
