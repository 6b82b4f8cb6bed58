"""The secrets that this process knows, and keeping them out of what it writes."""

import os
import re

# A shorter value, such as "test", turns up in data by chance. It is masked in messages only.
_DISTINCTIVE = 8
_ANNOUNCED = re.compile(rb"\0secret ([0-9a-f]*) ([0-9a-f]*)\n")

# The name of each secret that is long enough to be distinctive, by its value.
_names: dict[str, str] = {}
_spellings: dict[str, str] = {}  # The name behind each way in which a message may show a value.


def add(name: str, value: str) -> None:
    global _names, _spellings
    if not value or _spellings.get(value) == name:
        return
    import json
    from urllib.parse import quote, quote_plus

    raw = os.fsencode(value)
    forms = {value.strip(), json.dumps(value)[1:-1], repr(value)[1:-1], repr(raw)[2:-1]}
    forms |= {value, quote(raw), quote(raw, safe=""), quote_plus(raw)}
    forms |= {line for line in value.splitlines() if len(line) >= _DISTINCTIVE}
    # Other threads may be reading these, so they are replaced. The longest value comes first.
    _spellings = _longest_first(_spellings | dict.fromkeys(forms - {""}, name))
    if len(value.strip()) >= _DISTINCTIVE:  # A key that came from a file often ends a line.
        _names = _longest_first(_names | {value.strip(): name})


def masked(text: str) -> str:
    """The text with each secret's name in place of its value."""
    for form, name in _spellings.items():
        if form in text and len(form) >= _DISTINCTIVE:
            text = text.replace(form, _label(name))
        elif form in text:
            word = rf"(?<![^\W_]){re.escape(form)}(?![^\W_])"
            text = _label(name).join(re.split(word, text))
    if _spellings and "Basic " in text:
        text = re.sub(r"(?<=Basic )[A-Za-z0-9+/]+=*", _masked_credentials, text)
    return text


def named(text: str) -> str:
    """As `masked`, but for data: only a distinctive value counts, and only as it stands."""
    for value, name in _names.items():
        text = text.replace(value, _label(name))
    return text


def split(text: str) -> list[str]:
    """Split the text at each secret, and put the secret's name between the parts."""
    names = _names
    parts = re.split(f"({'|'.join(map(re.escape, names))})", text) if names else [text]
    return [names[part] if at % 2 else part for at, part in enumerate(parts)]


def found_in(data: bytes) -> str | None:
    """The name of a secret that the data holds."""
    return next((name for value, name in _names.items() if os.fsencode(value) in data), None)


def announcement(name: str, value: str) -> bytes:
    """The line that tells the coordinator of a secret.

    A worker writes it into its own output, so it arrives before any message that holds the secret.
    """
    return f"\0secret {os.fsencode(name).hex()} {os.fsencode(value).hex()}\n".encode()


def without_announcements(output: bytes) -> bytes:
    """A worker's output without its announcements. Their secrets are masked from now on."""
    for fields in _ANNOUNCED.findall(output):
        add(*(os.fsdecode(bytes.fromhex(field.decode())) for field in fields))
    return _ANNOUNCED.sub(b"", output)


def _label(name: str) -> str:
    return f"[secret {name}]"


def _longest_first(names: dict[str, str]) -> dict[str, str]:
    return dict(sorted(names.items(), key=lambda item: -len(item[0])))


def _masked_credentials(match: re.Match[str]) -> str:
    """HTTP's basic authentication spells a password in Base64."""
    from binascii import Error, a2b_base64

    try:
        credentials = os.fsdecode(a2b_base64(match[0]))
    except Error:
        return match[0]
    return hidden if (hidden := masked(credentials)) != credentials else match[0]
