"""The Python in the README and the manual runs, page by page, and their links lead somewhere."""

import re

import matplotlib.pyplot as plt
import pytest

from benchmarks.programs import PAGES, source, wrong_answers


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_resolve(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    links = re.findall(r"\]\((?!http|#)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []
