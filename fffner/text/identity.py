"""When two texts are the same one."""

import unicodedata

from fffner.storage.hashes import hash_value


def text_key(text: str) -> str:
    """Equal for a text and its tokenised form, which differ only in their spaces."""
    return hash_value("".join(unicodedata.normalize("NFC", text).split()))
