import pytest


@pytest.fixture
def text_of(inbox):
    """The text of a file that is read whole, as one record."""

    def read(name, content, **options):
        (record,) = inbox.records(name, content, annotated=False, **options)
        assert not inbox.notes.failures.count
        return record.text

    return read


@pytest.fixture
def refusal(inbox):
    """The error for a file, which must name it."""

    def read(name, content):
        message = inbox.error(name, content, annotated=False)
        assert name in message
        return message

    return read
