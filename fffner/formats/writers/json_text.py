"""JSON that stays on one line in every program."""

import json
import re
from typing import Any

# JSON allows these unescaped, but many programs would split a line at them.
_LINE_BREAKS = re.compile("[\x85\u2028\u2029]")


def json_line(value: Any) -> str:
    return _LINE_BREAKS.sub(json_escape, json.dumps(value, ensure_ascii=False))


def json_escape(match: re.Match[str]) -> str:
    return f"\\u{ord(match[0]):04x}"
