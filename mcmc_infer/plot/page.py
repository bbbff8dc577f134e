"""A report as one HTML page that needs no other file, and runs no script."""

import base64
import io
import os
from collections.abc import Callable, Iterator
from typing import Any

from mcmc_infer.errors import ModelError
from mcmc_infer.plot.curves import curve
from mcmc_infer.plot.marginals import posterior
from mcmc_infer.plot.pairs import corner
from mcmc_infer.plot.predictions import predictive
from mcmc_infer.run.fit import Fit
from mcmc_infer.run.report import TITLE
from mcmc_infer.storage.atomic import write_atomically
from mcmc_infer.storage.packing import as_path
from mcmc_infer.summary.render import escape_html

DOTS_PER_INCH, SHOWN_DOTS_PER_INCH = 150, 100
HEAD = f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{TITLE}</title>
<style>
body {{ font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; max-width: 76em; margin: 2em auto; }}
body {{ padding: 0 1em; }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 14px; }}
th, td {{ border-bottom: 1px solid #ddd; }}
.entries {{ width: 100%; table-layout: fixed; overflow-wrap: anywhere; }}
.entries th {{ width: 22%; }}
figure {{ display: inline-block; vertical-align: top; margin: 1em 1em 0 0; max-width: 100%; break-inside: avoid; }}
img {{ max-width: 100%; }}
figcaption {{ color: #555; }}
</style>
</head>
"""


def save_report(fit: Fit, path: str | os.PathLike[str], prob: float = 0.9) -> None:
    """Write `fit.report(prob)` as one self-contained HTML page, with the figures, whole or not at all."""
    file, report = as_path(path, "save_report"), fit.report(prob)
    if fit.model is not None:
        fit.require_model("save_report")  # or the figures would only be left out
    figures = "\n".join(_embed(caption, draw) for caption, draw in _figures(fit, report.summary.prob))
    write_atomically(file, [f"{HEAD}<body>\n{report.html(figures)}\n</body>\n</html>\n".encode()], "The report")


def _figures(fit: Fit, prob: float) -> Iterator[tuple[str, Callable[[Any], Any]]]:
    yield "Posterior of each parameter", lambda ax: posterior(fit, prob=prob, ax=ax)
    if sum(len(fit.supports[name]) for name in fit.record.parameters) > 1:
        yield "Pairs of parameters", lambda ax: corner(fit, probs=(0.5, prob), ax=ax)
    roles = fit.record.model.get("functions", {})
    if fit.model is not None and any(role.partition(" ")[0] == "likelihood" for role in roles):
        if len(fit.model.data) == 1 and len(fit.model.inputs) == 1:
            yield "Fitted curve", lambda ax: curve(fit, prob=prob, ax=ax)
        yield "Posterior predictive check", lambda ax: predictive(fit, prob=prob, ax=ax)


def _embed(caption: str, draw: Callable[[Any], Any]) -> str:
    """The figure is unknown to pyplot, so no window opens and none of the user's figures is disturbed."""
    from matplotlib.figure import Figure

    figure, picture = Figure(), io.BytesIO()
    try:
        draw(figure)
    except ModelError as error:
        return f"<p>{caption}: not drawn. {escape_html(str(error))}</p>"
    figure.savefig(picture, format="png", dpi=DOTS_PER_INCH)
    source, width = base64.b64encode(picture.getvalue()).decode(), round(figure.get_figwidth() * SHOWN_DOTS_PER_INCH)
    image = f'<img alt="{caption}" width="{width}" src="data:image/png;base64,{source}">'
    return f"<figure>{image}<figcaption>{caption}</figcaption></figure>"
