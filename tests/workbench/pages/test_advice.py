"""In a browser: what the report and the guide advise is true of their figures, and their commands and links work."""

import base64
import json
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.wait import WebDriverWait

import part_mm
from part_mm.workbench.explanation import guide
from part_mm.workbench.pages.guide import file_name
from part_mm.workbench.reporting import findings
from tests import box_files
from tests.helpers import OVERLAPPING

LONG = {name: name.ljust(50, "w") for name in OVERLAPPING}
ONE_OF_SEVERAL = re.compile(r"(?<![\d.,])\b1 (\w+ )?(photo|photograph|file|group|label)s\b")


def open_page(browser, path):
    browser.get(Path(path).absolute().as_uri())
    assert not ONE_OF_SEVERAL.search(browser.one("body").text)
    assert (browser.overflows(), browser.errors()) == (False, [])


def run_printed(cli, element, **filled_in):
    program, *words = shlex.split(element.text)
    assert program == "part-mm"
    return cli(*(filled_in.get(word, word) for word in words))


def accepted_rows():
    rows = box_files.rows_of(Path("predictions.csv").read_text())
    return [row for row in rows if row["accepted"].lower() in ("true", "yes")]


def test_the_advice_follows_the_figures_and_its_command_runs_for_each_kind_of_model(
    fitted_on_overlapping, trained_on_overlapping, overlapping, browser, cli, monkeypatch
):
    def advice(model, data=overlapping):
        part_mm.report(model, data, "out")
        open_page(browser, "out/report.html")
        return browser.one(".advice").text

    monkeypatch.setattr("part_mm.workbench.explanation.background.SAMPLE", 0)
    fitted, test = fitted_on_overlapping.checkpoint, overlapping / "test"
    said = advice(fitted)
    answers = part_mm.predict(fitted, test)
    unknown = sum(answer.label == "unknown" for answer in answers)
    right = sum(answer.label == answer.site for answer in answers)
    assert right < sum(answer.best_guess == answer.site for answer in answers)
    assert re.search(
        rf"for {unknown} photographs?, so its label is right for {right / 40:.1%}", browser.one("#summary").text
    )

    # None of the usual precisions can be promised, so the page gives the highest that can.
    most = int(re.search(r"can promise is (\d+)% right", said)[1])
    with pytest.raises(part_mm.PartError):
        part_mm.predict(fitted, test, precision=(most + 1) / 100)
    assert "The line reaches 90% on these photographs, but" in browser.one("#refused").text
    link = browser.one("[data-downloads]")
    Path(link.get_attribute("download")).write_bytes(base64.b64decode(link.get_attribute("href").split(",")[1]))
    run_printed(cli, browser.one(".advice .command"), PHOTOGRAPHS=test)
    assert f"--precision {most / 100} accepts {len(accepted_rows())} of 40 photographs" in said

    monkeypatch.setattr(findings, "PRECISIONS", (0.5, 0.99))
    found = {str(path.relative_to(overlapping)): [(30, 30, 260, 180)] for path in overlapping.glob("*/*/*.png")}
    boxes = box_files.megadetector(found)
    boxed = part_mm.fit(overlapping, "boxed", backbone="tiny-dino", parts=0, reading=dict(boxes=boxes)).checkpoint
    for model in trained_on_overlapping.checkpoint, boxed:
        said = advice(model)
        run_printed(cli, browser.one(".advice .command"), PHOTOGRAPHS=test, BOXES=boxes)
        right = sum(Path(row["path"]).parent.name == row["label"] for row in accepted_rows())
        assert said.startswith("Recommended, for 50% right.")
        assert f"accepts {len(accepted_rows())} of 40 photographs, with {right} right." in said
        assert ("margin is on purpose" in said, "always" in said) == (True, False)

    said = advice(part_mm.fit(classes=list(OVERLAPPING), backbone="tiny-siglip").checkpoint, test)
    assert ("can promise no precision" in said, browser.all(".advice .command")) == (True, [])

    shutil.copytree(test / "teal", "elsewhere/rust")  # where the promise does not hold
    Path("elsewhere/rust/bad.jpg").touch()
    said = advice(fitted, "elsewhere")
    assert (said.startswith("Have a person check"), "under the 50% that was asked for" in said) == (True, True)
    assert ("margin" in said, browser.all(".advice .command")) == (False, [])
    assert "1 file could not be read" in browser.one("details.warning").text


def test_a_guides_links_outlive_writing_it_again_and_its_pages_fit_a_phone(
    tiny, overlapping, browser, cli, monkeypatch
):
    monkeypatch.setattr("part_mm.workbench.fitting.finding_parts.STEADY", 0)  # Random weights find no steady parts.
    monkeypatch.setattr("part_mm.workbench.explanation.background.SAMPLE", 0)
    monkeypatch.setattr(guide, "MOST_OF_A_CLASS", 6)
    data = shutil.copytree(overlapping, Path("my data"))
    for path in sorted(data.glob("test/teal/*"))[:6]:  # so that test and training rank the pairs differently
        path.rename(data / "test/olive" / f"teal {path.name}")
    for folder in list(data.glob("*/*")):
        folder.rename(folder.with_name(LONG[folder.name]))
    model = part_mm.fit(data, "my model", backbone="tiny-dino", parts=2).checkpoint
    data = data.rename("moved data")

    browser.set_width(360)
    confused = [pair["classes"] for pair in part_mm.report(model, data, "my report")["confused_pairs"]]
    open_page(browser, "my report/report.html")
    run_printed(cli, browser.one("#pairs + p .command"))
    written = [pair["classes"] for pair in json.loads(Path("my report/guide/guide.json").read_text())["pairs"]]
    assert (written[: len(confused)], len(confused) > 1) == (confused, True)
    open_page(browser, "my report/guide/index.html")
    part_mm.report(model, data, "my report")

    for opener, close in (
        ("#pairs ~ .photos .zoom", lambda: browser.press(Keys.ESCAPE)),
        ("#pairs ~ .photos .zoom", browser.back),
        (".matrix button", lambda: browser.press(Keys.ENTER)),
    ):
        browser.get("about:blank")  # After a reload, Chromium would not jump to the heading.
        open_page(browser, "my report/report.html")
        browser.one("nav [href='#calibration']").send_keys(Keys.ENTER)
        browser.click(opener)
        before = browser.execute_script("return scrollY"), browser.one(opener)
        dialog = browser.one("dialog[open]")
        assert dialog.get_property("scrollWidth") == dialog.get_property("clientWidth")
        close()
        WebDriverWait(browser, 40, 0.05).until_not(lambda _: browser.execute_script("return history.state"))
        browser.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")
        assert (browser.execute_script("return scrollY"), browser.switch_to.active_element) == before

    links = [Path(url2pathname(urlparse(link.get_attribute("href")).path)) for link in browser.all("h3 a")]
    first, second = confused[-1]
    flags = "--data-root", data, "--out", "my report/guide", "--pairs", 0, "--label", second.upper(), "--versus", first
    cli("guide", model, *flags)
    for link, (a, b) in zip(links, confused, strict=True):
        open_page(browser, link)
        assert browser.one("h1").text == f"{a} or {b}?"

    judge_part = guide.judge_part
    for judged, finding, step in (
        (lambda *a: replace(judge_part(*a), accuracy=55.0), "55% right, where tossing", "check the labels"),
        (lambda *a: replace(judge_part(*a), accuracy=80.0, low=45.0), "80% right, which on so few", "rule out luck"),
        (lambda *a: None, "too few photographs", "at least 5 of each class"),
    ):
        monkeypatch.setattr(guide, "judge_part", judged)
        cli("guide", model, *flags)
        open_page(browser, links[-1])
        assert (finding in browser.one("#finding").text, step in browser.one("#next").text) == (True, True)
        assert [len(row.find_elements("tag name", "img")) for row in browser.all(".crops")] == [5] * 4
    run_printed(cli, browser.one("#next .command"), PHOTOGRAPH=overlapping / "test/rust/0.png")
    assert json.loads(Path("why/0.explained.json").read_text())["versus"] == second


def test_a_pages_name_depends_on_its_two_classes_alone():
    pairs = [("a b", "c"), ("a", "b c"), ("A b", "c"), ("鴉", "鳩"), ("鴉", "鷹"), ("x" * 300, "y"), ("x" * 301, "y")]
    names = [file_name(pair) for pair in pairs]
    assert len({name.lower() for name in names}) == len(pairs)
    assert names == [file_name(pair[::-1]) for pair in pairs]
    assert all(re.fullmatch(r"\w[\w-]{7,70}\.html", name, re.ASCII) for name in names)
