import re
from pathlib import Path

import pandas as pd
import pytest
from helpers import MINE, small_study, write

from mtlsim import figures, preview
from mtlsim.cli import guarded
from mtlsim.report.latex import escape

NAME = r"=<script>alert(1)</script> $\frac{ a_b & 5%"


@pytest.mark.slow
def test_the_report_is_whole_reproducible_and_keeps_names_as_text():
    study = small_study(
        "sweep.n=[16,32,64]", report=True, learners=[NAME, "single"], learner={NAME: {"estimator": "multitask"}}
    )
    files = [path for path in study.folder.rglob("*") if path.is_file()]
    first = {path: path.read_bytes() for path in files}
    for name in ("excess_risk", "decomposition", "functions", "paths", "interaction", "differences"):
        assert first[study.folder / "figures" / f"{name}.pdf"].startswith(b"%PDF")
        assert first[study.folder / "figures" / f"{name}.png"].startswith(b"\x89PNG")
    for name in ("excess_risk.png", "functions.pdf"):  # which are then drawn again
        (study.folder / "figures" / name).unlink()
    assert guarded(figures.main, [str(study.folder)]) == 0
    assert [path.name for path in files if path.read_bytes() != first[path]] == []

    page = (study.folder / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)" in page
    assert all(source.startswith("data:") for source in re.findall('src="(.*?)"', page))
    assert not any("//" in link for link in re.findall('href="(.*?)"', page))
    assert escape(NAME) in (study.folder / "rates.tex").read_text(encoding="utf-8")
    assert set(pd.read_csv(study.folder / "runs.csv")["learner"]) == {"single", f"'{NAME}"}


def test_latex_escapes():
    assert escape(r"a_b & 5% $x^2$ \ #") == r"a\_b \& 5\% \$x\textasciicircum{}2\$ \textbackslash{} \#"


@pytest.mark.slow
def test_a_learner_keeps_its_colour_and_curves_show_the_summary():
    colours = set()
    for learners in (["pooled"], ["single", "pooled"]):
        study = small_study(learners=learners, out=learners[0])
        line = next(line for line in study.figure("excess_risk").axes[0].lines if "Pooled" in line.get_label())
        means = study.runs.query("learner == 'pooled'").groupby("n")["excess_risk"].mean()
        assert list(line.get_ydata()) == pytest.approx(means.tolist())
        colours.add(line.get_color())
    assert len(colours) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["sweep=population", "family.tasks.count=1", "sweep.axes.lambda2=[1,2]"], {"decomposition", "axis_lambda2"}),
        (["family=margin", "sweep.n=[2000]", "sweep.replicates=1"], {"excess_risk", "bound"}),
        (["learners=[single,pooled]", "sweep.axes.family=[circles,margin]"], {"map_family", "functions_2"}),
        (
            [
                *("learners=[single]", "loss=squared", "sweep.n=[16,32,64]", "sweep.replicates=5", "population=false"),
                *("sweep.axes.family.tasks.count=[2,4,8]", "claims.both={quantity:excess_risk,rate:'T/n'}"),
            ],
            {"claim_both"},
        ),
    ],
)
def test_unusual_studies_are_drawn(overrides, expected):
    study = small_study(overrides, report=True)
    assert expected <= {path.stem for path in (study.folder / "figures").glob("*.png")}


def test_a_preview_of_a_family_written_out_takes_the_study_files_name(capsys):
    write("theorem.yaml", "family: {kind: linear, weights: [[1, 0]]}")
    assert guarded(preview.main, ["--config-name", "theorem.yaml"]) == 0
    assert capsys.readouterr().out.startswith("theorem: 1 task(s)")
    assert Path("results/preview/theorem.png").is_file()


@pytest.mark.slow
def test_preview(capsys):
    write("conf/family/mine.yaml", MINE)
    assert guarded(preview.main, ["family=mine"]) == 0
    printed = capsys.readouterr().out
    assert "0.168749" in printed  # (log 2 − log(1 + e⁻⁴)) / 4
    assert "0.000 0.050 0.100" in printed
    assert Path("results/preview/mine.png").is_file()
    assert guarded(preview.main, ["family=mine", "family.eta=2*x1+shift", "out=bad"]) == 2
    assert not Path("bad").exists()
