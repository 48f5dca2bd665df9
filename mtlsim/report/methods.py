"""A paragraph on how a study was done, for the methods section of a paper."""

from collections.abc import Iterator, Mapping
from typing import Any

from mtlsim.analysis.results import Results
from mtlsim.report.answers import against_baseline
from mtlsim.report.naming import Names
from mtlsim.report.notation import counted, joined, literal, number, span, symbol, typeset, value_text
from mtlsim.report.verdicts import unanswerable
from mtlsim.study.kinds import kind_of

REPRODUCE = "python -m mtlsim.run --config-name config.yaml out=again"
KERNELS = {"rbf": "a Gaussian kernel", "linear": "a linear kernel"}
# Parameters that say how a problem is solved, or that another sentence gives.
UNSAID = {"solver", "tol", "kernel", "graph", "random_state"}


def methods(results: Results) -> str:
    """The design, the learners, the scoring and the statistics, from what the study stored.

    Parameters
    ----------
    results : Results
        A study with at least one row.
    """
    names = Names(results)
    return " ".join(sentence for part in (_data, _design, _learners, _statistics) for sentence in part(names))


def _given(value: Any) -> str:
    return typeset(value) if isinstance(value, str) else number(value, 6)


def _data(names: Names) -> Iterator[str]:
    results = names.results
    first = results.header.settings[results.points[0]]
    sizes = results.runs["n"].drop_duplicates().tolist()
    variables = [results.variables(point, n) for point in results.points for n in (min(sizes), max(sizes))]
    tasks, dim = (span(min(each[key] for each in variables), max(each[key] for each in variables)) for key in "Td")
    shape = f"{tasks} task{'' if tasks == '1' else 's'}"
    if results.scoring != "integration":
        yield f"We used a table of {shape}, and scored every fit on rows that were held out of its training sample."
        return
    yield f"We simulated {shape} of binary classification in {dim} dimension{'' if dim == '1' else 's'}."
    if "family" not in results.axes and (eta := first.family.model_dump().get("eta")):
        yield rf"The posterior was $P(y = 1 \mid x)$ = {typeset(eta)}."
    if first.family.random_tasks:
        when = "anew in each replicate" if first.family.redraw else "once for all replicates"
        yield f"The tasks were drawn at random, {when}."
    if isinstance(first.sizes, list):
        yield f"The tasks had exactly {joined([*map(_given, first.sizes)], 8)} points."
    elif first.sizes is not None:
        yield f"Each task had exactly {_given(first.sizes)} points."
    elif not any(axis.startswith("frequencies") for axis in results.axes):
        yield f"Each point came from a task chosen at random, with {literal(first.frequencies.kind)} frequencies."
    if isinstance(first.target, list):
        yield f"The target was task{'s' if len(first.target) > 1 else ''} {joined([*map(_given, first.target)])}."
    elif first.target is not None:
        yield f"The target was given by {_given(first.target)}."
    if fixed := {key: value for key, value in first.variables.items() if f"vars.{key}" not in results.axes}:
        yield f"We set {_assignments(fixed)}."


def _design(names: Names) -> Iterator[str]:
    results = names.results
    runs, first = results.runs, results.header.settings[results.points[0]]
    sizes = f"{names.size} = {span(runs['n'].min(), runs['n'].max())}"
    if runs["n"].nunique() > 1:
        sizes = f"{runs['n'].nunique()} sample sizes, {sizes}"
    seed = "" if "seed" in results.axes else f" (seed {first.seed})"
    yield f"We ran {counted(runs['replicate'].nunique(), 'replicate')}{seed} at {sizes}."
    for axis in results.axes:
        values = [value_text(value) for value in runs[axis].drop_duplicates().tolist()]
        yield f"We varied {names.dimension(axis)} over {joined(values, 12)}."
    if not first.train:
        yield "No sample was drawn: each learner's problem was solved with the distribution in its place."
        return
    nested = runs["n"].nunique() > 1 and not first.moving
    if nested or len(results.learners) > 1:
        facts = ["the samples were nested"] * nested + ["all learners saw the same sample"] * (
            len(results.learners) > 1
        )
        yield f"Within a replicate, {joined(facts)}."


def _assignments(params: Mapping[str, Any]) -> str:
    def value(given: Any) -> str:
        is_word = isinstance(given, str) and given.isidentifier()
        return _given(given) if type(given) in (int, float, str) and not is_word else literal(given)

    return ", ".join(
        f"{f'${tex}$' if (tex := symbol(key)) else literal(key)} = {value(given)}" for key, given in params.items()
    )


def _learners(names: Names) -> Iterator[str]:
    results, described = names.results, []
    kernels, folds, tolerances = set(), set(), set()
    for name in results.learners:
        specs = [spec for (_, learner), spec in results.header.learners.items() if learner == name]
        spec = specs[0]
        tuned = list(dict.fromkeys(key for candidate in spec.candidates for key in candidate))
        # What varies over the axes has been said, and what is off needs no mention.
        fixed = {
            key: value for key, value in spec.params.items() if all(each.params.get(key) == value for each in specs)
        }
        built_in = kind_of(spec.estimator).estimator is not None
        if built_in:
            kernels.add(fixed.get("kernel"))
            tolerances.add(fixed.get("tol"))
            unsaid = UNSAID | ({"gamma"} if fixed.get("kernel") == "linear" else set())
            fixed = {key: value for key, value in fixed.items() if key not in unsaid and (value or key != "constant")}
        details = [] if built_in else [literal(spec.estimator)]
        details.append(_assignments({key: value for key, value in fixed.items() if key not in tuned}))
        if tuned:
            folds.add(spec.folds)
            details.append(f"tuned over {counted(len(spec.candidates), 'candidate')}")
        inside = "; ".join(filter(None, details))
        described.append(names.learner(name) + (f" ({inside})" if inside else ""))
    yield f"The learner{'s were' if len(described) > 1 else ' was'} {joined(described, 12)}."
    if len(kernels) == 1 and (kernel := KERNELS.get(str(*kernels))):
        gap = f", and were solved to a relative duality gap of {number(max(tolerances))}" if all(tolerances) else ""
        yield f"The support vector machines used {kernel}{gap}."
    if len(folds) == 1:
        yield f"Tuning was by {folds.pop()}-fold cross-validation within the training sample."


def _statistics(names: Names) -> Iterator[str]:
    results = names.results
    if results.scoring == "integration":
        yield "Risks are integrals against the known distribution, and not averages over a test set."
    judged = results.claims[~unanswerable(results)]
    if len(judged):
        along_n = judged[judged["along"] == "n"]
        windows = set(zip(along_n["from"], along_n["to"], strict=True))
        over = f" over {names.size} = {span(*windows.pop())}" if len(windows) == 1 else ""
        yield (
            f"Slopes were fitted by least squares to the logarithms of the means{over}, with 95% intervals from "
            f"resampling whole replicates, and may miss a claimed slope by $\\epsilon$ = {results.options.epsilon:g}."
        )
    if against_baseline(results, results.differences)["low"].notna().any():
        overlap = "" if results.scoring == "integration" else ", and are widened for the rows that the splits share"
        yield (
            f"Learners were compared with {names.learner(results.baseline)} by paired differences, whose 95% intervals "
            f"hold at all sample sizes at once{overlap}."
        )
    versions = results.header.meta["versions"][-1]
    yield f"We used mtlsim {literal(versions['mtlsim-svm'])} with Python {literal(versions['python'])}."
