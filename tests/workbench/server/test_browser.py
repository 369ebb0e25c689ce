"""The served page, in a real browser."""

import shutil
from pathlib import Path

import pytest
from selenium.webdriver import ActionChains, Keys

import part_mm
from part_mm.workbench.server.app import make_app
from part_mm.workbench.server.decision_log import Request
from part_mm.workbench.server.session import ReviewSession
from part_mm.workbench.tables.decision_table import read_decisions
from tests.box_files import HEIGHT, LEFT, RIGHT, WIDTH, write_scene
from tests.browser import serving
from tests.helpers import edited, free_port, write_tinted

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
        browser.until("article h2", "Unknown")

        browser.open_tab("review")
        browser.until("#review-tab h2", "Labelled green, but looks like blue")
        browser.press("x")
        browser.until("#message", f"Left out {WRONG}")
        assert decided() == [("exclude", WRONG, "")]
        browser.until("#review-tab h2", "No doubted labels are left")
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
        browser.click(".follow-up button")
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
        with browser.double_click(".choice button"):
            browser.until("#label-tab p", "It is 1 of 7")
        browser.press("r")
        browser.until("#naming span", "The class of new/known")
        browser.press("yelow")
        with browser.double_click("#naming .main"):
            browser.until("#question", "Did you mean yellow?")
        assert len(decided()) == 1
        browser.click(".follow-up .main")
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
        browser.click("#history-tab article:last-of-type [aria-label^=Undo]")
        browser.until("#history-tab h2", "1 to 2 of 2")
        assert [(action, label) for action, _, label in decided()] == [("label", "yellow"), ("exclude", "")]


LOSE_A_REPLY = """const fetchOnce = fetch;
window.fetch = async (path, options) => {
  const response = await fetchOnce(path, options);
  if (path !== "api/decide") return response;
  window.fetch = fetchOnce;
  throw new TypeError("Failed to fetch");
};"""


def test_history_changes_finds_and_enlarges_and_a_lost_reply_is_what_u_takes_back(week, browser):
    with serving(app(week)) as address:
        browser.get(address + "#label")
        browser.until("#label-tab h3", "Group 1: 6 photographs")
        browser.press("g")
        browser.until("#naming span", "The class of 6 photographs")
        browser.press("red", Keys.ENTER)
        browser.until("#message", "Labelled 6")
        browser.execute_script(LOSE_A_REPLY)
        browser.press("x")
        browser.until("#error", "may or may not be saved")
        browser.press("u")
        browser.until("#message", "Took back: Left out new/known")
        assert len(decided()) == 6

        browser.set_width(390)
        browser.open_tab("history")
        browser.until("#history-tab p", "Labelled 6 photographs as red")
        browser.click("#history-tab .zoom")
        browser.press(Keys.ARROW_RIGHT)
        browser.until("#large", "new/stripes/1.png")
        browser.back()
        browser.click("[aria-label='Undo: Labelled new/stripes/1.png as red']")
        browser.until("#message", "It is now waiting for a class")
        browser.until("#history-tab p", "Labelled 5 photographs as red")
        browser.click("[aria-label^='Change all']")
        browser.until("#naming span", "The class of 5 photographs")
        browser.press("blue", Keys.ENTER)
        browser.until("#history-tab figcaption", "Decided again later: now labelled blue")
        browser.one("#search").send_keys("BLUE 3.png")
        browser.until("#history-tab p", "Labelled new/stripes/3.png as blue")
        browser.until("#history-tab h2", "1 to 1 of 1")
        assert (browser.overflows(), browser.errors()) == (False, [])


def test_after_an_update_review_starts_at_the_worst_and_what_turned_has_its_answers(
    fitted_on_overlapping, overlapping, browser
):
    shutil.copytree(overlapping, "photos")
    with serving(app(Path(shutil.copy(fitted_on_overlapping.checkpoint, ".")), "photos", None)) as address:
        browser.get(address + "#review")
        browser.until("#review-tab p", "It is 1 of")
        browser.press(Keys.ARROW_RIGHT, Keys.ARROW_RIGHT)
        browser.until("#review-tab p", "It is 3 of")
        for path in sorted(Path("photos/train/olive").iterdir())[3:]:
            path.unlink()
        browser.open_tab("update")
        browser.until("#update-tab h2", "Update the model")
        browser.press("f")
        browser.until("#update-tab h3", "Right before, and wrong now")

        def last_figure(tab):
            figure = tab.find_elements("css selector", ".strip")[-1].find_element("css selector", "figure")
            return figure.find_element("css selector", "img").get_attribute("alt"), figure.text

        path, caption = browser.act_on("#update-tab", last_figure)
        file = Path("photos", path)
        models = "model.pth", "work_dirs/photos/model.pth"
        before, now = (part_mm.predict(model, file)[0].top[0][0] for model in models)
        assert caption.splitlines() == [file.parent.name, f"Before: {before}", f"Now: {now}"]
        browser.press("k")
        browser.until("#model", "photos/model.pth")
        browser.open_tab("review")
        browser.until("#review-tab p", "It is 1 of")


def test_a_model_from_names_alone_is_tried_labelled_and_updated(tiny, browser):
    write_tinted(Path(), dict(new=2))
    first = part_mm.fit(classes=["red", "green", "blue", "yellow"], backbone=tiny).checkpoint
    with serving(app(first, None)) as address:
        browser.get(address + "#update")
        browser.until("#update-tab h2", "Update the model")
        browser.press("f")
        browser.until("#error", "Label some photographs first")
        browser.drop(min(Path("new/red").iterdir()))
        browser.until("article", "by their names alone")
        browser.until("article", "cannot notice a photograph that is of none of its classes")
        browser.enter("#options summary")
        browser.until("#suggested", "cannot promise any percentage")
        browser.until(".why h3", "rather than")
        browser.open_tab("label")
        browser.until("#label-tab p", "1 of 8")
        browser.press("1")
        browser.until("#label-tab p", "1 of 7")
        browser.open_tab("update")
        browser.until("#update-tab summary", "has not learned 1 change")
        browser.press("f")
        browser.until("#update-tab p", "1 photograph added")
        browser.press("k")
        browser.until("#model", "names_2/model.pth")
        browser.open_tab("label")
        browser.until("#label-tab p", "1 of 7")
        assert browser.one("#label-tab h2").text == "Which class is this?"  # One photograph makes no other unusual.

    restarted = ReviewSession(Path("work_dirs/names_2/model.pth"), new="new")
    (action,) = restarted.history()["actions"]
    assert (restarted.state()["not_learned"], len(restarted.served.recognizer.classes)) == ([], 4)
    restarted.undo(action["id"])
    again = restarted.decide(Request("dagain1", "label", {action["photographs"][0]["key"]: None}, action["label"]))
    assert again["label"] == action["label"]


def test_the_page_follows_the_server_through_a_restart(week, browser):
    port = free_port()
    shutil.rmtree("new")
    Path("new").mkdir()
    with serving(app(week), port) as address:
        browser.get(address + "#label")
        browser.until("#label-tab h2", "No photographs are left")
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
    browser.drop(min(Path("photos/train/red").iterdir()))
    browser.until("#answers", "as soon as the server is back")

    shutil.rmtree("new/later")
    with serving(app(week), port):
        browser.until("#model", "photos/model.pth")
        browser.until("#notices", "1 decision lapsed")
        browser.until(".why h3", "Why red rather than")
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
        browser.until("#message", "0.png: Unknown")
        assert browser.is_in_view(browser.one("article h2"))


def test_a_checklist_and_a_box_on_the_try_tab(week, browser):
    write_scene("scene.png", {LEFT: "red", RIGHT: "blue"})
    config = part_mm.load_model(week).card.config
    config["model"]["head"]["unknown_below"] = 0
    with serving(app(Path(edited(week, config=config)), None, None)) as address:
        browser.get(address)
        browser.click("#options summary")
        browser.until("#offered", "green")
        browser.one("#only").send_keys("redd, gr")
        assert [offer.text for offer in browser.all("#offered button")] == ["green"]
        browser.click("#offered button")
        browser.one("#percent").send_keys("0.95")
        browser.drop(Path("scene.png"))
        browser.until("#only-said", "The nearest is 'red'")
        browser.until("#percent-said", "from 50 to 99.9.")
        for field, typed in ("#only", "red, green"), ("#percent", "80"):
            browser.one(field).send_keys(Keys.CONTROL, "a", Keys.NULL, typed)
        browser.click("#use-options")
        browser.until("article .checklist", "allows 2 of the 5 classes: green, red")

        browser.until_loaded(".framed img", 1)
        picture = browser.one(".framed img")
        scale = picture.size["height"] / HEIGHT
        x, y, width, height = RIGHT
        drag = ActionChains(browser).move_to_element_with_offset(
            picture, (x - WIDTH / 2) * scale, (y - HEIGHT / 2) * scale
        )
        drag.click_and_hold().move_by_offset(width * scale, height * scale).release().perform()
        browser.until("article", "A box in scene.png")
        words = browser.one("article").text
        assert all(part in words for part in ("that your list rules out", "most of all blue", "To check"))
        assert browser.all("article:first-child .bars.doubtful")

        browser.set_width(390)
        browser.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", dict(enabled=True))
        browser.click("button.touch")
        browser.drag_by_finger(picture)
        browser.until("article:nth-child(3) h2", "")


FAIL_TO_LOAD = """const [selector, done] = arguments;
const fail = (image) => new Promise((onerror) => {
  Object.assign(image, {onerror, loading: "eager", src: `${image.src}&anew`});
});
Promise.all([...document.querySelectorAll(selector)].map(fail)).then(() => done());"""
FAIL_A_CHECK = """const fetchOnce = fetch;
window.fetch = async (path, options) => {
  if (path !== "api/options") return fetchOnce(path, options);
  window.fetch = fetchOnce;
  return new Response("", {status: 500});
};"""


def test_the_try_tab_keeps_its_options_marks_a_batch_and_outlives_a_restart(
    fitted_on_overlapping, overlapping, browser
):
    shutil.copytree(overlapping, overlapping.name)
    model, port = Path(shutil.copy(fitted_on_overlapping.checkpoint, ".")), free_port()  # at another depth
    Path("batch").mkdir()
    for path in sorted(overlapping.glob("test/*/*"))[::3]:
        shutil.copy(path, f"batch/{path.parent.name}{path.name}")
    with serving(app(model, None, None), port) as address:
        browser.get(address)
        browser.set_width(390)
        browser.enter("#options summary")
        browser.paste_cells("#only", "amber\tolive\nrust\n")
        browser.until("#offered", "teal")
        browser.enter("#offered button")
        browser.until_focus_in("#offered")
        browser.until("#suggested button", "Ask for")
        browser.enter("#suggested button")
        percent = browser.one("#percent").get_property("value")
        browser.refresh()
        browser.until("#in-force", f"a checklist of 4, {percent}% right")
        assert browser.all("article") == []

        browser.enter("#options summary")
        browser.execute_script(FAIL_A_CHECK)
        browser.enter("#use-options")
        browser.until("#error", "The options could not be checked")
        browser.drag_in(Path("batch").absolute())
        expected = part_mm.predict(model, "batch", precision=int(percent) / 100)
        accepted = [each.accepted for each in expected]
        assert 0 < sum(accepted) < len(accepted)
        browser.until(".batch", f"{accepted.count(False)} to check, and {sum(accepted)} accepted")
        assert [badge.text == "Accepted" for badge in browser.all(".badge")] == accepted
        for heading, each in zip(browser.all("article h2"), expected, strict=True):
            assert (each.best_guess in heading.text) == (each.doubt != "unknown")
        browser.until(".why > button", "Why?")
        browser.enter(".why > button")
        browser.until_focus_in(".why")
        assert not browser.overflows()

    browser.until("#offline", "The server does not answer")
    browser.execute_async_script(FAIL_TO_LOAD, "article:last-child .six img")
    with serving(app(model, None, None), port):
        browser.until_loaded("article:last-child .six img", 6)


def test_two_live_servers_on_one_model_and_an_earlier_batch(week, browser):
    """The second has no --new, as after a restart. Every action is by the keyboard, which never loses its place."""
    Path("photos/labels.csv").unlink()
    with serving(app(week)) as first:
        browser.get(first + "#label")
        browser.set_width(390)
        browser.until("#label-tab h3", "Group 1: 6 photographs")
        browser.enter("[data-key=ArrowRight]")
        browser.until("#label-tab p", "It is 2 of")
        browser.until_focus_in("[data-key=ArrowRight]")
        browser.enter(".many .zoom")
        browser.until("#large", "1 of 6")
        browser.press(Keys.ESCAPE)
        browser.until_focus_in(".many .zoom")
        browser.enter("[data-key=g]")
        browser.until_focus_in("#naming input")
        browser.press("plum", Keys.ENTER)
        browser.until("#question", "There is no class plum yet")
        browser.enter(".follow-up button")
        browser.until_gone(".many")
        browser.until_focus_in("#label-tab")

        write_tinted(Path("photos"), dict(train=1), first_seed=700)
        Path("photos", WRONG).rename("photos/train/blue/wrong.png")
        shutil.copy(min(Path("photos/test/red").iterdir()), "photos/train/red/of the test.png")
        browser.open_tab("update")
        browser.until("#update-tab h2", "Update the model")
        first_window = browser.current_window_handle
        with serving(app(week, new=None)) as second:
            browser.enter("[data-key=f]")
            browser.until("#update-tab p", "No longer scored, though still in the data: 1 test photograph.")
            browser.until_focus_in("#update-tab")
            assert "has not learned" not in browser.one("#update-tab").text

            browser.switch_to.new_window("tab")
            second_window = browser.current_window_handle
            browser.get(second + "#update")
            browser.until("#update-tab h2", "Accuracy")
            browser.enter("[data-key=k]")
            browser.until("#model", "photos_2/model.pth")
            browser.switch_to.window(first_window)
            browser.until("#notices", "You kept a newer model")
            browser.until_gone("[data-key=d]")
            browser.enter("#notices button")
            browser.until("#model", "photos_2/model.pth")
            browser.until_focus_in("main")

            browser.switch_to.window(second_window)
            browser.open_tab("history")
            browser.until_loaded("#history-tab img", 6)
            browser.enter("[aria-label='Change…: Labelled new/stripes/0.png as plum']")
            browser.until_focus_in("#naming input")
            browser.press("Plum", Keys.ENTER)
            browser.until("#history-tab figcaption", "now labelled Plum")
            browser.until_focus_in("#history-tab article")
            browser.enter("[aria-label='Undo: Labelled new/stripes/5.png as plum']")
            browser.until("#history-tab p", "Labelled 5 photographs as plum")
            browser.until_focus_in("#history-tab article")
            browser.open_tab("label")
            browser.until("#label-tab p", "new/stripes/5.png. It is 1 of 1")
        before = decided()
        browser.press("x")
        browser.until("#error", "That decision was not saved")
        browser.execute_async_script(
            "Promise.all([import('./actions.js'), import('./label.js')])"
            ".then(([actions, label]) => actions.inTurn(label.loadLabel)).then(arguments[0])"
        )  # as a poll that was on its way
        assert "That decision was not saved" in browser.one("#error").text
        assert decided() == before

        browser.switch_to.window(first_window)
        browser.until("#update-tab summary", "has not learned 6 changes")
        browser.enter("[data-key=f]")
        browser.until("#update-tab p", "0 photographs added, 1 removed, 0 relabelled. Renamed plum to Plum.")
        assert not browser.overflows()


@pytest.fixture
def with_parts(tiny, tinted, monkeypatch):
    monkeypatch.setattr("part_mm.workbench.fitting.finding_parts.STEADY", 0)  # Random weights find no steady parts.
    shutil.copytree(tinted, "photos")
    for folder in list(Path("photos").glob("*/*")):
        folder.rename(folder.with_name(f"Mercedes-Benz Sprinter Van 2012 in {folder.name}"))
    return part_mm.fit("photos", backbone="tiny-dino", parts=2).checkpoint


def test_parts_are_named_on_the_page_and_a_phone_has_room_for_names_and_crops(with_parts, browser):
    session = ReviewSession(with_parts, "photos")
    with serving(make_app(session)) as address:
        browser.get(address)
        browser.set_width(390)
        Path("three").mkdir()
        for path in sorted(Path("photos").glob("train/*red/*"))[:3]:
            shutil.copy(path, "three")
        browser.drag_in(Path("three").absolute())
        browser.until("article:nth-of-type(3) .why h3", "Why Mercedes")
        browser.until_loaded(".crops img", len(browser.all(".crops img")))
        assert min(crop.size["width"] for crop in browser.all(".crops img")) > 100
        assert min(name.size["width"] for name in browser.all(".pair > div > .bars > :first-child")[:1]) > 150
        assert not browser.overflows()

        session.start_update()
        session.update.thread.join()
        browser.click("#parts summary")
        first, second = browser.all("#parts input")
        first.send_keys("<i>wheel")
        second.send_keys("<i>Wheel", Keys.ENTER)
        browser.until("#parts .error", "Parts 1 and 2 are both called")
        second.send_keys(" arch", Keys.ENTER)
        browser.until(".why .bars", "<i>Wheel arch")
        browser.until_focus_in("#parts label:nth-child(2) input")
        explanations = [why.text for why in browser.all(".why")]
        assert [("<i>wheel" in text, "part 1" in text) for text in explanations] == [(True, False)] * 3
    session.finish_update("keep")
    for model in with_parts, session.served.path:
        assert part_mm.load_model(model).card.part_names == ["<i>wheel", "<i>Wheel arch"]
