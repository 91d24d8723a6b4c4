"""Filling in the templates. They escape all text.

A section's template sees each step's summary under the step's name, or None. A projection's may be `fit` too.
It sets `title`, and may set `methods`
(its sentences of the methods paragraph), `references` (with blank lines between them) and `scripts` (files of ours).
A section with no text is left out.
"""

import base64
import hashlib
import math
import re
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup

from fateflow.errors import InputError
from fateflow.report.browser import packed_browser
from fateflow.report.formats import FILTERS
from fateflow.report.images import packed_image
from fateflow.report.landscape import landscape_scene
from fateflow.report.results import STEPS, Results

SECTIONS = (
    "direction",
    "projection",
    "flow",
    "genes",
    "modules",
    "conditions",
    "uncertainty",
    "spatial",
    "quality",
    "methods",
)
SIGNIFICANT = 0.05  # False discovery rate.
MOST_BYTES = 19_000_000  # A mail holds 20 MB.
BROWSER_BYTES = 9_000_000
LEAST_SCALE = 0.1


def render_page(results: Results, title: str) -> str:
    """A page that comes out too large is made again, with coarser figures and fewer genes."""
    scale = 1.0
    while (size := len((page := _rendered(results, title, scale)).encode())) > MOST_BYTES and scale > LEAST_SCALE:
        scale *= 0.9 * math.sqrt(MOST_BYTES / size)
    return page


def _rendered(results: Results, title: str, scale: float) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("fateflow.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        extensions=["jinja2.ext.do"],
    )
    summaries = {step.summary["step"]: step.summary for step in results.values()}
    templates.filters.update(FILTERS)
    templates.globals.update(
        {name: results[name].summary if name in results else None for name in STEPS},
        summaries=summaries,
        packed_image=lambda step, name: packed_image(results[step], name, scale),
        packed_browser=lambda: packed_browser(results["downstream"], int(BROWSER_BYTES * scale**2)),
        landscape_scene=lambda measure: landscape_scene(results["uncertainty"], measure),
        SIGNIFICANT=SIGNIFICANT,
    )
    sections: list[dict[str, Any]] = []
    for name in SECTIONS:
        try:
            filled = templates.get_template(f"{name}.html").make_module({"sections": sections})
        except jinja2.UndefinedError as error:
            raise InputError(
                f"A summary.json lacks what the section '{name}' shows ({error}). Run its step again."
            ) from None
        if body := _unwrapped(filled):
            section = {key: getattr(filled, key, "") for key in ("title", "methods", "references", "scripts")}
            references = [_unwrapped(Markup(each)) for each in re.split(r"\n\s*\n", section["references"])]
            sections.append(section | {"body": body, "references": list(filter(None, references))})
    script = "".join(map(_packaged, dict.fromkeys(name for each in sections for name in each["scripts"])))
    return templates.get_template("page.html").render(
        title=title,
        sections=sections,
        style=Markup(_packaged("page.css")),
        script=Markup(script),
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _unwrapped(filled: object) -> Markup:
    """Without the templates' line breaks, so that a sentence can be found in the file."""
    return Markup(
        " ".join(filter(None, (line.strip(" \t") for line in str(Markup.escape(filled)).split("\n")))).strip()
    )


def _packaged(name: str) -> str:
    return resources.files("fateflow.report").joinpath(name).read_text(encoding="utf-8")
