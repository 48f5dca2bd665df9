"""The terms of one report. Each links to its definition, and the page ends with the definitions that it needed."""

import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from markupsafe import Markup
from ruamel.yaml import YAML

from mtlsim.plotting.chart import Chart
from mtlsim.plotting.naming import Names
from mtlsim.plotting.notation import capital, literal, plain
from mtlsim.report.markup import marked_up
from mtlsim.report.verdicts import MEANINGS
from mtlsim.study.learners.types import learner_type


@dataclass(frozen=True)
class Entry:
    anchor: str
    term: str
    meaning: str


@cache
def _written() -> dict[str, dict[str, str]]:
    return YAML(typ="safe").load((files("mtlsim.report") / "templates/glossary.yaml").read_text(encoding="utf-8"))


class Glossary:
    """Our general terms and verdicts, with a study's own quantities and learners."""

    def __init__(self, names: Names) -> None:
        self.names, self._used = names, set[Entry]()
        self._by_words: dict[str, Entry] = {}
        self._by_key: dict[tuple[str, str], Entry] = {}
        for term, meaning in _written()["terms"].items():
            self._add(("term", term), term, meaning)
        for name, quantity in names.results.quantities.items():
            if quantity.meaning and not quantity.text and names.results.has(name):
                term = names.phrase(name).removeprefix("the ")
                entry = self._add(("quantity", name), term, names.definition(name))
                self._by_key["quantity", quantity.magnitude] = entry
        for (_, name), spec in names.results.header.learners.items():
            if ("learner", name) not in self._by_key:
                kind = learner_type(spec).name if learner_type(spec).built_in else spec.estimator.rpartition(".")[2]
                written = _written()["learners"]
                own = f"The {'function' if spec.function else 'estimator'} {literal(kind)}."
                meaning = written.get(plain(names.learner(name))) or written.get(kind) or own
                self._add(("learner", name), names.learner(name), meaning)
        longest_first = sorted(map(re.escape, self._by_words), key=len, reverse=True)
        self._pattern = re.compile(rf"(?<![\w-])({'|'.join(longest_first)})s?(?![\w-])", re.IGNORECASE)
        for verdict, meaning in MEANINGS.items():  # ordinary words too, so only a verdict's own label links to them
            self._by_key["verdict", verdict] = Entry(f"verdict-{len(self._by_key)}", verdict, f"{capital(meaning)}.")

    def _add(self, key: tuple[str, str], term: str, meaning: str) -> Entry:
        symbols = r"\$.*?\$| \|?[A-Z]\|?$" if key[0] == "quantity" else r"\$.*?\$"  # a sentence may leave them out
        words = " ".join(re.sub(symbols, " ", term).split()).lower()
        entry = self._by_key[key] = Entry(f"term-{len(self._by_key)}", term, meaning)
        if len(words) > 2:
            self._by_words[words] = entry
        return entry

    def text(self, text: str) -> Markup:
        """HTML for a text with mathematics, in which each term's first use is a link."""
        linked: set[Entry] = set()

        def with_links(words: str) -> str:
            parts, start = [], 0
            for match in self._pattern.finditer(words):
                entry = self._by_words.get(match[1].lower())
                is_learner = entry is not None and self._is_learner(entry)
                # A learner's label, such as Shared, is a name only when it is spelled as one.
                if entry and entry not in linked and (not is_learner or match[1] in entry.term):
                    linked.add(entry)
                    parts += [words[start : match.start()], self._link(entry, match[0])]
                    start = match.end()
            return Markup("").join([*parts, words[start:]])

        return marked_up(text, with_links)

    def _is_learner(self, entry: Entry) -> bool:
        return any(self._by_key.get(("learner", name)) is entry for name in self.names.results.learners)

    def verdict(self, verdict: str) -> Markup:
        return self._link(self._by_key["verdict", verdict], verdict, f"verdict {verdict}")

    def terms_of(self, chart: Chart) -> list[Markup]:
        """Links for what a figure's own labels name, since an image cannot hold any."""
        lines = [series for panel in chart.filled for series in panel.series]
        keys = dict.fromkeys((kind, line.keys.get(kind)) for kind in ("quantity", "learner") for line in lines)
        if any("$U" in panel.y.label for panel in chart.filled):
            keys["term", "$U$"] = None
        entries = dict.fromkeys(self._by_key[key] for key in keys if key in self._by_key)
        return [self._link(entry, marked_up(entry.term)) for entry in entries]

    def used(self) -> list[Entry]:
        """The entries that have been linked to so far, in alphabetical order."""
        return sorted(self._used, key=lambda entry: (plain(entry.term).lower(), entry.anchor))

    def _link(self, entry: Entry, words: str, style: str = "term") -> Markup:
        self._used.add(entry)
        return Markup('<a class="{}" href="#{}">{}</a>').format(style, entry.anchor, words)
