"""Reads the documents of a request, which come as its body or as the files of a form."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from email.message import Message
from pathlib import PurePosixPath
from typing import cast

from fastapi import HTTPException, Request
from starlette.concurrency import run_in_threadpool

from fffner.errors import InputError
from fffner.formats import Notes
from fffner.formats.documents import mail
from fffner.formats.documents.document import Attachment, Document, Limits, TooLargeError
from fffner.formats.documents.kinds import suffix_for
from fffner.formats.documents.reading import read_document
from fffner.records import Record
from fffner.serving.batching import MAX_QUEUED_CHARACTERS, MAX_QUEUED_REQUESTS, client_left, queue_full
from fffner.text.markdown import WayBack, without_marks

MAX_TEXTS, MAX_TEXT_CHARACTERS = 1000, 100_000
_UNNAMED = "the body"


class Reader:
    """Reads one request at a time, off the event loop, since a small document may unpack to a large one."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._waiting = 0

    async def read(self, request: Request, name: str) -> tuple[list[tuple[Record, WayBack]], Notes]:
        """Each record as the model reads it, and notes that name what was not read. `name` is that of a bare body."""
        body, notes = await request.body(), Notes()
        if self._waiting >= MAX_QUEUED_REQUESTS:
            raise queue_full()
        self._waiting += 1
        try:
            async with self._lock:
                if await request.is_disconnected():
                    raise client_left()
                records = _records(body, request.headers.get("content-type", ""), name, notes)
                return await run_in_threadpool(list, map(without_marks, records)), notes
        except TooLargeError as error:
            raise HTTPException(413, str(error)) from None
        finally:
            self._waiting -= 1


def _records(body: bytes, content_type: str, name: str, notes: Notes) -> Iterator[Record]:
    """A file that cannot be read is a failure in `notes`, so that the other files of a form are still answered."""
    whole = Document(name or _UNNAMED, body, "", notes, Limits.for_size(len(body), MAX_TEXT_CHARACTERS))
    count = characters = 0
    for file in _files(whole, content_type):
        document = replace(whole, name=file.name, content=file.content, suffix=file.suffix, charset=file.charset)
        try:
            for record in read_document(document):
                count, characters = count + 1, characters + len(record.text)
                if count > MAX_TEXTS or characters > MAX_QUEUED_CHARACTERS:
                    limits = f"{MAX_TEXTS:,} texts or {MAX_QUEUED_CHARACTERS:,} characters"
                    raise TooLargeError(f"The documents and their attachments are over the limit of {limits}.")
                yield record
        except TooLargeError:
            raise
        except InputError as error:
            notes.fail(str(error))


def _files(whole: Document, content_type: str) -> list[Attachment]:
    if not whole.content:
        raise InputError("The body is empty. Send a document as the body, or upload it as a file of a form.")
    declared = Message()
    declared["content-type"] = content_type or "application/octet-stream"
    if declared.get_content_type() != "multipart/form-data":
        suffix = suffix_for(PurePosixPath(whole.name).suffix, declared.get_content_type())
        return [Attachment(whole.name, whole.content, suffix, declared.get_content_charset())]
    # A form is a MIME message whose header is the request's.
    form = mail.parse(replace(whole, content=f"content-type: {content_type}\r\n\r\n".encode() + whole.content))
    if form.defects or not form.is_multipart():
        raise InputError("The form is damaged or cut short.")
    parts = cast(list[Message], form.get_payload())
    if any(part.get_filename() is None for part in parts):
        raise InputError("The form has a field that is no file. Give `threshold` and `nested` in the URL's query.")
    return [mail.attachment(part, whole, _UNNAMED) for part in parts]
