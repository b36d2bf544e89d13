"""How much the service takes. docs/service.md states the same figures."""

BODY_BYTES = 2_000_000
TEXTS = 1000
TEXT_CHARACTERS = 100_000
# What may wait for the model at one time. An empty queue takes any request.
QUEUED_REQUESTS = 256
QUEUED_CHARACTERS = 2_000_000
# The time for a request's headers and body to arrive. It grows by a second for each so many bytes that have come.
READ_SECONDS = 30
READ_BYTES_PER_SECOND = 10_000

# Label Studio sends all selected tasks in one request, and cannot be told to send fewer.
LABEL_STUDIO_PREFIX = "/label-studio"
LABEL_STUDIO_BODY_BYTES = 50_000_000
