"""What the report, the guide and an explanation say to a person."""

import base64
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from matplotlib.text import Text
from selenium.webdriver import ActionChains

import part_mm
from part_mm.photos.images import read_image, write_image
from part_mm.workbench.demo_birds import draw_bird
from part_mm.workbench.explanation.regions import patch_regions
from part_mm.workbench.overlays import draw_part_map, part_colour
from part_mm.workbench.pages import report, sheets
from part_mm.workbench.recognizers.part_maps import crop_part
from tests.box_files import rows_of
from tests.helpers import TINTS, edited, photo, write_tinted

LONG = {name: f"Mercedes-Benz_Sprinter_Van_with_a_long_wheelbase_in_{name}" for name in TINTS}
SPACED = {name: long_name.replace("_", " ") for name, long_name in LONG.items()}


@pytest.fixture
def misfiled(fitted, tinted):
    """A model with long names, and new photographs of which 30 blue ones are filed as red."""
    shutil.copytree(tinted / "test", "scored")
    write_tinted(Path(), dict(scored=30), {"red": TINTS["blue"]}, first_seed=700)
    for name, long_name in LONG.items():
        Path("scored", name).rename(Path("scored", long_name))
    return edited(fitted.checkpoint, classes=list(LONG.values()))


def test_the_report_opens_with_words_and_cuts_nothing_short(misfiled, browser, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "PICTURED_LABELS", 26)
    figures = part_mm.report(misfiled, "scored", "out")
    by_class = {row["class"]: (row["recall"], row["precision"]) for row in figures["recall"]}
    assert [*by_class[LONG["red"]], *by_class[LONG["blue"]]] == pytest.approx([100 / 7, 100, 100, 100 / 7])
    browser.get((tmp_path / "out/report.html").as_uri())

    summary = browser.one("#summary").text
    assert all(words in summary for words in ("accuracy is 40.0%", "expect", f"worst class is {SPACED['red']}"))
    assert "The shoots differ" in browser.one(".warning").text
    assert ("30 likely wrong labels" in browser.one("#next").text, "serve" in browser.one("#next").text) == (
        True,
        False,
    )
    assert browser.one(".classes tr:nth-child(2)").text == f"{SPACED['red']} 14% 5 of 35\n100% 5 of 5"
    assert browser.is_in_view(browser.one("#classes"))
    assert all(browser.all(link.get_attribute("hash")) for link in browser.all("nav a"))

    listed = rows_of(
        base64.b64decode(browser.one("#wrong-labels-file").get_attribute("href").split(",")[1]).decode("utf-8-sig")
    )
    assert sorted(Path(row["path"]).stem for row in listed) == [str(seed) for seed in range(700, 730)]
    doubted = [caption.text for caption in browser.all("#wrong-labels ~ .photos figcaption")]
    assert (browser.one("#wrong-labels").text, len(doubted)) == ("Likely wrong labels: 30", 26)
    assert all("new photograph" in caption for caption in doubted)

    browser.click(f"[aria-label='30 of {SPACED['red']} taken for {SPACED['blue']}']")
    assert [image.get_property("naturalWidth") for image in browser.all("dialog[open] .zoom img")] == [64] * 30
    names = browser.all("dialog[open] figcaption")
    last_name = names[-1].text
    ActionChains(browser).click_and_hold(names[0]).move_by_offset(-85, 0).release().perform()
    browser.click("dialog[open] .zoom")  # It is still open.
    browser.click("#large [value='-1']")
    assert all(words in browser.one("#large").text for words in ("30 of 30", "taken for", last_name))
    ActionChains(browser).move_to_element_with_offset(browser.one("#large"), -520, 0).click().perform()
    browser.until_gone("#large[open]")
    assert len(browser.all("dialog[open]")) == 1
    browser.back()
    browser.until_gone("dialog[open]")

    browser.set_width(200)
    row_names = browser.all(".matrix tbody th")
    assert [name.text.rsplit(maxsplit=1)[0] for name in row_names] == list(SPACED.values())
    assert browser.execute_script(
        "const area = arguments[0]; area.scrollLeft = 99; return area.scrollLeft", browser.one(".scroll")
    )
    assert row_names[0].location["x"] == browser.one(".scroll").location["x"]
    browser.set_width(390)
    assert min(cell.size["width"] for cell in browser.all(".classes td:first-child")) > 130
    assert (browser.overflows(), browser.errors()) == (False, [])


def test_the_reports_shares_are_what_predict_does(fitted_on_overlapping, overlapping, monkeypatch):
    monkeypatch.setattr("part_mm.workbench.reporting.findings.PRECISIONS", (0.6, 0.99))
    model = part_mm.load_model(fitted_on_overlapping.checkpoint)
    model.head.unknown_below = 0.2
    figures = part_mm.report(model, overlapping, "out")
    for row in figures["calibration"]["thresholds"]:
        found = part_mm.predict(model, overlapping / "test", threshold=row["threshold"])
        assert row["answered"] == pytest.approx(100 * np.mean([each.label in model.card.classes for each in found]))
    assert figures["calibration"]["thresholds"][0]["answered"] < 100

    reached, too_high = figures["acceptance"]["levels"]
    accepted = [each for each in part_mm.predict(model, overlapping / "test", precision=0.6) if each.accepted]
    assert reached["accepted"] == pytest.approx(100 * len(accepted) / 40)
    assert reached["right"] == pytest.approx(100 * np.mean([each.label == each.site for each in accepted]))
    assert "299" in too_high["why_not"]
    assert reached["never_accepted"] == sorted(set(model.card.classes) - {each.label for each in accepted})


def test_the_report_gives_each_photograph_one_guess(fitted_on_overlapping, overlapping):
    model = fitted_on_overlapping.checkpoint
    figures = part_mm.report(model, overlapping, "report")
    answers = {each.path: each.top[0][0] for each in part_mm.predict(model, overlapping / "test")}
    doubted = [wrong for wrong in figures["likely_wrong_labels"] if wrong["split"] == "test"]
    assert [wrong["suggested"] for wrong in doubted] == [answers[str(overlapping / wrong["path"])] for wrong in doubted]
    assert len(doubted) > 3


def test_classes_without_a_scored_photograph_are_named(fitted, tinted, cli):
    shutil.copytree(tinted / "test/red", "scored/test/red")
    shutil.copytree(tinted / "test/blue", "scored/test/blue")
    printed = cli("report", fitted.checkpoint, "--data-root", "scored", "--out", "out")
    page = Path("out/report.html").read_text()
    assert [text.count("green, yellow") for text in (printed, page)] == [1, 1]
    assert [words in page for words in ("no mistake", "shoots differ", "wrong label below")] == [False] * 3


@pytest.mark.parametrize("tinted_part", ["middle", "edges"])
def test_the_report_says_when_the_surroundings_decide(tiny, tinted, tinted_part):
    for seed, path in enumerate(sorted(tinted.glob("*/*/*.png"))):
        inside, outside = read_image(path), photo(1000 + seed) // 3 + np.uint8(70)
        if tinted_part == "edges":
            inside, outside = outside, inside
        outside[10:38, 13:51] = inside[10:38, 13:51]
        write_image(Path("data", path.relative_to(tinted)), outside)
    model = part_mm.fit("data", backbone="tiny-dino", parts=0).checkpoint
    part_mm.report(model, "data", "out")
    assert ("learned the surroundings" in Path("out/report.html").read_text()) == (tinted_part == "edges")


def test_a_report_sends_nobody_to_a_guide_without_parts_or_of_another_model(
    fitted, fitted_on_overlapping, tinted, overlapping, cli
):
    assert "Parts were switched off" in cli("guide", fitted.checkpoint, "--out", "guide")
    pages = "".join(page.read_text() for page in Path("guide").glob("*.html"))
    assert ("Parts were switched off" in pages, re.search("(?i)no (single )?part tells", pages)) == (True, None)

    part_mm.report(fitted.checkpoint, tinted, "report")
    assert "guide" not in re.sub(
        "(?s)<script.*</script>", "", Path("report/report.html").read_text()
    )  # It has no parts.
    with pytest.raises(part_mm.PartError, match="no guide of this model"):
        part_mm.report(fitted_on_overlapping.checkpoint, overlapping, "report", guide="guide")


def test_the_deciding_part_is_outlined_in_the_photograph_and_in_its_crop():
    image, labels = np.full((640, 640, 3), 120, np.uint8), np.zeros((640, 640), np.uint8)
    labels[100:300, 100:300], labels[400:600, 400:600] = 1, 2
    picture = draw_part_map(image, labels, deciding=2)
    assert (picture[400, 500].min(), picture[500, 500].tolist()) == (255, [120] * 3)
    assert picture[90:310, 90:310].min(2).max() < 200
    numbered = draw_part_map(image, labels, numbered=True, deciding=2)
    changed = np.argwhere((numbered != picture).any(2)[320:]) + np.array([320, 0])
    assert 370 < changed[:, 0].min() < changed[:, 0].max() < 410  # Its number is on its upper edge.
    crop = crop_part(image, labels, 2, side=260)  # The part then has its own size, from pixel 30 on.
    assert (crop[30, 130].min() > 220, crop[130, 130].tolist(), crop[10, 130].tolist()) == (True, [120] * 3, [120] * 3)


def test_for_and_against_have_colours_of_their_own():
    for colour in sheets.FOR, sheets.AGAINST:
        bgr = np.array(list(bytes.fromhex(colour[1:]))[::-1])
        assert min(np.linalg.norm(bgr - part_colour(part)) for part in range(1, 33)) > 60


def test_a_wing_bar_falls_into_one_small_patch_and_no_patch_is_called_background(trained):
    random = np.random.default_rng(0)
    for _ in range(8):
        bird = draw_bird("red-billed white-barred", random)
        labels, bar = patch_regions(bird), bird.min(2) > 215
        patch = labels == np.bincount(labels[bar]).argmax()
        assert (patch[bar].mean() > 0.5, patch.mean() < 0.15) == (True, True)
    (explained,) = part_mm.explain(trained.checkpoint, bird, channels="BGR")
    assert (explained.sheet, list(Path().iterdir())) == (None, [])
    assert (explained.evidence.shares[0], explained.evidence.labels.min()) == (0, 1)


def test_no_words_run_off_an_explanations_sheet(trained):
    bird = draw_bird("red-billed white-barred", np.random.default_rng(0))
    figure = part_mm.explain(trained.checkpoint, bird, channels="BGR")[0].figure()
    figure.draw_without_rendering()
    extents = [text.get_window_extent() for text in figure.findobj(Text) if " " in text.get_text()]
    assert len(extents) > 12
    assert all(extent.x0 >= 0 and extent.x1 <= figure.bbox.width for extent in extents)
