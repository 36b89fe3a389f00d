"""Fill in the templates. Whatever they print is text, unless it says otherwise."""

import base64
import hashlib
import io
import math
import re
import shlex
from collections.abc import Sequence
from functools import cache, partial
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup, escape
from PIL import Image

from surgery.concepts import thresholds
from surgery.concepts.answer import Gate
from surgery.concepts.panel import MAX_SETTINGS, Panel
from surgery.jobs.accuracy import Accuracy
from surgery.report import explain_sentences, figures, sentences
from surgery.report.canvas import Chart, svg
from surgery.report.charts import EXAMPLES, SAMPLES, charts
from surgery.report.neuron_plots import density_chart, depth_chart, steps_chart
from surgery.report.sample_plots import shades
from surgery.report.text import printable, shortened
from surgery.results import Result

_MAX_PIXELS = 256 * 256  # of a sample's picture: a dozen photographs then take about 2 MB
_MAX_NAME = 200
_RIGHTWARD = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
_RIGHT_TO_LEFT = re.compile(f"[{_RIGHTWARD}]+(?:[ _\u200c-]+[{_RIGHTWARD}]+)*")
_FOLDERS = re.compile(r"(?:^|(?<==)|(?<=^-o))(?:[A-Za-z]:)?[\\/].+[\\/](?=[^\\/])")


def page(
    result: Result,
    samples: bool,
    command: Sequence[str],
    gate: Gate | None,
    accuracy: Accuracy | None,
) -> str:
    words = command if samples else list(map(_without_folders, command))
    script = _source("panel.js")
    return _render(
        "page.html",
        result,
        whole=True,
        with_samples=samples,
        command=shlex.join(words),
        gate=gate,
        accuracy=accuracy,
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _without_folders(word: str) -> str:
    """A folder's name often has a person's in it. A tensor's only looks like a path."""
    return _FOLDERS.sub(lambda found: "" if Path(found[0]).is_dir() else found[0], word)


def fragment(result: Result) -> str:
    """For a notebook: no script, and nothing that takes another run of the model."""
    return _render("fragment.html", result, whole=False, gate=None, accuracy=None)


def _render(template: str, result: Result, **values: Any) -> str:
    kind, style = type(result).__name__.lower(), Markup(_source("style.css"))
    return _templates().get_template(template).render(values, result=result, kind=kind, style=style)


def _source(name: str) -> str:
    return (resources.files("surgery.report") / "templates" / name).read_text("utf-8")


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("surgery.report"),
        autoescape=True,
        finalize=_prose,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters |= {
        "verbatim": _verbatim,
        "chart_url": _chart_url,
        "picture_url": _picture_url,
        "panel_data": _panel_data,
        "number": "{:,}".format,
        "shortened": shortened,
    }
    templates.globals |= {
        "figures": figures,
        "sentences": sentences,
        "explained": explain_sentences,
        "limits": thresholds,
        "charts": charts,
        "depth_chart": depth_chart,
        "density_chart": density_chart,
        "steps_chart": steps_chart,
        "shades": shades,
        "shown_samples": SAMPLES,
        "shown_examples": EXAMPLES,
        "max_settings": MAX_SETTINGS,
        "version": metadata.version("onnx-surgery"),
    }
    return templates


def _prose(value: object) -> Markup:
    """A right-to-left name is set apart, or it would turn the figures after it around."""
    if isinstance(value, Markup):
        return value
    return Markup(_RIGHT_TO_LEFT.sub(r"<bdi>\g<0></bdi>", str(_verbatim(value))))


def _verbatim(value: object) -> Markup:
    """For an attribute, or an element that holds one text and takes its direction from it."""
    return escape(printable(str(value)))


def _url(kind: str, content: bytes) -> Markup:
    return Markup(f"data:image/{kind};base64,{base64.b64encode(content).decode()}")


def _chart_url(chart: Chart) -> Markup:
    """As an image, an SVG's ids and styles cannot clash with the page's."""
    return _url("svg+xml", svg(chart))


def _picture_url(pixels: np.ndarray) -> Markup:
    image, file = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels), io.BytesIO()
    scale = math.sqrt(_MAX_PIXELS / (image.width * image.height))
    image.thumbnail((math.ceil(scale * image.width), math.ceil(scale * image.height)))
    image.save(file, "PNG", compress_level=3)
    return _url("png", file.getvalue())


def _panel_data(panel: Panel, probabilities: bool) -> dict[str, Any]:
    """A setting's key has a sign for each switch that is on, and then its place."""
    keys = [
        "".join(f"{'+' if own[place] > 0 else '-'}{place}" for place in np.flatnonzero(own))
        for own in panel.settings
    ]
    plain = partial(np.format_float_positional, precision=6, fractional=False, trim="-")
    written, cases = "{:.3f}".format if probabilities else plain, []
    for case in panel.cases:
        classes = {name: place for place, name in enumerate(dict.fromkeys(case.decisions))}
        cases.append(
            {
                "labels": case.labels,
                "outcomes": [shortened(printable(name), _MAX_NAME) for name in case.outcomes],
                "classes": [shortened(printable(name), _MAX_NAME) for name in classes],
                "decisions": [classes[name] for name in case.decisions],
                "values": [" ".join(map(written, own)) for own in case.values.tolist()],
            }
        )
    return {"settings": keys, "atOnce": panel.at_once, "bars": probabilities, "cases": cases}
