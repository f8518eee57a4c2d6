"""Learns what a request's body holds that a reply must not repeat: its secrets, and its prompt."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote_plus

from ssetape.core import charsets, jsonish
from ssetape.core.body import Decoder, Undecodable, codings
from ssetape.core.fingerprint import MAX_PARSED_BYTES, MESSAGE_FIELDS
from ssetape.core.recording import Request, header
from ssetape.core.redact import names, shapes
from ssetape.core.redact.headers import echoes_of_unknown
from ssetape.core.redact.known import SHORTEST, Known, Reach, echoes_of_parts
from ssetape.core.redact.names import Field
from ssetape.core.redact.scan import scan
from ssetape.core.redact.urls import Urls

# These are most of a body, and are read only if the reply is an error.
_PROMPT_FIELDS = (*MESSAGE_FIELDS, "system", "instructions", "systemInstruction", "prompt", "message", "query")
_HEADER_MAPS = ("headers", "extra_headers", "env")
_SHORTEST_QUOTE = 16
_MOST_SCANNED_BYTES = 1 << 20  # of a body that is no JSON: a form is small, and the rest of an upload is its file


def parse(request: Request, content: bytes) -> tuple[bytes, Any]:
    """A body decoded, and its JSON or None."""
    with suppress(Undecodable):
        content = Decoder(codings(request.headers), MAX_PARSED_BYTES).feed(content)
    try:
        return content, jsonish.loads(content)
    except ValueError:
        return content, None


def learn_secrets(content: bytes, document: Any, known: Known) -> None:
    if document is None:
        _learn_from_text(content[:_MOST_SCANNED_BYTES], known)
        return
    if isinstance(document, dict):
        document = {name: value for name, value in document.items() if not _is_prompt(name, value)}
    for parent, name, text in _strings(document):
        if len(text) < SHORTEST:
            continue
        field = names.of_field(name)
        if field in (Field.PASSWORD, Field.SECRET, Field.MAYBE) or name == "code":
            _learn_field(field or Field.MAYBE, _encode(text), known)
        elif parent in _HEADER_MAPS and names.of_header(name) is not names.Kind.HARMLESS:
            known.update(echoes_of_unknown(name, _encode(text)))
        elif "://" in text[:20] and " " not in text:
            urls = Urls(known)
            urls.digested_reach = Reach.ECHOES
            urls.redact(text)


def charsets_of(request: Request, content: bytes) -> tuple[str, ...]:
    return charsets.sniffed(content) or charsets.declared(header(request.headers, "content-type"))


def learn_in_other_charsets(request: Request, content: bytes, known: Known) -> Any:
    """For a body that is no JSON in UTF-8. Returns its JSON in the character set that it has, or None."""
    for name in charsets_of(request, content):
        text = charsets.to_utf8(content, name)
        document = jsonish.load_object(text) or None
        learn_secrets(text, document, known)
        if document:
            return document
    return None


def _is_prompt(name: str, value: Any) -> bool:
    """An object under such a name is some other API's, which keeps its settings there too."""
    return name in _PROMPT_FIELDS and not isinstance(value, dict)


def learn_prompt(document: Any, largest_quote: int, known: Known) -> None:
    """For an error: remember each secret in the prompt, and each of its texts up to this size."""
    if not isinstance(document, dict):
        return
    for _, name, text in _strings({name: document.get(name) for name in _PROMPT_FIELDS}):
        if field := names.of_field(name):
            _learn_field(field, _encode(text), known, Reach.ERRORS)
        is_prose = " " in text or not text.isascii() or name in ("content", "text", *_PROMPT_FIELDS)
        if is_prose and _SHORTEST_QUOTE <= len(data := _encode(text)) <= largest_quote:
            known.add(data, Reach.ERRORS)


def _learn_field(field: Field, value: bytes, known: Known, reach: Reach = Reach.EVERYWHERE) -> None:
    if not shapes.is_secret_value(field, value):
        return
    if field is Field.MAYBE or not shapes.looks_random(value):
        reach = min(reach, Reach.ECHOES)  # what reads as words might be in an answer by chance
    known.add(value, reach)
    known.update(echoes_of_parts(value, reach))


def _learn_from_text(content: bytes, known: Known) -> None:
    for find in scan(content):
        if find.reach is Reach.OUTSIDE_ANSWERS:
            value = content[find.start : find.end]
            _learn_field(Field.PASSWORD, value, known)
            _learn_field(Field.PASSWORD, _encode(unquote_plus(value.decode(errors="replace"))), known)


def _strings(document: Any) -> Iterator[tuple[str, str, str]]:
    """Each string, after the last two keys that lead to it. Schemas are left out: they are large, and only describe."""
    waiting = [("", "", document)]
    while waiting:
        parent, name, value = waiting.pop()
        if isinstance(value, str):
            yield parent, name, value
        elif isinstance(value, list):
            waiting += [(parent, name, item) for item in value]
        elif isinstance(value, dict) and not ("properties" in value and value.get("type") in ("object", "OBJECT")):
            waiting += [(name, key, item) for key, item in value.items()]


def _encode(text: str) -> bytes:
    return text.encode(errors="replace")
