"""Files as people save them give the same table, or an error that names the cause."""

import io
import warnings

import numpy as np
import openpyxl
import pandas as pd
import pytest
from helpers import write

from mtlsim import ConfigError
from mtlsim.outcomes import BINARY, CONTINUOUS, MULTICLASS
from mtlsim.tables import reading
from mtlsim.tables.loading import load_table
from mtlsim.tables.spec import TableSpec

ROWS = [
    f"{['Oslo', 'Zürich', '10'][k % 3]},{k * 0.37:.2f},{'ab'[k % 2]},{['no', 'yes'][k % 4 == 0]}" for k in range(12)
]
CLEAN = "\n".join(["site,dose,arm,outcome", *ROWS, ""])


def spec(**options):
    return TableSpec(**{"kind": "table", "path": "data.csv", "task": "site", "label": "outcome"} | options)


def loaded(content, **options):
    write("data.csv", content)
    return load_table(spec(**options))


def from_frame(frame, **options):
    return load_table(spec(path=1, **options), frames=[frame])


def notes_on(content, **options):
    """The notes and the leaks, each of which is a warning too."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        table = loaded(content if isinstance(content, str) else content.to_csv(index=False), **options)
    assert [str(each.message) for each in caught] == [f"data.csv: {note}" for note in table.notes + table.leaks]
    return table, " ".join(table.notes + table.leaks)


def with_doses(doses, separator=","):
    rows = [f"{k % 2}|{dose}|{k % 3 == 0}".replace("|", separator) for k, dose in enumerate(doses)]
    return "\n".join([separator.join(["site", "dose", "outcome"]), *rows])


def noise(rows=120):
    rng = np.random.default_rng(0)
    columns = {"site": rng.integers(4, size=rows), "dose": rng.normal(size=rows), "outcome": rng.integers(2, size=rows)}
    return pd.DataFrame(columns)


def test_a_clean_file_is_read_as_written():
    table = loaded(CLEAN.replace("0.74", "NA"))
    assert (table.names, table.labels.classes) == (["10", "Oslo", "Zürich"], ["no", "yes"])
    assert table.task[:3].tolist() == [1, 2, 0]
    assert table.y[:5].tolist() == [1, -1, -1, -1, 1]
    assert table.rows["dose"][:4].tolist() == pytest.approx([0, 0.37, np.nan, 1.11], nan_ok=True)
    assert table.rows["arm"][:2].tolist() == ["a", "b"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:data.csv")
@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n") + ";;;\r\n\r\n", {}),
        (CLEAN.replace(",", "\t"), {}),
        (CLEAN.replace("ü", "u\u0308", 1).replace("Oslo,", "Oslo\xa0,", 1), {}),
        ("\n".join(",".join(line.split(",")[::-1]) for line in CLEAN.splitlines()), {}),
        (CLEAN.replace(",", ", "), {}),
        (CLEAN.replace("\n", ",,\n"), {}),
        (CLEAN.replace("\n", "\n,,,\n\n", 2), {}),
        (CLEAN.replace("dose", '"dose"').replace("0.37", '"0.370"'), {}),
        (CLEAN.replace(",", ";").replace(".", ","), {"decimal": ","}),
        (CLEAN + "10,1.5,a,\n", {}),
        (CLEAN + "NA,1.5,a,no\n", {}),
        (CLEAN + "10,1.5,a,-999.0\n", {"missing": "-999"}),
        (CLEAN.replace("\n10,", "\n10.0,", 1), {}),
        (CLEAN.replace(",", ";").replace("dose", "dose, mg"), {}),
        (CLEAN.replace(",", ";").replace("dose", "dose, mg").replace(".", ","), {"decimal": ","}),
        (CLEAN.replace(",", "\t").replace("dose", "dose, mg"), {}),
        (CLEAN.replace(",", "|"), {}),
        ("sep=;\r\n" + CLEAN.replace(",", ";"), {}),
        (CLEAN + "Total,24.42,,12\n", {}),
        (CLEAN + "Gesamt,24,,no\n", {}),
        (CLEAN.replace(",", " "), {}),
        ("".join(f"{k or ''},{line}\n" for k, line in enumerate(CLEAN.splitlines())), {}),
        ("".join(f"{k or 'id'},{line}\n" for k, line in enumerate(CLEAN.splitlines())), {"drop": "id"}),
    ],
)
def test_other_spellings_give_the_same_table(content, options):
    assert loaded(content, **options).digest == loaded(CLEAN).digest


def test_a_dataframe_gives_the_same_table_and_a_changed_value_another():
    frame = pd.read_csv(io.StringIO(CLEAN), keep_default_na=False).astype({"arm": "category"})
    assert from_frame(frame).digest == loaded(CLEAN).digest != loaded(CLEAN.replace("0.37", "0.38")).digest


def test_a_polars_frame_gives_the_same_table():
    frame = pytest.importorskip("polars").read_csv(io.StringIO(CLEAN))
    table = from_frame(frame)
    assert table.digest == loaded(CLEAN).digest
    assert table.columns.transform(frame).equals(table.rows)


def workbook(**cells):
    book = openpyxl.Workbook()
    for row in pd.read_csv(io.StringIO(CLEAN)).T.reset_index().T.to_numpy().tolist():
        book.active.append(row)
    for cell, value in cells.items():
        book.active[cell] = value
    book.save("data.xlsx")
    return spec(path="data.xlsx")


@pytest.mark.filterwarnings("ignore:.*only 'cover' is read")
def test_a_later_sheet_is_named_and_gives_the_same_table():
    with pd.ExcelWriter("data.xlsx") as book:
        pd.DataFrame({"about": ["doses"]}).to_excel(book, sheet_name="cover")
        pd.read_csv(io.StringIO(CLEAN)).to_excel(book, sheet_name="rows", index=False)
    assert load_table(spec(path="data.xlsx", sheet="rows")).digest == loaded(CLEAN).digest
    with pytest.raises(ConfigError, match=r"name one of \['rows'\] in `sheet`"):
        load_table(spec(path="data.xlsx"))
    with pytest.raises(ConfigError, match="did you mean 'rows'"):
        reading.read_table("data.xlsx", sheet="Rows")


def test_a_workbook_s_numbers_are_as_they_are_and_a_cell_without_a_value_is_refused():
    numbers = {f"B{row}": [950, 1.132][row % 2] for row in range(2, 14)}
    assert load_table(workbook(**numbers)).rows["dose"][:2].tolist() == [950, 1.132]
    with pytest.raises(ConfigError, match="the formula in B5 has no stored value"):
        load_table(workbook(B5="=B4*2"))
    with pytest.raises(ConfigError, match="row 5 of the column 'arm' has the spreadsheet's error #DIV/0!"):
        load_table(workbook(C5="#DIV/0!"))


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%y", "%d %b %Y", "%Y-%m-%d %H:%M", None])
def test_dates_are_years_however_they_are_written(form):
    dates = pd.date_range("2016-07-02", periods=12, freq="73D")
    table = from_frame(noise(12).assign(dose=dates.strftime(form) if form else dates, site=[0, 1] * 6))
    np.testing.assert_allclose(table.rows["dose"], 2016.5 + np.arange(12) * 73 / 365.25, atol=2e-3)


@pytest.mark.parametrize("ending", ["csv.zst", "csv.gz", "csv.xz", "zip", "xlsx", "xls"])
def test_a_file_that_cannot_be_unpacked_is_named(ending):
    write(f"data.{ending}", b"not what it says")
    with pytest.raises(ConfigError, match=f"data.{ending}"):
        reading.read_table(f"data.{ending}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (CLEAN.replace(",", ";").replace(".", ","), {}, "row 2 has '0,00'. If that is a decimal comma"),
        (CLEAN, {"decimal": ","}, "row 2 has '0.00'"),
        (CLEAN.replace("0.74", "?"), {}, r"row 4 has '\?'.*`missing`"),
        (CLEAN.replace("0.74", "inf"), {}, "row 4 has 'inf'"),
        (CLEAN.replace(",a,", "%,a,").replace(",b,", "%,b,"), {}, "row 2 has '0.00%'"),
        ("Clinics in 2020\n" + CLEAN, {}, "title"),
        ("Clinics,,,\n" + CLEAN, {}, "title"),
        (CLEAN + "10,1.5", {}, "row 14, which starts '10', has fewer"),
        (CLEAN + "10,1,5,a,no", {}, "line 14"),
        (CLEAN.encode("cp1252"), {}, "not UTF-8"),
        (CLEAN.encode("utf-16"), {}, "not UTF-8"),
        (CLEAN, {"task": "sites"}, "no column 'sites'; did you mean 'site'"),
        (CLEAN, {"drop": "Arm"}, "did you mean 'arm'"),
        (CLEAN.replace("yes", "maybe", 1), {}, "has 3: 'no' in 9, 'yes' in 2, 'maybe' in 1"),
        (CLEAN.replace("yes", "no"), {}, "must hold two values or more"),
        (CLEAN.replace("Zürich", "zürich", 1), {}, "differ only in case"),
        (CLEAN.replace("arm", "dose"), {}, "two columns named 'dose'"),
        (CLEAN.replace("yes", "Yes", 1), {}, "'Yes' and 'yes' differ only in case"),
        (CLEAN.replace("Oslo", '"Oslo', 1), {}, "quotation mark"),
        (CLEAN.replace(",a,", ',"a,', 1).replace(",b,", ',b",', 1), {}, "row 2 opens a quotation mark"),
        (CLEAN.replace(",", ";"), {"separator": ","}, "set `separator`"),
        (with_doses(["950", "2.240"] * 6, ";"), {}, "950 and, in row 3, 2.240. If the point marks thousands"),
        (with_doses([*range(30), "n.d."]), {"label": "dose"}, "row 32 has 'n.d.'"),
        (with_doses(range(12)), {"label": "dose", "score": "auc"}, "needs a binary outcome"),
        (with_doses([0, 1, 2] * 4), {"label": "dose", "outcome": "binary"}, "name the positive ones"),
        (with_doses([f"0{1 + k % 9}/02/2016" for k in range(12)]), {}, "whether the day or the month comes first"),
        (with_doses(["2016-07-15", "2016-07-16", "2016-02-31"] * 4), {}, "holds dates, but row 4"),
        (CLEAN, {"time": "arm"}, "must hold numbers, or dates"),
        (CLEAN.replace("0.74", ""), {"time": "dose"}, "the time in row 4 is missing"),
        (CLEAN, {"positive": "Yes"}, "did you mean 'yes'"),
        (CLEAN.replace("0.74", "-1"), {"weight": "dose"}, "row 4 is missing or negative"),
        (CLEAN, {"task": "dose"}, "names no tasks"),
        (CLEAN, {"drop": ["dose", "arm"]}, "no column of features"),
        (CLEAN, {"path": "absent.csv"}, "No such file"),
        ("", {}, "data.csv"),
    ],
)
def test_what_could_be_misread_is_refused(content, options, cause):
    with pytest.raises(ConfigError, match=cause):
        loaded(content, **options)


def test_a_table_past_a_limit_is_refused(monkeypatch):
    monkeypatch.setattr(reading, "MAX_ROWS", 11)
    with pytest.raises(ConfigError, match="more rows than the limit of 11"):
        loaded(CLEAN)


def test_later_rows_are_read_alike_whichever_reader_typed_them():
    content = CLEAN.replace("Oslo,", "01,").replace("Zürich", "02").replace(",a,", ",TRUE,").replace(",b,", ",FALSE,")
    table = loaded(content)
    assert table.names == ["01", "02", "10"]
    assert table.columns.transform(pd.read_csv("data.csv")).equals(table.rows)


def test_a_table_past_a_limit_is_refused_before_it_is_read_to_its_end(monkeypatch):
    monkeypatch.setattr(reading, "MAX_VALUES", 1000)
    with pytest.raises(ConfigError, match="more values than the limit"):
        loaded(with_doses(range(400)) + '\n"a damaged end')


@pytest.mark.parametrize(
    ("options", "doses"),
    [
        ({"thousands": "."}, [950, 2240]),
        ({"decimal": "."}, [950, 2.24]),
        ({"decimal": ".", "missing": 2.24}, [950, None]),
    ],
)
def test_a_key_settles_what_a_number_means(options, doses):
    table = loaded(with_doses(["950", "2.240"] * 6, ";"), **options)
    np.testing.assert_array_equal(table.rows["dose"][:2], np.array(doses, float))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("doses", "note"),
    [
        (["0", "1", "2", "3+"] * 3, "as text, with 4 categories, because of values such as '3+'"),
        (["01", "23", "46", "7p"] * 3, "such as '7p'"),
        ([f"{50 + k % 45} kg" for k in range(100)], "as text, with 45 categories"),
        (["male", "Male", "female"] * 4, "'male' and 'Male' count as two"),
        (["drug", "drug.", "none"] * 4, "'drug' and 'drug.' count as two"),
    ],
)
def test_text_that_may_not_be_meant_as_categories_gets_a_note(doses, note):
    table, notes = notes_on(with_doses(doses))
    assert note in notes
    assert table.rows["dose"].tolist() == doses


def test_a_category_that_was_never_seen_gets_a_warning():
    columns = loaded(CLEAN).columns
    with pytest.warns(UserWarning, match=r"No training data for \['c'\] in the column 'arm'"):
        columns.transform(pd.DataFrame({"site": ["Oslo"], "dose": [1.0], "arm": ["c"]}))


def test_a_rating_that_may_be_codes_gets_a_note():
    assert "set `outcome` to continuous" in notes_on(with_doses([1, 2, 3] * 4), label="dose")[1]


def test_na_is_a_missing_task_unless_it_is_declared_a_name():
    content = CLEAN + "NA,1.5,a,no\n"
    assert "set `na_task`) are left out, from row 14" in notes_on(content)[1]
    assert "NA" in notes_on(content, na_task=True)[0].names


@pytest.mark.slow
@pytest.mark.parametrize(
    ("frame", "leak"),
    [
        (noise().sort_values("outcome").assign(patient_id=np.arange(120) * 7), "leak through 'patient_id'"),
        (pd.concat([noise(), noise()]), "120 of the 240 rows are copies"),
        (pd.concat([noise(), noise(120).head(20)]), "20 of the 140 rows are copies"),
        (noise().assign(copy=lambda rows: rows["outcome"].map({0: "well", 1: "ill"})), "leak through 'copy'"),
        (noise().assign(cost=lambda rows: 100 * rows["outcome"] + rows["dose"]), "leak through 'cost'"),
        (noise().assign(outcome=lambda rows: np.exp(rows["dose"])), "leak through 'dose'"),
    ],
)
def test_a_leak_is_named(frame, leak):
    assert leak in notes_on(frame)[1]


def test_honest_tables_have_no_leak():
    assert notes_on(noise())[1] == ""
    assert notes_on(noise(1000).round())[1] == ""  # coarse rows repeat by chance
    table, notes = notes_on(noise().assign(patient_id=np.arange(120)))
    assert "looks like an identifier" in notes and not table.leaks


@pytest.mark.slow
@pytest.mark.parametrize(
    ("labels", "options", "outcome", "classes", "y"),
    [
        (["a", "b"], {"positive": "a"}, BINARY, ["b", "a"], [1, -1]),
        (["0", "1.0", "1"], {}, BINARY, [0, 1], [-1, 1, 1]),
        ([2, 0, 1], {"positive": [1, 2]}, BINARY, ["0", "1 or 2"], [1, -1, 1]),
        ([5, 0, 10], {}, MULTICLASS, [0, 5, 10], [1, 0, 2]),
        (["c", "a", "b"], {}, MULTICLASS, ["a", "b", "c"], [2, 0, 1]),
        ([5, 0, 10], {"outcome": "continuous"}, CONTINUOUS, [], [5, 0, 10]),
        ([0.5, 1, 2], {}, CONTINUOUS, [], [0.5, 1, 2]),
        ([*range(1, 11)], {}, CONTINUOUS, [], [*range(1, 11)]),
        ([*range(1, 11)], {"categories": "dose"}, MULTICLASS, [*range(1, 11)], [*range(10)]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*are read as")
def test_the_outcome_follows_the_values_or_the_keys(labels, options, outcome, classes, y):
    table = loaded(with_doses(labels * 6), label="dose", **options)
    assert (table.outcome, table.labels.classes, table.y[: len(y)].tolist()) == (outcome, classes, y)
    if len(set(labels)) == len(classes):
        assert table.labels.as_given.tolist() == labels * 6


@pytest.mark.parametrize("dtype", [bool, "boolean", object])
def test_a_dataframe_s_boolean_labels_stay_boolean(dtype):
    frame = noise().astype({"outcome": bool}).astype({"outcome": dtype})
    given = from_frame(frame).labels.as_given
    assert given.dtype == bool and given.tolist() == frame["outcome"].tolist()


def test_weights_are_scaled_and_are_no_feature():
    table, notes = notes_on(noise().assign(count=[0, 2, 6] * 40), weight="count")
    assert "40 row(s) of weight 0" in notes
    assert (table.columns.features, table.weight[:2].tolist()) == (["dose"], [0.5, 1.5])
