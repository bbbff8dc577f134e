"""The Python in the README and the manual runs, page by page, and their links lead somewhere."""

import re

import matplotlib.pyplot as plt
import pytest

from benchmarks.programs import NUMBER, PAGES, ROOT, source, wrong_answers


@pytest.mark.parametrize("page", [page for page in PAGES if source(page)], ids=lambda page: page.name)
def test_the_code_runs_and_prints_its_answers(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "page.py"
    script.write_text(source(page), encoding="utf-8")
    namespace = {"__name__": "__main__"}
    exec(compile(script.read_text(encoding="utf-8"), script, "exec"), namespace)
    plt.close("all")
    assert "mi" in namespace
    assert wrong_answers(page.name, capsys.readouterr().out) == []


def test_the_readme_shows_what_its_model_prints(capsys):
    """The words are the same, and each estimate is within the Monte Carlo error of two runs."""
    page, namespace = ROOT / "README.md", {}
    exec(source(page), namespace)
    shown = re.search(r"^```text\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)[1]
    assert re.findall("[A-Za-z]+", shown) == re.findall("[A-Za-z]+", capsys.readouterr().out)
    for line, row in zip(shown.splitlines()[1:], namespace["fit"].summary(), strict=False):
        estimates = [row.mean, row.sd, row.median, row.map, *row.equal_tail, *row.hpd[0]]
        # In units of sd, at 2,000 effective draws. The MAP has only its rounding.
        errors = [0.022, 0.016, 0.028, 0.003, 0.047, 0.047, 0.08, 0.08]
        for text, estimate, error in zip(re.findall(NUMBER, line), estimates, errors, strict=False):
            assert float(text) == pytest.approx(estimate, abs=4 * 2**0.5 * error * row.sd), line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_resolve(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    links = re.findall(r"\]\((?!http|#)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", prose):
        headings = re.findall(r"^#+ (.*)", (page.parent / (link or page.name)).read_text(encoding="utf-8"), re.M)
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
