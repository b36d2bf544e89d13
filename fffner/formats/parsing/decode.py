from fffner.formats.parsing.fields import without_surrogates as without_surrogates  # SHIM  # noqa: F401
from fffner.formats.parsing.source import TextFile as TextFile  # SHIM  # noqa: F401
from fffner.formats.parsing.source import open_bytes as open_bytes  # SHIM  # noqa: F401
from fffner.formats.parsing.source import read_text as read_text  # SHIM  # noqa: F401
