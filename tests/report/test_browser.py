"""A report and the manual's site, as browsers show them at the widths of a phone and of a small laptop."""

import json
import os
import re
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from helpers import ROOT, small_study
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FIREFOX = shutil.which("firefox") or shutil.which("firefox-esr")
SITE = Path(os.environ.get("MANUAL_SITE", ROOT / "build/docs"))
WIDTHS = (390, 1024)
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")]

needs_site = pytest.mark.skipif(not (SITE / "index.html").exists(), reason="`make docs` has not built the site")

FAULTS = """view => {
    const page = view.document, style = each => view.getComputedStyle(each);
    const all = selector => [...page.querySelectorAll(selector)].filter(each => each.checkVisibility());
    const scrolls = box => box && box !== page.body
        && (style(box).overflowX !== "visible" || style(box).position === "fixed" || scrolls(box.parentElement));
    const isCut = box => box.scrollWidth > box.clientWidth + 2;
    const height = each => each.getBoundingClientRect().height;
    const heading = cell => cell.closest("table").querySelector("thead tr:last-child")?.cells[cell.cellIndex];
    const found = {
        "is too wide": page.documentElement.scrollWidth > view.innerWidth ? [page.body] : [],
        "overflows": all("body *").filter(
            each => each.getBoundingClientRect().right > view.innerWidth + 1 && !scrolls(each)),
        "is cut off with no shadow": all("div.math, .table-wrapper, .highlight pre").filter(
            each => isCut(each) && style(each).backgroundImage === "none"),
        "is cut off": all(view.innerWidth > 1000 ? "div.math, .sphx-glr-script-out pre" : "div.math").filter(isCut),
        "has lost its heading": all("td").filter(cell => {
            const label = cell.querySelector(".column-name")?.checkVisibility()
                || view.getComputedStyle(cell, "::before").content !== "none";
            return cell.textContent.trim() && heading(cell)?.textContent.trim() && !height(heading(cell)) && !label;
        }),
        "has bars of two sizes": all("math").filter(formula => {
            const bars = [...formula.querySelectorAll("mo")].filter(each => each.textContent === "‖").map(height);
            return Math.max(...bars) > Math.min(...bars) + 1;
        }),
    };
    return Object.entries(found).flatMap(
        ([fault, where]) => where.slice(0, 3).map(each => `${each.textContent.trim().slice(0, 60)} ${fault}`));
}"""
# Playwright cannot drive a stock Firefox, so a page of frames measures the others and prints what it finds.
FRAMES = """<meta charset="utf-8"><body><script>(async () => {
    const faults = [];
    for (const address of %s) {
        const frame = Object.assign(document.createElement("iframe"), {src: address, width: 390, height: 800});
        await new Promise(loaded => { frame.onload = loaded; document.body.append(frame); });
        frame.contentDocument.querySelectorAll("details").forEach(each => each.open = true);
        faults.push(...(%s)(frame.contentWindow).map(fault => `${address.split("/").pop()}: ${fault}`));
        frame.remove();
    }
    return faults;
})().catch(error => [String(error)]).then(faults => dump(`FAULTS ${JSON.stringify(faults)}\\n`))</script>"""
FIREFOX_SETTINGS = {
    "browser.dom.window.dump.enabled": True,
    "security.fileuri.strict_origin_policy": False,
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


@pytest.fixture(scope="module")
def browser():
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=CHROMIUM, args=quiet, chromium_sandbox=os.geteuid() != 0)
        yield chromium.new_context(offline=True)
        chromium.close()


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("report")):
        claims = {"fast": {"quantity": "excess_risk", "rate": "1 / n + 1 / sqrt(n)"}}
        sweep = {"n": [32, 64, 128], "replicates": 5, "outlook": None}
        study = small_study(sweep=sweep, learners=["pooled", "single"], claims=claims, report=True)
        return study.folder / "report.html"


def site_pages():
    return [path for path in sorted(SITE.rglob("*.html")) if not path.relative_to(SITE).parts[0].startswith("_")]


def faults_of(browser, paths):
    """What is lost at any width, and each local link that leads nowhere."""
    page, faults, anchors, links = browser.new_page(), [], {}, set()
    for path in paths:
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        for width in WIDTHS:
            page.set_viewport_size({"width": width, "height": 800})
            faults += [f"{path.name} at {width} px: {name}" for name in page.evaluate(f"({FAULTS})(window)")]
        anchors[path] = {"", *page.evaluate("[...document.querySelectorAll('[id]')].map(each => each.id)")}
        links |= set(page.evaluate("[...document.querySelectorAll('a[href], img')].map(each => each.href || each.src)"))
    for link in map(urlsplit, links):
        target, anchor = Path(unquote(link.path)), unquote(link.fragment)
        if link.scheme == "file" and not (target.exists() and anchor in anchors.get(target, {anchor})):
            faults.append(f"no {target.name}#{anchor}")
    assert links
    return faults


def test_a_report_fits_every_width_and_its_links_resolve(browser, report):
    assert faults_of(browser, [report]) == []


def test_a_report_follows_dark_mode_and_prints_its_folded_parts(browser, report):
    page = browser.new_page()
    page.goto(report.as_uri())
    brightness = "Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0])"
    shown = "[...document.querySelectorAll('details > :not(summary)')].map(each => each.checkVisibility())"
    assert page.evaluate(brightness) > 200
    assert not any(page.evaluate(shown))
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(brightness) < 50
    page.emulate_media(media="print")
    assert page.evaluate(brightness) > 200
    assert all(page.evaluate(shown))


@needs_site
def test_the_site_fits_every_width_and_its_links_resolve(browser):
    assert faults_of(browser, site_pages()) == []


@needs_site
def test_the_sites_words_hold_no_raw_scripts():
    for path in site_pages():
        words = re.sub(
            r"(?s)<(pre|code|script|style|math|head)\b.*?</\1>|<[^>]*>", " ", path.read_text(encoding="utf-8")
        )
        assert re.findall(r"Σ_\S*|\S\^\(\S*", words) == [], path.name


def test_the_measurements_find_what_they_look_for(browser):
    Path("bad.html").write_text(
        '<meta charset="utf-8"><div class="math" style="overflow: auto; white-space: pre">' + "wide " * 400 + "</div>"
        '<table><thead hidden><tr><th>10⁻⁶<tbody><tr><td>13</table><a href="gone.html">link</a>'
        '<math><mo>‖</mo><mo style="font-size: 2em">‖</mo></math>',
        encoding="utf-8",
    )
    found = " ".join(faults_of(browser, [Path("bad.html").resolve()]))
    assert all(fault in found for fault in ("no shadow", "13 has lost its heading", "two sizes", "no gone.html"))


@pytest.mark.skipif(not FIREFOX, reason="Firefox is not installed")
def test_firefox_loses_nothing_at_the_width_of_a_phone(report):
    pages = [report, *(path for path in site_pages() if "<math" in path.read_text(encoding="utf-8"))]
    Path("frames.html").write_text(FRAMES % (json.dumps([path.as_uri() for path in pages]), FAULTS), encoding="utf-8")
    Path("profile").mkdir()
    settings = (f'user_pref("{key}", {json.dumps(value)});' for key, value in FIREFOX_SETTINGS.items())
    Path("profile/user.js").write_text("\n".join(settings))
    address = Path("frames.html").resolve().as_uri()
    command = ["timeout", "120", FIREFOX, "--headless", "--offline", "--no-remote", "--profile", "profile", address]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as firefox:
        printed = next((line for line in firefox.stdout if line.startswith("FAULTS ")), "FAULTS null")
        firefox.terminate()
    assert json.loads(printed.removeprefix("FAULTS ")) == []
