"""The served page, in a real browser."""

import shutil
from pathlib import Path

import pytest
from selenium.webdriver import ActionChains, Keys

import part_mm
from part_mm.datasets.decision_table import read_decisions
from part_mm.server.app import make_app
from part_mm.server.session import ReviewSession
from tests.browser import serving
from tests.helpers import edited, free_port, write_tinted
from tests.season import HEIGHT, LEFT, RIGHT, WIDTH, write_scene

WRONG = "train/green/wrong.png"


def decided():
    return [(d.action, d.path, d.label) for d in read_decisions(Path("photos/part_mm_decisions.csv"))]


def app(model, data_root="photos", new="new"):
    return make_app(ReviewSession(model, data_root, new))


def test_from_a_dropped_photograph_through_review_to_an_update(week, browser, tmp_path):
    with serving(app(week)) as address:
        browser.get(address)
        browser.drop(min(tmp_path.glob("photos/train/<b>violet/*")))
        browser.until("article h2", "<b>violet")
        browser.until(".why h3", "Why <b>violet rather than")
        browser.until(".why p", "Parts were switched off")
        assert (len(browser.all("article figure img")), browser.all("h2 b, h3 b")) == (6, [])
        browser.drop(tmp_path / "new/stripes/0.png")
        browser.until("article h2", "unknown")

        browser.open_tab("review")
        browser.until("#review-tab h2", "Labelled green, but looks like blue")
        browser.press("x")
        browser.until("#message", f"Left out {WRONG}")
        assert decided() == [("exclude", WRONG, "")]
        browser.until("#review-tab h2", "No likely wrong labels are left")
        browser.press("u")
        browser.until("#review-tab h2", "Labelled green, but looks like blue")
        browser.press("a")
        browser.until("#message", "as blue")
        assert decided() == [("label", WRONG, "blue")]

        browser.open_tab("label")
        browser.until("#label-tab h3", "Group 1: 6 photographs")
        browser.set_width(360)
        assert not browser.overflows()
        browser.press("g")
        browser.until("#naming span", "The class of 6 photographs")
        browser.press("stripes", Keys.ENTER)
        browser.until("#question", "There is no class stripes yet")
        browser.press(Keys.ENTER)
        browser.until("#message", "Labelled 6 photographs as stripes")

        browser.open_tab("update")
        browser.until("#update-tab p", "your 7 decisions")
        browser.press("f")
        browser.until("#update-tab p", "6 photographs added, 0 removed, 1 relabelled. New classes: stripes.")
        browser.press("k")
        browser.until("#model", "photos_2/model.pth")
        browser.drop(tmp_path / "new/stripes/0.png")
        browser.until("article h2", "stripes")
        assert [error for error in browser.errors() if "409" not in error] == []
        assert "Why" not in browser.all("article")[1].text  # the one that was unknown
    assert week.exists()


def test_a_slip_can_be_put_right(week, browser):
    with serving(app(week)) as address:
        browser.get(address + "#label")
        browser.until("#label-tab h3", "Group 1: 6 photographs")
        browser.click("input[aria-label='new/stripes/2.png']")
        ActionChains(browser).click(browser.one(".choice button")).pause(0.25).click().perform()
        browser.until("#message", "Labelled new/known")
        browser.press("r")
        browser.until("#naming span", "The class of new/known")
        browser.press("yelow", Keys.ENTER)
        browser.until("#question", "Did you mean yellow?")
        browser.press(Keys.ENTER)
        browser.until("#message", "as yellow")
        assert len(decided()) == 2

        browser.press("g")
        browser.until("#naming span", "The class of 5 photographs")
        browser.press("red", Keys.ENTER)
        browser.until("#message", "Labelled 5 photographs as red")
        assert "../new/stripes/2.png" not in [path for _, path, _ in decided()]

        first_window = browser.current_window_handle
        browser.switch_to.new_window("tab")
        browser.get(address + "#review")
        browser.until("#review-tab h2", "Labelled green")
        browser.press("u")
        browser.until("#error", "This window has nothing to undo")
        browser.press("x")
        browser.until("#message", "Left out")
        browser.switch_to.window(first_window)
        browser.press("u")
        browser.until("#message", "Took back: Labelled 5 photographs as red")
        assert [action for action, *_ in decided()] == ["label", "label", "exclude"]

        browser.open_tab("history")
        browser.until("#history-tab h2", "1 to 3 of 3")
        browser.click("#history-tab article:last-of-type button")
        browser.until("#history-tab h2", "1 to 2 of 2")
        assert [(action, label) for action, _, label in decided()] == [("label", "yellow"), ("exclude", "")]


def test_the_page_follows_the_server_through_a_restart(week, browser):
    port = free_port()
    shutil.rmtree("new")
    Path("new").mkdir()
    with serving(app(week), port) as address:
        browser.get(address + "#label")
        browser.until("#label-tab h2", "No familiar photographs are left")
        write_tinted(Path("new"), dict(later=2), first_seed=500)
        browser.until("#label-tab h2", "Which class is this?")
        browser.press("1")
        browser.until("#message", "Labelled")
        browser.open_tab("update")
        browser.until("#update-tab summary", "has not learned 1 change")
        browser.press("f")
        browser.until("#update-tab h2", "Accuracy")
        browser.press("k")
        browser.until("#model", "photos_2/model.pth")
    browser.until("#offline", "The server does not answer")

    shutil.rmtree("new/later")
    with serving(app(week), port):
        browser.until("#model", "photos/model.pth")
        browser.until("#notices", "1 decision lapsed")
        assert browser.one("#offline").text == ""
        browser.click("#notices button")
        browser.until("#model", "photos_2/model.pth")


def test_a_dropped_folder_is_tried_and_its_errors_stay_in_view(week, browser, tmp_path):
    with serving(app(week)) as address:
        browser.get(address)
        browser.set_width(390, 600)
        browser.drag_in(tmp_path / "new")
        browser.until("#error", "1 of 15 failed. Cannot read notes.jpg: an empty file")
        assert len(browser.all("article h2")) == 14
        browser.execute_script("scrollTo(0, 3000)")
        assert (browser.is_in_view(browser.one("#error")), browser.one("#error").aria_role) == (True, "alert")
        browser.drop(tmp_path / "new/stripes/0.png")
        browser.until("#message", "0.png: unknown")
        assert browser.is_in_view(browser.one("article h2"))


def test_a_checklist_and_a_box_on_the_try_tab(week, browser):
    write_scene("scene.png", {LEFT: "red", RIGHT: "blue"})
    config = part_mm.load_model(week).card.config
    config["model"]["head"]["unknown_below"] = 0
    with serving(app(Path(edited(week, config=config)), None, None)) as address:
        browser.get(address)
        browser.click("#options summary")
        browser.one("#only").send_keys("red\ngreen")
        browser.one("#precision").send_keys("90")
        browser.drop(Path("scene.png"))
        browser.until("article h2", "")
        picture = browser.one(".framed img")
        scale = picture.size["height"] / HEIGHT
        x, y, width, height = RIGHT
        drag = ActionChains(browser).move_to_element_with_offset(
            picture, (x - WIDTH / 2) * scale, (y - HEIGHT / 2) * scale
        )
        drag.click_and_hold().move_by_offset(width * scale, height * scale).release().perform()
        browser.until("article", "A box in scene.png")
        words = browser.one("article").text
        assert all(part in words for part in ("Perhaps", "Your list rules out blue", "is for a person to check"))


@pytest.fixture
def with_parts(tiny, tinted, monkeypatch):
    monkeypatch.setattr("part_mm.fitting.finding_parts.STEADY", 0)  # Random weights find no steady parts.
    shutil.copytree(tinted, "photos")
    for folder in list(Path("photos").glob("*/*")):
        folder.rename(folder.with_name(f"Mercedes-Benz Sprinter Van 2012 in {folder.name}"))
    return part_mm.fit("photos", backbone="tiny-dino", parts=2).checkpoint


def test_parts_are_named_on_the_page_and_a_phone_has_room_for_names_and_crops(with_parts, browser):
    with serving(app(with_parts, "photos", None)) as address:
        browser.get(address)
        browser.set_width(390)
        browser.drop(min(Path("photos").glob("train/*red/*")))
        browser.until(".crops figcaption", "The nearest in Mercedes")
        assert min(crop.size["width"] for crop in browser.all(".crops img")) > 100
        assert min(name.size["width"] for name in browser.all(".pair > div > .bars > :first-child")[:1]) > 150
        assert not browser.overflows()

        browser.click("#parts summary")
        for field, name in zip(browser.all("#parts input"), ["bonnet", "<i>wheel"], strict=True):
            field.send_keys(name)
        browser.press(Keys.ENTER)
        browser.until(".why .bars", "<i>wheel")
    assert part_mm.load_model(with_parts).card.part_names == ["bonnet", "<i>wheel"]
