"""How much the service takes. docs/service.md states the same figures."""

BODY_BYTES = 2_000_000
TEXTS = 1000
TEXT_CHARACTERS = 100_000
# What may wait for the model at one time. An empty queue takes any request.
QUEUED_REQUESTS = 256
QUEUED_CHARACTERS = 2_000_000

# Label Studio sends all selected tasks in one request, and cannot be told to send fewer.
LABEL_STUDIO_PREFIX = "/label-studio"
LABEL_STUDIO_BODY_BYTES = 50_000_000
