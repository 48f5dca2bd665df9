import copy
import re

import pytest
from helpers import generate, small_study

from mtlsim import load_study
from mtlsim.plotting.gallery import gallery
from mtlsim.plotting.naming import Names
from mtlsim.plotting.notation import literal, number, plain, span, stretches, typeset
from mtlsim.report.answers import answers, comparisons, question
from mtlsim.report.glossary import Glossary
from mtlsim.report.markup import marked_up
from mtlsim.report.methods import methods, reproduction
from mtlsim.report.terminal import closing_words
from mtlsim.report.verdicts import claim_summaries, tally
from mtlsim.report.wording import cautions, slope_text
from mtlsim.study.preflight.figures import label_fault


def test_a_users_claims_are_asked_and_answered_first(swept):
    assert re.search("too_fast.*in_q", plain(question(swept)))
    first, second, *rest = map(plain, answers(swept))
    assert re.search("too_fast.*at most.*1/n.*fails for loose", first)
    assert re.search(r"slope of −0\.50.*at most −1\.00", first)
    assert re.search(r"in_q.*exactly.*q\^\(-1/2\).*agrees with the data for loose and tight", second)
    assert "Consistency" not in " ".join(rest)


def test_each_claim_is_counted_once(swept):
    summaries = claim_summaries(swept)
    assert [summary.leading for summary in summaries] == [True, True, False, False]
    assert len({summary.title for summary in summaries}) == swept.claims["claim"].nunique()
    assert sum(len(summary.cases) for summary in summaries) == len(swept.claims)
    assert re.findall(r"\d+", tally(summaries[:2])) == ["2", "1", "1"]
    # The law is 1.5 / sqrt(n q), and the last case has n = 512.
    assert f"{1.5 / 512**0.5:.2g}" in summaries[1].fitted


def test_the_summary_fits_the_screens_width_and_counts_further_warnings(swept, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    study = copy.copy(swept)
    study.runs = swept.runs.assign(message=[f"warning: {chr(97 + k % 26) * 150}" for k in range(len(swept.runs))])
    printed = closing_words(study, "study").split("\n")
    assert max(map(len, printed)) <= 80
    assert any(line.startswith("slower") for line in printed)
    assert any(re.fullmatch(r"warning: \d+ more; see report.html", line) for line in printed)


def test_verdicts_that_the_design_cannot_give_are_left_out(built_in):
    printed = closing_words(built_in, "study")
    assert "inconclusive" in set(built_in.claims["verdict"])
    assert "inconclusive" not in printed
    share = built_in.takeover.query("learner == 'multitask'")["share"].item()
    assert f"{share:.0%} of the excess risk of Multi-task is its population curve" in " ".join(printed.split())


def test_each_warning_and_failed_measure_is_shown_once(swept):
    study = copy.copy(swept)
    failure = "the measure law failed: ValueError: no; never"
    study.runs = swept.runs.assign(message=[f"warning: UserWarning: only {n} rows; {failure}" for n in swept.runs["n"]])
    assert [caution for caution in cautions(study, ".") if "integration" not in caution] == [
        "In 90 rows of loose and tight: UserWarning: only 32 rows.",
        f"In 90 rows of loose and tight: {failure}.",
    ]


def test_a_comparison_gives_a_number_for_the_gain_and_for_the_loss(estimated):
    said = {sentence.split()[0]: plain(sentence) for sentence in comparisons(estimated)}
    means = estimated.runs.groupby(["setting", "learner"])["mu_squared_error"].mean()
    loss = means["two", "shrunk"] / means["two", "mean"]
    assert re.search(rf"worse than mean at the setting two.* {loss:.2g} times", said["shrunk"])
    assert re.search(r"better than mean at the setting null.* 0\.25 times", said["shrunk"])
    assert "cannot be told apart" in said["same"]
    assert re.fullmatch("survivor and mean are not compared, since some replicates gave no value.*", said["survivor"])


def test_without_a_best_value_nothing_is_better_or_worse(estimated):
    study = load_study(estimated.folder)
    study.options = study.options.model_copy(update={"quantity": "first"})
    said = plain(" ".join([*answers(study), *(chart.caption for chart in gallery(study).charts.values())]))
    assert "of same is higher than that of mean" in said
    assert not re.search("better|worse|best", said)


def test_one_learner_in_several_settings_gets_a_table_and_a_script_no_command():
    sweep = {"n": [8], "replicates": 2, "axes": {"family.params.scale": [1, 2]}}
    family, learner = {"kind": "function", "generate": generate}, {"first": lambda y: {"value": y[0]}}
    study = small_study(family=family, learner=learner, sweep=sweep, out=False)
    assert study.table().filter(like=" se").shape == (1, 2)
    assert "Nothing" not in closing_words(study, "study")
    assert reproduction(study)[0] == ""


def test_neighbouring_sizes_are_run_together():
    assert stretches({1, 2, 3, 5, 7, 8}, range(10)) == "1 to 3, 5, 7 and 8"


@pytest.mark.slow
@pytest.mark.parametrize("redraw", [False, True])
def test_random_tasks_that_are_not_redrawn_get_a_warning(redraw):
    family = ["family=linear_centre", "family.dim=2", "family.weights.count=2", f"family.redraw={redraw}"]
    study = small_study(family, "learners=[knn]", "sweep.n=[16]", "sweep.replicates=1")
    assert any("do not cover their draw" in caution for caution in cautions(study, ".")) != redraw
    assert ("anew in each replicate" in " ".join(methods(study))) == redraw
    assert ("for those tasks alone" in " ".join(methods(study))) != redraw
    assert ("drawn once" in " ".join(answers(study))) != redraw


def test_the_methods_give_the_design(built_in):
    text = plain(" ".join(methods(built_in)))
    facts = ["4 tasks", "shift = 0 to shift = 0.3", "0.4, 0.3, 0.2 and 0.1", "2 replicates", "N = 16 to 64", "γ = 2"]
    assert [fact for fact in facts if fact not in text] == []


def test_the_methods_hold_no_config_and_name_every_correction_and_gap(built_in):
    steps = [{"_target_": "sklearn.preprocessing.StandardScaler"}, {"_target_": "sklearn.svm.SVC", "C": 2}]
    learner = {"svm": {"_target_": "sklearn.pipeline.make_pipeline", "_args_": steps, "fit": "pooled"}}
    design = {"sizes": "where(t == 0, n, 20)", "target": "t == 0", "risks": False, "learners": ["svm"]}
    text = plain(" ".join(methods(small_study(learner=learner, out=False, **design))))
    assert "Task 0 had 16 to 64 points, and tasks 1 to 3 had 20 points each. The target was task 0." in text
    assert "StandardScaler, SVC (C = 2)" in text
    assert not re.search(r"_target_|_args_|where\(|==|[{}\[\]]", text)

    study = copy.copy(built_in)
    study.runs = built_in.runs.assign(status="unconverged")
    assert re.search(
        "12 stopped before converging.*Bonferroni's correction over the sample sizes", " ".join(methods(study))
    )


def test_a_term_leads_to_its_own_meaning(built_in):
    glossary = Glossary(Names(built_in))
    glossary.text("the excess loss and the penalty")
    glossary.terms_of(gallery(built_in).charts["excess_risk"])
    assert {"excess loss", "penalty", "$U$"} <= {entry.term for entry in glossary.used()}


def test_numbers_and_ranges_read_as_a_person_writes_them():
    written = [plain(number(value)) for value in (65536, 1e10, 0.004929, 4.8e-6, -0.25, 0)]
    assert written == ["65,536", "10¹⁰", "0.00493", "4.8×10⁻⁶", "−0.25", "0"]
    assert (span(256, 256), span(32, 4096)) == ("256", "32 to 4,096")
    nan = float("nan")
    rows = [(nan, nan, nan), (-0.5, nan, nan), (-0.5, -0.5, -0.5), (-0.001, -0.2, 0.1)]
    slopes = [slope_text(dict(zip(("slope", "low", "high"), row, strict=True))) for row in rows]
    assert slopes == ["", "−0.50", "−0.50", "0.00 [−0.20, 0.10]"]


@pytest.mark.parametrize(
    ("formula", "tex"),
    [
        ("n^(-(1 + q) / (2 + q))", "n^{-(1 + q)/(2 + q)}"),
        ("(log N)^(-s)", r"(\log\,N)^{-s}"),
        ("log(n) / n", r"(\log\,n)/n"),
        ("1 / (n * T)", r"1/(n\,T)"),
        ("where(t == 0, n, 2)", r"n\ \mathrm{if}\ t = 0,\ \mathrm{else}\ 2"),
        ("a - (b - c)", "a - (b - c)"),
        ("(-2)^n * 3", r"(-2)^{n} \cdot 3"),
        ("sqrt(lambda1 / noise_level)", r"\sqrt{\lambda_{1}/\mathrm{noise\_level}}"),
    ],
)
def test_a_formula_is_set_as_mathematics(formula, tex):
    assert typeset(formula) == f"${tex}$"
    assert label_fault(typeset(formula)) is None


def test_text_stays_text_on_the_page():
    assert marked_up(literal("<b>$5 & $6")) == "&lt;b&gt;$5 &amp; $6"
    inside = marked_up(r"$\text{<i>a</i>} < \href{page}{b}$")
    assert inside.startswith("<math")
    assert "<i>" not in inside
    assert "href" not in inside
