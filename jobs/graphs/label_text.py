"""The text that Graphviz shows for a label, without its markup."""

import re
from html import unescape

_LINE_END = r"\\[nlr]|\n|<br\b[^<>]*>|</tr>"
_TAG = re.compile(r"</?(b|i|u|o|s|br|sub|sup|font|table|tr|td|hr|vr)\b[^<>]*>", re.I)
# In a record, bars and braces part the fields, and a field may begin with a port: <f0>.
_FIELD_END = r"(?<!\\)[|{}]"
_PORT = re.compile(r"^\s*<[^<>]*>")
_ESCAPED = re.compile(r"\\([|{}<> ])")


def lines_of(label: str, record: bool = False) -> list[str]:
    lines = re.split(f"(?i){_LINE_END}|{_FIELD_END}" if record else f"(?i){_LINE_END}", label)
    if _TAG.search(label):
        lines = [unescape(re.sub(r"<[^<>]*>", " ", line)) for line in lines]
    elif record:
        lines = [_PORT.sub("", line) for line in lines]
    if record:
        lines = [_ESCAPED.sub(r"\1", line) for line in lines]
    return [" ".join(line.split()) for line in lines if line.strip()]
