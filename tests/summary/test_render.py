import shutil
import subprocess

import pytest

from mcmc_infer.summary.render import Table, escape_latex
from mcmc_infer.tex import Label

NAMES = ["a/Rs", "<b>", "x_1%", "$x$", r"\input{x}", "[a]", "*", "σ²", "a&b#~^", "é\"'`--", "θ̂", "x̄", "M☉", "s⁻¹"]


def test_accents_and_hyphens_are_spelled_out():
    assert escape_latex("θ̂--") == r"$\hat{\mbox{$\theta$}}$-{}-"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_awkward_names_compile(tmp_path):
    labels = [Label.read(r"$σ_8 x^° \degree$ 5% [$\AA^{-1}$]", f"[{name}]") for name in NAMES]
    table = Table(["name", "label"], list(zip(NAMES, labels, strict=True))).latex()
    (tmp_path / "table.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{table}\end{{document}}", "utf-8")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "table.tex"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout.decode(errors="replace")


def test_wide_table_continues_under_the_same_names():
    blocks = Table(["", "one", "two"], [["name", "x" * 70, "y" * 70]]).text().split("\n\n")
    assert [block.splitlines()[1].split() for block in blocks] == [["name", "x" * 70], ["name", "y" * 70]]
