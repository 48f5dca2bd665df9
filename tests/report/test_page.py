"""What a reader can find on a study's page, and that its command works."""

import html
import re
import shlex
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from helpers import run_command, small_study

from mtlsim import load_study, run_study
from mtlsim.api import redraw
from mtlsim.plotting.gallery import named_chart

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def claimed(swept, tmp_path_factory):
    """A copy of the study with claims, with its report."""
    return redraw(shutil.copytree(swept.folder.parent, tmp_path_factory.mktemp("page") / "copy") / "study")


@pytest.fixture(scope="module")
def theorem(tmp_path_factory):
    """A short form of the default study."""
    with chdir(tmp_path_factory.mktemp("theorem")):
        sweep = {"n": [32, 64, 128, 256, 512, 1024, 2048], "replicates": 30, "outlook": None}
        return small_study(sweep=sweep, learners=["multitask", "single"], interaction=False, report=True)


@pytest.fixture(scope="module")
def functions(estimated, tmp_path_factory):
    return redraw(shutil.copytree(estimated.folder, tmp_path_factory.mktemp("page") / "study"))


@pytest.fixture
def drawn(monkeypatch):
    """The names of the figures that would have been drawn, which takes most of a report's time."""
    names = []

    def save(figure, stem, digest):
        names.append(stem.name)
        for kind in ("png", "pdf"):
            stem.with_suffix(f".{kind}").write_text(digest)

    monkeypatch.setattr("mtlsim.plotting.render.render", lambda chart: None)
    monkeypatch.setattr("mtlsim.plotting.saving.save", save)
    return names


def page_of(study):
    return (study.folder / "report.html").read_text(encoding="utf-8")


def block(study, name):
    return html.unescape(re.search(f'id="{name}">(.*?)</pre>', page_of(study), re.DOTALL)[1])


def test_the_users_claims_open_the_page_each_with_its_figure(claimed):
    answer = re.search('<section id="answer">(.*?)</section>', page_of(claimed), re.DOTALL)[1]
    assert [title.split()[0] for title in re.findall("<h3>(.*?)<a", answer)] == ["too_fast", "in_q"]
    assert re.findall(r"figures/(claim_\w+)\.pdf", answer) == ["claim_too_fast", "claim_in_q"]


def test_a_claims_figure_has_the_measured_law_and_the_claimed_slope(claimed):
    drawn = pd.read_csv(claimed.folder / "figures/claim_too_fast.csv").query("`vars.q` == 1")
    for curve, slope in (("measured", -0.5), ("claim", -1)):
        points = drawn[drawn["curve"] == curve]
        assert np.polyfit(np.log(points["x"]), np.log(points["value"]), 1)[0] == pytest.approx(slope)


def test_the_count_of_claims_is_that_of_their_headings_and_their_table(claimed):
    page = page_of(claimed)
    claims, cases = map(int, re.search(r"(\d+) claims in (\d+) cases", page).groups())
    assert claims == page.count('<div class="claim')
    assert cases == page.count('<td data-heading="Claim">')


def text_of(markup):
    return " ".join(html.unescape(re.sub("<style.*?</style>|<[^>]*>", "", markup, flags=re.DOTALL)).split())


def test_the_default_page_gives_theorem_4_then_its_terms_then_the_comparison(theorem):
    unfolded = re.sub("<details.*?</details>", "", page_of(theorem).partition("<h2>Details")[0], flags=re.DOTALL)
    order = ["claim_theorem4", "claim_lemma3", "claim_lemma4", "claim_lemma5", "ratios"]
    assert re.findall('id="figure-(.*?)"', unfolded)[:5] == order
    verdicts = theorem.claims.set_index("claim")["verdict"]
    assert re.findall('class="verdict (\\w+)"', unfolded) == [verdicts[name[6:]] for name in order[:4]]
    last = theorem.runs.query("learner == 'multitask' and n == 2048").mean(numeric_only=True)
    share = 100 * last["abs_frequency_error"] / last["regularization_error"]
    assert re.search(
        rf"Lemma 5 fails because .* to {last['population_penalty']:.3g} .* survives .* {share:.2g}% of",
        text_of(unfolded),
    )
    assert re.search(r'href="#[\w-]+">frequency error<', unfolded)
    assert len(named_chart(theorem, "theorem4_terms").panels) == 4


def test_a_study_without_claims_opens_with_its_table_and_its_comparison(functions):
    answer = re.search('<section id="answer">(.*?)</section>', page_of(functions), re.DOTALL)[1]
    assert re.findall("<(table|h2|figure)", answer)[:3] == ["table", "h2", "figure"]
    assert not re.search(r"claim|N = 1\b", text_of(answer))


@pytest.mark.parametrize("fixture", ["claimed", "theorem", "functions"])
def test_every_link_resolves_and_every_verdict_leads_to_a_figure(fixture, request):
    study = request.getfixturevalue(fixture)
    page = page_of(study)
    for figure in re.findall("<figure.*?</figure>", page, re.DOTALL):
        assert re.findall(r'href="figures/[^"]*\.(\w+)"', figure) == ["pdf", "png", "csv"]
    for claim in page.split('<div class="claim')[1:]:
        assert re.search('<figure|href="#figure-', claim.partition("<details")[0])
    links = set(re.findall('href="(?!data:)(.*?)"', page))
    anchors = {f"#{name}" for name in re.findall('id="(.*?)"', page)}
    assert [link for link in links - anchors if not (study.folder / link).is_file()] == []
    assert len(links & anchors) > 5


@pytest.mark.parametrize("fixture", ["claimed", "functions"])
def test_a_tables_csv_is_the_table_shown(fixture, request):
    study = request.getfixturevalue(fixture)
    shown = re.findall(r'<tbody>(.*?)</tbody>.*?href="([\w/]+\.csv)"', page_of(study), re.DOTALL)
    assert len(shown) > 2
    for body, path in shown:
        table, rows = pd.read_csv(study.folder / path, dtype=str, keep_default_na=False), body.split("<tr>")[1:]
        assert len(rows) == len(table)
        assert rows[0].count("<td") == (
            table.shape[1] if path.startswith("report") else table.filter(like=" se").shape[1]
        )


def test_the_command_on_the_page_reproduces_the_page(claimed, drawn):
    with chdir(claimed.folder):
        assert run_command(*shlex.split(block(claimed, "reproduce"))[3:], "report=true") == 0
    first, again = (text_of(page_of(each)) for each in (claimed, load_study(claimed.folder / "again")))
    assert again.partition("The study's config")[0] == first.partition("The study's config")[0]


def test_only_a_figure_that_has_changed_is_drawn_again(claimed, drawn):
    shutil.copytree(claimed.folder.parent, "copy", ignore=shutil.ignore_patterns("again"))
    with chdir("copy"):
        changes = {"figures": {"main": {"title": "New"}, "ratios": {"caption": "Only the page has this."}}}
        study = run_study(config_name="study/config.yaml", out="study", report=True, progress=False, **changes)
        assert drawn == ["main"]
        assert "Only the page has this." in page_of(study)
        with mpl.rc_context({"axes.grid": True}):
            redraw("study")
        assert "ratios" in drawn


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
@pytest.mark.parametrize("fixture", ["claimed", "functions"])
def test_the_latex_files_compile_and_fit_an_article(fixture, request):
    study = request.getfixturevalue(fixture)
    assert block(study, "methods-latex") == (study.folder / "methods.tex").read_text(encoding="utf-8").strip()
    body = "\n\n".join(path.read_text(encoding="utf-8") for path in study.folder.glob("**/*.tex"))
    source = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}\sloppy {body}\end{{document}}"
    Path("paper.tex").write_text(source, encoding="utf-8")
    log = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], capture_output=True, text=True, check=True).stdout
    assert "Overfull" not in log
