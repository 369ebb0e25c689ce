"""The served page and the report, in a real browser."""

import shutil

import pytest
from selenium.webdriver import Keys

import part_mm
from part_mm.datasets.decision_table import read_decisions
from part_mm.server.app import make_app
from part_mm.server.session import ReviewSession
from tests.browser import serving, start_browser
from tests.helpers import write_tinted, write_week


@pytest.fixture
def browser():
    with start_browser() as started:
        started.set_width(1280)
        yield started


def test_from_a_dropped_photograph_through_review_to_an_update(tiny, browser, tmp_path):
    wrong = write_week(tmp_path)
    model = part_mm.fit("photos", backbone=tiny, parts=0).checkpoint

    def decided():
        return [(d.action, d.path, d.label) for d in read_decisions(tmp_path / "photos/part_mm_decisions.csv")]

    with serving(make_app(ReviewSession(model, "photos", "new"))) as address:
        browser.get(address)
        browser.drop(min(tmp_path.glob("photos/train/<b>violet/*")))
        browser.until("article h2", "<b>violet")
        browser.until(".why h3", "Why <b>violet rather than")
        assert (len(browser.all("article figure img")), browser.all("main b")) == (6, [])
        browser.drop(tmp_path / "new/stripes/0.png")
        browser.until("article h2", "unknown")

        browser.one("[href='#review']").send_keys(Keys.ENTER)
        browser.until("#review-tab h2", "Labelled green, but looks like blue")
        browser.press("x")
        browser.until("#message", f"Left out {wrong}")
        assert decided() == [("exclude", wrong, "")]
        browser.until("#review-tab h2", "No likely wrong labels are left")
        browser.press("u")
        browser.until("#review-tab h2", "Labelled green, but looks like blue")
        browser.press("a")
        browser.until("#message", "as blue")
        assert decided() == [("label", wrong, "blue")]

        browser.one("[href='#label']").send_keys(Keys.ENTER)
        browser.until("#label-tab h3", "Group 1: 6 photographs")
        browser.set_width(360)
        assert not browser.overflows()
        browser.press("g")
        browser.until("#naming span", "The class of 6 photographs")
        browser.press("stripes", Keys.ENTER)
        browser.until("#message", "Labelled 6 photographs as stripes")

        browser.one("[href='#update']").send_keys(Keys.ENTER)
        browser.until("#update-tab p", "your 7 decisions")
        browser.press("f")
        browser.until("#update-tab p", "6 photographs added, 0 removed, 1 relabelled. New classes: stripes.")
        browser.press("k")
        browser.until("#model", "photos_2/model.pth")
        browser.drop(tmp_path / "new/stripes/0.png")
        browser.until("article h2", "stripes")
        assert browser.errors() == []

        browser.drop(tmp_path / "new/notes.jpg")
        browser.until("article .error", "an empty file")
    assert model.exists()


def test_the_reports_matrix_opens_its_photographs_and_they_enlarge(fitted, tinted, browser, tmp_path):
    shutil.copytree(tinted / "test", "scored")
    write_tinted(tmp_path, dict(scored=1), {"red": (170, 0, 0)}, first_seed=700)  # a blue one, filed as red
    figures = part_mm.report(fitted.checkpoint, "scored", "out")
    by_class = {row["class"]: (row["recall"], row["precision"]) for row in figures["recall"]}
    assert [*by_class["red"], *by_class["blue"]] == pytest.approx([500 / 6, 100, 100, 500 / 6])
    assert [each["path"] for each in figures["likely_wrong_labels"]] == ["red/700.png"]
    browser.get((tmp_path / "out/report.html").as_uri())
    browser.one("[aria-label='1 of red taken for blue']").click()
    browser.until("dialog[open] figcaption", "red/700.png")
    browser.one("dialog[open] .zoom").click()
    browser.until("#large p", "red/700.png")
    browser.set_width(360)
    assert (browser.overflows(), browser.errors()) == (False, [])
