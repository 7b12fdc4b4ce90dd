"""The templates, with what they may call. Everything is escaped, and a page's texts share one allowance."""

import base64
import hashlib
import re
import shlex
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from evalfacts import limits
from evalfacts.client import catalog_diff, words
from evalfacts.client.results import summary
from evalfacts.client.words import comparison as comparison_words
from evalfacts.client.words import review as review_words
from evalfacts.client.words import spend as spend_words
from evalfacts.client.words import story as story_words
from evalfacts.client.words.comparison import word
from evalfacts.rules import roles
from evalfacts.rules.rubric import UNMET
from evalfacts.web.evidence import as_found, excerpt, from_near, marked, texts_with, turn_with

STATIC = Path(__file__).with_name("static")
# What is left of each text once a page's allowance is spent.
_LEAST_CHARS = 40
# Only a template can have written this, since a quotation mark in any text is escaped.
_PROJECTS_ADDRESS = re.compile(r""" (?:href|action)="(?=/(?!static/|sign-|projects))""")
_FILE_TEXT_BYTES = 4 * limits.MIB


@dataclass
class Allowance:
    """Keeps a page small whatever an agent said: texts are cut, in the order in which they are rendered."""

    left: int = limits.CONSOLE_TEXT_BYTES

    def __call__(self, text: str, most: int = 300) -> str:
        shown = text[:most]
        if (size := len(escape(shown).encode())) > self.left:
            shown = shown[: max(_LEAST_CHARS, len(shown) * self.left // size)]
        self.left = max(0, self.left - size)
        if len(shown) == len(text):
            return text
        return f"{shown}… [{len(text) - len(shown):,} more characters]" if most > 1000 else f"{shown}…"


def address(path: str, **query: object) -> str:
    given = {name: value for name, value in query.items() if value}
    return f"{path}?{urlencode(given)}" if given else path


def share(part: float, whole: float = 1) -> str:
    """A length in a drawing."""
    return f"{100 * part / (whole or 1):.2f}%"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        address=address,
        share=share,
        marked=marked,
        as_found=as_found,
        excerpt=excerpt,
        from_near=from_near,
        texts_with=texts_with,
        turn_with=turn_with,
        roles=roles,
        word=word,
        words=words,
        spend_words=spend_words,
        UNMET=UNMET,
        summary=summary,
        story_words=story_words,
        review_words=review_words,
        comparison_words=comparison_words,
        catalog=catalog_diff,
    )
    environment.filters.update(
        number="{:,}".format,
        percent=words.percent,
        count=words.count,
        short=words.short,
        time=words.local_time,
        quoted=shlex.quote,
    )
    return environment


def compile_templates() -> None:
    """Ahead of the first request."""
    for name in _environment().list_templates():
        _environment().get_template(name)


def render(template: str, **values: Any) -> str:
    """Templates write a project's addresses from the root, and the value `prefix` is put before each."""
    text = _environment().get_template(template).render({"standalone": False, "cut": Allowance(), **values})
    prefix = values.get("prefix")
    return _PROJECTS_ADDRESS.sub(lambda found: found[0] + prefix, text) if prefix else text


def render_file(template: str, **values: Any) -> str:
    """A page that needs no server: it has its stylesheet in it, and no script, form or link."""
    style = (STATIC / "console.css").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    return render(
        template,
        standalone=True,
        cut=Allowance(_FILE_TEXT_BYTES),
        style=Markup(style),
        style_hash=digest,
        **values,
    )
