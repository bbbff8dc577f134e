import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from mcmc_infer.summary.estimates import Estimates
from mcmc_infer.summary.table import summarize

NOISE = np.random.default_rng(0).normal(size=(4, 1000))
TWO_MODES = NOISE + np.random.default_rng(1).choice([-10, 10], NOISE.shape)


def summary_of(draws, **options):
    return summarize(Estimates(draws), **options)


def test_rows_hold_what_the_methods_return():
    estimates = Estimates({"a": TWO_MODES, "v": np.stack([NOISE, NOISE**2], axis=-1)})
    summary = summarize(estimates, 0.8, {"v": np.array([0.1, 0.2])}, "interior")
    assert [(row.name, row.map) for row in summary] == [("a", None), ("v[0]", 0.1), ("v[1]", 0.2)]
    for row in summary:
        assert (row.mean, row.median) == (estimates.mean(row.name), estimates.median(row.name))
        assert row.hpd == estimates.hpd(row.name, 0.8)
        assert row.mcse["equal_tail"] == estimates.mcse(row.name, "equal_tail", 0.8)
    frame = summary.to_pandas()
    assert frame.loc["v[1]", "hpd_high"] == summary["v[1]"].hpd[0][1]
    assert len(frame.loc["a", "hpd"]) == 2
    assert np.isnan(frame.loc["a", "hpd_low"])
    assert frame.loc["a", "flags"] == "gap"
    with pytest.raises(KeyError, match="no row 'b'"):
        summary["b"]


def test_every_form_leads_with_the_verdict():
    summary = summary_of({"a": NOISE}, verdict="Not converged.")
    for text in (str(summary), repr(summary), summary._repr_html_(), summary.to_markdown(), summary.to_latex()):
        assert "Not converged." in text.splitlines()[0]


def test_unbounded_density_prints_no_map_and_says_why():
    summary = summary_of({"a": NOISE}, map_values={"a": 0.777}, map_status="unbounded")
    assert summary["a"].map is None
    assert "MAP" not in str(summary).splitlines()[0]
    assert "without bound" in str(summary)


@pytest.mark.parametrize("status", ["boundary", "flat"])
def test_other_map_statuses_get_a_note(status):
    text = str(summary_of({"a": NOISE}, map_values={"a": 0.77}, map_status=status))
    assert "0.77" in text
    assert status in text


@pytest.mark.parametrize(
    ("centre", "spread", "pattern"),
    [(3e-12, 1e-13, r"\d\.\d{2,3}e-12"), (2e12, 1e11, r"\d\.\d{2,3}e12"), (2460000.25, 0.005, r"2460000\.2\d{3,4} ")],
)
def test_each_row_is_rounded_to_its_uncertainty(centre, spread, pattern):
    text = str(summary_of({"a": centre + spread * NOISE, "b": NOISE}))
    assert re.match(rf"a +{pattern}", text.splitlines()[1])
    assert max(map(len, text.splitlines())) <= 120


def test_flags_are_marked_and_explained():
    text = str(summary_of({"c": np.random.default_rng(2).standard_cauchy((4, 1000))}))
    assert text.splitlines()[1].split()[1].endswith("*")
    assert "* c: tails so heavy that the mean may not exist" in text


def test_broken_or_constant_quantity_does_not_hide_the_rest():
    summary = summary_of({"a": NOISE, "bad": np.where(NOISE > 3, np.nan, NOISE), "fixed": np.full(NOISE.shape, 0.1)})
    assert summary["a"].ess_bulk > 3000
    assert summary["fixed"].hpd == [(0.1, 0.1)]
    assert "bad: some draws are NaN" in str(summary)
    assert "fixed: every draw is the same" in str(summary)


def test_latex_has_asymmetric_errors_and_powers_of_ten():
    shares = np.random.default_rng(3).permutation((np.arange(4000) + 0.5) / 4000).reshape(4, -1)
    latex = summary_of({"e": -np.log(shares), "u": 3e-12 + 2e-13 * (shares - 0.5), "two": TWO_MODES}).to_latex()
    assert "$0.69^{+2.30}_{-0.64}$" in latex
    assert r"$(3.000 \pm 0.090) \times 10^{-12}$" in latex
    assert r"\cup" in latex


def test_names_stay_text():
    names = ["a/Rs", "<b>", "x_1%", "a|b", "$x$ & \\y", "σ\n"]
    summary = summary_of(dict.fromkeys(names, NOISE))
    page = ElementTree.fromstring(f"<div>{summary._repr_html_()}</div>")
    assert ["".join(row[0].itertext()) for row in page.find("table/tbody")] == names
    markdown = [re.split(r"(?<!\\)\|", line) for line in summary.to_markdown().splitlines()[2:8]]
    assert [row[1].strip() for row in markdown[:4]] == ["a/Rs", "&lt;b&gt;", r"x\_1%", r"a\|b"]
    assert len(set(map(len, markdown))) == 1
    assert [line.split(" & ")[0] for line in summary.to_latex().splitlines()[4:10]] == [
        "a/Rs",
        r"\textless{}b\textgreater{}",
        r"x\_1\%",
        r"a\textbar{}b",
        r"\$x\$ \& \textbackslash{}y",
        r"$\sigma$\textbackslash{}n",
    ]


def test_a_printed_summary_imports_nothing_heavy():
    code = (
        "import sys, numpy as np; from mcmc_infer.summary.table import summarize, Estimates; before = set(sys.modules);"
        "str(summarize(Estimates({'a': np.sin(np.arange(400.0)).reshape(4, -1)})));"
        "print({name.split('.')[0] for name in set(sys.modules) - before} & {'scipy', 'pandas', 'arviz_stats'})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_mean_far_beyond_its_row_keeps_few_digits():
    draws = 1e-18 * NOISE
    draws[0, 0] = 1e-6
    assert re.match(r"a +\d\.\d\de-10\*? ", str(summary_of({"a": draws})).splitlines()[1])
