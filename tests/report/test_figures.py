import io
import itertools
import shutil
from contextlib import chdir
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, run_command
from matplotlib import cbook
from matplotlib.text import Text
from PIL import Image
from scipy import stats

from mtlsim import ConfigError, run_study
from mtlsim.config.figures import FigureSpec
from mtlsim.plotting.catalogue import possible_figures
from mtlsim.plotting.chart import Chart, Panel, Scale, Series
from mtlsim.plotting.gallery import gallery, named_chart, write_figure
from mtlsim.plotting.render import render
from mtlsim.plotting.scales import scale_kind
from mtlsim.plotting.style import nth_look, styled


def numbers(study, name="new", **keys):
    return named_chart(study, name, FigureSpec(**keys) if keys else None).table()


@pytest.mark.slow
def test_a_declared_figure_has_its_files_its_size_and_its_numbers(swept):
    write_figure(named_chart(swept, "main"), Path("main"))
    assert b"/MediaBox [ 0 0 234 " in Path("main.pdf").read_bytes()  # 3.25 inches
    assert b"/Type3" not in Path("main.pdf").read_bytes()
    assert Path("main.png").read_bytes().startswith(b"\x89PNG")
    means = pd.read_csv("main.csv").query("curve == 'mean'")
    assert set(means["n"]) == {512}
    assert sorted(means["vars.q"]) == [1, 1, 10, 10, 100, 100]
    np.testing.assert_allclose(means["value"], 1.5 / np.sqrt(512 * means["vars.q"]))


@pytest.mark.slow
@pytest.mark.parametrize("style", [{}, {"savefig.bbox": "tight"}, {"savefig.transparent": True}])
def test_the_saved_picture_is_the_one_that_matplotlib_would_draw(style):
    series = Series(np.array([1, 10, 100]), np.array([-1e-6, 0, 2e-5]), label=r"$\lambda$ = 1")
    chart = Chart([Panel(Scale(label="$N$"), Scale(label="excess risk"), [series], "A title")] * 2, size=[4, 2])
    with mpl.rc_context(style), styled():
        write_figure(chart, Path("ours"))
        render(chart).savefig("theirs.png")
    ours, theirs = (Image.open(f"{name}.png").convert("RGBA") for name in ("ours", "theirs"))
    assert ours.size == pytest.approx(theirs.size, abs=3)
    assert ours.getpixel((0, 0))[3] == theirs.getpixel((0, 0))[3]
    white = Image.new("RGBA", (40, 20), "white")
    ink = [Image.alpha_composite(white, each.resize(white.size)).convert("L") for each in (ours, theirs)]
    assert np.corrcoef(np.ravel(ink[0]), np.ravel(ink[1]))[0, 1] > 0.97
    assert Path("ours.pdf").read_bytes().count(b"/FontFile2") == 2  # upright and italic


def test_each_dot_of_the_orders_figure_is_exported_with_its_own_order():
    learners = ["learners=[curriculum]", "learner.curriculum.all_orders=true"]
    study = run_study(SMALL, *learners, "sweep.n=[32]", "sweep.outlook=null", progress=False)
    dots, stored = numbers(study, "orders").query("curve == 'order'"), study.orders.query("replicate == 0")
    assert len(dots) == 24
    assert dict(zip(dots["order"], dots["value"], strict=True)) == stored.set_index("order")["mean_error"].to_dict()


@pytest.mark.slow
def test_a_measure_and_its_claims_get_figures_that_were_foreseen(swept):
    charts = gallery(swept).charts
    assert list(charts)[:3] == ["main", "law", "law_axis_vars_q"]
    assert {"excess_risk", "axis_vars_q", "map_vars_q", "ratios"} <= set(charts)
    assert not {"paths", "decomposition", "bound", "auc"} & set(charts)
    assert {"main", "ratios", "claim_in_q"} <= set(possible_figures(swept.header.meta["config"]))

    # A bound starts on the curve and falls as claimed; an exact rate that holds lies on it.
    bound = charts["law"].table().query("curve == 'claim' and `vars.q` == 1")
    np.testing.assert_allclose(bound["value"].astype(float), 1.5 / np.sqrt(32) * np.array([1, 1 / 4, 1 / 16]))
    exact = charts["law_axis_vars_q"].table().query("curve == 'claim'").astype({"value": float})
    assert len(exact) == 9
    np.testing.assert_allclose(exact["value"], 1.5 / np.sqrt((exact["n"] * exact["vars.q"]).astype(float)))


def test_lines_by_task_and_a_reference_rate(swept):
    table = numbers(swept, y="law", lines="task", where={"q": 10, "learner": "tight"}, rates=["n^(-2)"])
    means, guide = (table[table["curve"] == curve].astype({"value": float}) for curve in ("mean", "reference"))
    np.testing.assert_allclose(means["value"], ((1 + means["task"]) / np.sqrt(10 * means["n"])).astype(float))
    np.testing.assert_allclose(np.diff(np.log(guide["value"])), -2 * np.log(4))
    assert (guide["value"].to_numpy() < means.query("task == 0")["value"].to_numpy()).all()


@pytest.mark.slow
def test_bands_are_students_intervals_and_stay_above_zero(built_in):
    table = numbers(built_in, "excess_risk").query("curve == 'mean'")
    cut = 0
    for row in table.itertuples():
        risks = built_in.runs.query("learner == @row.learner and n == @row.n")["excess_risk"]
        low, high = stats.t.interval(0.95, len(risks) - 1, risks.mean(), stats.sem(risks))
        assert (row.value, row.low, row.high) == pytest.approx((risks.mean(), max(low, risks.mean() / 10), high))
        cut += low < 0
    assert cut


def test_the_risk_figure_goes_on_along_the_population_curve(built_in):
    table = numbers(built_in, "excess_risk")
    beyond = table.query("curve == 'population' and learner == 'multitask' and n == 100")
    assert beyond["value"].item() == pytest.approx(1.67e-4, rel=0.1)
    assert table.query("curve == 'level'")["value"].item() == pytest.approx(0.004929, rel=1e-3)
    assert "population" not in set(numbers(built_in, "excess_risk", population=False)["curve"])


def test_a_box_has_matplotlibs_statistics(estimated):
    table = numbers(estimated, show="box", y="mu_squared_error", where={"learner": "mean", "setting": "two"})
    (box,) = cbook.boxplot_stats(estimated.runs.query("learner == 'mean' and setting == 'two'")["mu_squared_error"])
    drawn = table.query("curve == 'box'")[["value", "low", "high", "whisker_low", "whisker_high"]].iloc[0]
    assert drawn.tolist() == pytest.approx([box[key] for key in ("med", "q1", "q3", "whislo", "whishi")])
    assert sorted(table.query("curve == 'outlier'")["value"]) == pytest.approx(sorted(box["fliers"]))
    assert_legible(estimated.figure("spread"))


def test_a_qq_plot_shows_the_errors_over_their_own_standard_errors(estimated):
    drawn = numbers(estimated, "qq_mu").query("learner == 'shrunk' and setting == 'two'")
    estimates = estimated.runs.query("learner == 'shrunk' and setting == 'two'")["mu"]
    np.testing.assert_allclose(drawn["value"].astype(float), np.sort(estimates - 2) * 20**0.5)
    np.testing.assert_allclose(stats.norm.cdf(drawn["normal_quantile"].astype(float)), np.arange(0.5, 40) / 40)
    plain_values = numbers(estimated, show="qq", y="first", where={"learner": "same", "setting": "two"})["value"]
    assert (plain_values.mean(), plain_values.std()) == pytest.approx((0, 1))


def test_a_share_of_zero_has_wilsons_interval(estimated):
    drawn = numbers(estimated, "mu_covered").query("learner == 'shrunk' and setting == 'two'").iloc[0]
    assert (drawn["low"], drawn["high"]) == pytest.approx(
        stats.binomtest(0, 40).proportion_ci(method="wilson"), abs=1e-4
    )


def test_survivors_are_in_no_figure_of_comparisons(estimated):
    assert set(numbers(estimated, "ratios")["learner"]) == {"oracle", "same", "shrunk"}
    assert "gave no value" in named_chart(estimated, "mu_squared_error").caption


def test_ratios_and_differences_are_against_the_baseline(swept):
    means = swept.runs.query("`vars.q` == 1").groupby(["learner", "n"])["excess_risk"].mean()
    for show, expected in (("ratio", means["loose"] / means["tight"]), ("difference", means["loose"] - means["tight"])):
        assert numbers(swept, show=show, where={"q": 1})["value"].tolist() == pytest.approx(expected.tolist())


@pytest.mark.parametrize(
    ("values", "chosen", "kind"),
    [
        ([0.01, 0.1, 1, 10, 1000], True, "log"),
        ([2, 4, 8], True, "log"),
        ([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11], True, "linear"),
        ([0, 0.1, 0.2, 0.3, 0.5, 0.8], True, "linear"),
        ([0, 0.01, 0.1, 1], True, "symlog"),
        ([-90, 0, 90], True, "linear"),
        ([1e-4, 0.3], False, "log"),
        ([0, 1e-4, 0.3], False, "linear"),
        ([0.7, 0.75], False, "linear"),
    ],
)
def test_a_scale_follows_its_values(values, chosen, kind):
    assert scale_kind(Scale(grid=chosen), np.array(values, float)) == kind


@pytest.mark.slow
def test_the_size_of_a_signed_error_is_drawn_on_a_logarithmic_scale():
    sweep = {"n": [32, 128], "replicates": 3, "outlook": None}
    study = run_study(learners=["multitask"], sweep=sweep, n_jobs=1, out=False, progress=False)
    assert [ax.get_yscale() for ax in study.figure("decomposition").axes] == ["log"] * 3


def test_panels_share_their_scales_and_an_axis_is_a_symbol(swept):
    figure = swept.figure("axis_vars_q")
    assert [ax.get_title() for ax in figure.axes] == ["$N$ = 32", "$N$ = 128", "$N$ = 512"]
    assert {(ax.get_xlabel(), ax.get_xscale(), ax.get_yscale()) for ax in figure.axes} == {("$q$", "log", "log")}
    # A point has the same place in each panel, whatever their scales are called.
    places = [(ax.transData - ax.transAxes).transform((10, 0.02)) for ax in figure.axes]
    np.testing.assert_allclose(places, [places[0]] * 3)
    assert places[0][0] == pytest.approx(0.5)


def test_a_users_style_wins_and_is_left_alone(swept):
    style = {"axes.prop_cycle": mpl.cycler(color=["red", "blue"]), "font.family": "monospace", "axes.grid": True}
    with mpl.rc_context(style):
        ax = swept.figure("main", xlabel="mine", ylim=[0.001, 1]).axes[0]
        assert mpl.rcParams["pdf.fonttype"] == mpl.rcParamsDefault["pdf.fonttype"]
    assert [line.get_color() for line in ax.lines[:2]] == ["red", "blue"]
    assert (ax.get_xlabel(), ax.xaxis.label.get_family(), ax.get_ylim()) == ("mine", ["monospace"], (0.001, 1))
    assert ax.xaxis.get_gridlines()[0].get_visible()


def labels_in_view(axis):
    low, high = axis.get_view_interval()
    return [text for text, at in zip(axis.get_ticklabels(), axis.get_ticklocs(), strict=False) if low <= at <= high]


def assert_legible(figure):
    """No text leaves the figure or touches another."""
    figure.savefig(io.BytesIO(), format="raw", dpi="figure")
    texts = [text for legend in figure.legends for text in legend.get_texts()] + figure.texts
    for ax in figure.axes:
        texts += [ax.title, ax.xaxis.label, ax.yaxis.label, *labels_in_view(ax.xaxis), *labels_in_view(ax.yaxis)]
    boxes = [(text, text.get_window_extent()) for text in texts if Text.get_text(text) and text.get_visible()]
    page = figure.bbox.padded(1)
    assert [text for text, box in boxes if not (page.contains(*box.min) and page.contains(*box.max))] == []
    level = [(text, box.padded(-1)) for text, box in boxes if text.get_rotation() in (0, 90)]
    assert [(a, b) for (a, one), (b, other) in itertools.combinations(level, 2) if one.overlaps(other)] == []


@pytest.mark.slow
@pytest.mark.parametrize(("size", "panels"), [("one_column", 1), (None, 5)])
def test_many_long_names_neither_overlap_nor_leave_the_figure(size, panels):
    names = [f"A learner with a very long and descriptive name, number {k}" for k in range(10)]
    sizes = [100, 1000, 10_000, 11_000]
    series = [Series(sizes, (k + 1) / np.array(sizes), nth_look(k), name) for k, name in enumerate(names)]
    x, y = Scale("n", names[0], grid=True), Scale(label="an_unbroken_name_" * 3)
    figure = render(Chart([Panel(x, y, series, names[k]) for k in range(panels)], size=size))
    assert_legible(figure)
    assert len({line.get_marker() for line in figure.axes[0].lines}) == 10  # so they differ in grey


def test_long_numbers_keep_apart_and_a_title_breaks_between_its_settings():
    sizes = [512, 2048, 8192, 32_768, 131_072]
    series = [Series(sizes, 1 / np.array(sizes), nth_look(0), "one")]
    panel = Panel(Scale("n", "N", grid=True), Scale(label="risk"), series, "label noise = 0.05, distance = 0.25")
    figure = render(Chart([panel] * 3, size="two_columns"))
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in labels_in_view(figure.axes[0].xaxis)]
    assert min(right.x0 - left.x1 for left, right in itertools.pairwise(boxes)) > figure.dpi / 20
    assert figure.axes[0].get_title() == "label noise = 0.05,\ndistance = 0.25"


@pytest.mark.slow
def test_a_changed_figure_computes_no_cell(built_in):
    shutil.copytree(built_in.folder, "study")
    changed = {"excess_risk": {"lines": "n", "x": "learner"}}
    again = run_study(config_name="study/config.yaml", out="study", figures=changed, progress=False)
    pd.testing.assert_frame_equal(again.timings, built_in.timings)
    labels = [label.get_text() for label in again.figure("excess_risk").axes[0].get_xticklabels()]
    assert labels == ["Multi-task", "Pooled"]


def test_a_figure_with_nothing_to_show_says_why(built_in):
    with pytest.raises(ConfigError, match="no values of bound_rhs"):
        built_in.figure("bound")
    with pytest.raises(ConfigError, match="did you mean 'excess_risk'"):
        built_in.figure("exces_risk")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("declared", "words"),
    [
        ("{xlable: a}", "figures.f.xlable: unknown key; did you mean 'xlabel'"),
        ("{y: exces_risk}", "figures.f.y: unknown quantity 'exces_risk'; did you mean 'excess_risk'"),
        ("{x: lambda2}", "figures.f.x: 'lambda2' is not n, learner"),
        ("{x: n, lines: N}", "figures.f.lines: N is already given under x"),
        (r"{xlabel: '$\lamda_1$'}", "figures.f.xlabel: cannot draw the label"),
        (r"{labels: {single: '$\lambda_1'}}", "figures.f.labels.single: cannot draw the label"),
        (r'{title: "$\theta$"}', "use single quotes"),
        ("{labels: {singel: a}}", "did you mean 'single'"),
        ("{where: {n: 100}}", "figures.f.where.n: the study has no n = 100"),
        ("{where: {learner: knn}}", "knn does not take part"),
        ("{y: worst_task_excess_risk, lines: task}", "has no value for each task"),
        ("{rates: ['m^(-1)']}", "figures.f.rates.0: unknown name 'm'"),
        ("{levels: {floor: pooling_flor}}", "did you mean 'pooling_floor'"),
        ("{x: learner, xscale: log}", "figures.f.xscale: needs numbers"),
        ("{yscale: log, ylim: [0, 1]}", "figures.f.ylim: must be positive"),
        ("{show: qq, x: n}", "figures.f.x: is the normal quantile"),
        ("{size: one_colum}", "did you mean 'one_column'"),
    ],
)
def test_a_bad_figure_is_refused_before_the_study_runs(declared, words, capsys):
    Path("bad.yaml").write_text(f"learners: [single]\nfigures:\n  f: {declared}\n")
    assert run_command(*SMALL, "--config-name", "bad.yaml", "out=study") == 2
    message = capsys.readouterr().err
    assert words in message
    assert "bad.yaml" in message
    assert not Path("study").exists()


def test_claims_whose_names_would_be_one_file_get_a_figure_each(swept):
    claims = {name: {"quantity": "law", "rate": "1 / n"} for name in ("Thm 1'", "Thm 1*", "thm 1_")}
    with chdir(swept.folder.parent):
        study = run_study(config_name="study/config.yaml", claims=claims, out=False, progress=False)
    files = {chart.claim: name.casefold() for name, chart in gallery(study).charts.items() if chart.claim in claims}
    assert len(set(files.values())) == 3


def test_a_figure_cannot_name_another_folder():
    with pytest.raises(ConfigError, match="names a file"):
        run_study(figures={"../out": {}})


@pytest.mark.parametrize(("x", "ticks"), [([4, 8, 16], "4 8 16"), (np.sqrt([32, 128, 512]), "10 15 20")])
def test_a_few_values_are_the_ticks_only_if_they_are_short(x, ticks):
    figure = render(Chart([Panel(Scale(grid=True, kind="linear"), Scale(), [Series(np.array(x), np.ones(3))])]))
    labels = " ".join(label.get_text() for label in labels_in_view(figure.axes[0].xaxis))
    assert labels.removeprefix("5 ") == ticks
