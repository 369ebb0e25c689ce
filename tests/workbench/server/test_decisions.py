"""A decision is never lost, doubled or hidden, and the server tells the true state."""

import csv
import errno
import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

import part_mm
from part_mm.datasets.layouts import read_catalog
from part_mm.photos.content import digest
from part_mm.workbench.server import labelling, review
from part_mm.workbench.server.jobs import Job
from part_mm.workbench.server.session import ReviewSession
from part_mm.workbench.tables.decision_table import COLUMNS, read_decisions
from tests.helpers import TINTS, environment, write_tinted
from tests.workbench.server.clients import client_of, decide, undo, upload

TABLE = Path("photos/part_mm_decisions.csv")
WRONG = "train/green/wrong.png"


class Page:
    """A server on the week's folders, as one window sees it."""

    def __init__(self, model, data_root="photos", new="new"):
        self.session = ReviewSession(model, data_root, new)
        self.client = client_of(self.session)

    def get(self, route):
        return self.client.get(f"/api/{route}").json()

    def offer(self, *paths):
        decided = self.session.log.outcome().latest
        offered = [self.session.photographs.offer(self.session.log.root, path) for path in paths]
        return [
            dict(each, decision=decided[p].id if p in decided else None) for each, p in zip(offered, paths, strict=True)
        ]

    def decide(self, action, path, label="", **more):
        return decide(self.client, action, self.offer(*([path] if isinstance(path, str) else path)), label, **more)

    def to_label(self):
        self.session.new.next_listing = 0
        self.session.new.job.thread.join()
        self.get("label")
        self.session.new.job.thread.join()
        return self.get("label")

    def waiting_for_a_class(self):
        """The names that Skip comes to, and those in the groups."""
        listed = self.to_label()
        one_by_one = [self.session.to_label(start)["items"][0] for start in range(listed["waiting"])]
        in_groups = [each for group in listed["groups"] for each in group["photographs"]]
        return sorted(each["name"] for each in [*one_by_one, *in_groups])

    def update(self, choice=None):
        self.client.post("/api/update")
        self.session.update.thread.join()
        result = self.get("state")["update"]["result"]
        if choice:
            assert self.client.post(f"/api/update/{choice}").status_code == 200
        return result


@pytest.fixture
def page(week):
    return Page(week)


def labels(root="photos"):
    catalog = read_catalog(root)
    return {photo.path: catalog.classes[photo.label] for photo in catalog.photos()}


def test_a_request_that_comes_twice_counts_once_and_a_stale_one_is_refused(page):
    before, shown = labels(), page.offer(WRONG)
    first, second = (decide(page.client, "label", shown, "blue", id="dsame01").json() for _ in range(2))
    assert (first["id"], second["id"], len(read_decisions(TABLE))) == ("dsame01", "dsame01", 1)
    assert "has changed since it was shown" in decide(page.client, "exclude", shown).json()["error"]
    undo(page.client, first)
    assert labels() == before
    assert "undone already" in undo(page.client, first).json()["error"]


def test_a_wrong_label_of_ones_own_comes_first_in_review_and_keep_settles_it(page):
    page.decide("label", WRONG, "blue")
    path = f"../{min(Path('new/known/red').iterdir())}"
    page.decide("label", path, "yellow")
    page.update("keep")
    first = page.get("review")["items"][0]
    assert (first["name"], first["label"], first["suggested"]) == (path[3:], "yellow", "red")
    decide(page.client, "keep", [first], "yellow")
    assert first["key"] not in [item["key"] for item in page.get("review")["items"]]
    assert labels()[path] == "yellow"


def test_the_history_lists_whole_actions_also_those_of_format_1(week):
    rows = [f"1,2026-05-01T10:00:00+00:00,label,../new/stripes/{i}.png,stripes," for i in range(6)]
    rows += [f"1,2026-05-01T10:00:09+00:00,{action},{WRONG},," for action in ("exclude", "undo", "exclude")]
    TABLE.write_text("\n".join(["format_version,time,action,path,label,digest", *rows]))
    page = Page(week)
    exclusion, group = page.get("history")["actions"]
    assert (len(exclusion["photographs"]), len(group["photographs"])) == (1, 6)
    undo(page.client, group)
    assert [decision[:2] for decision in read_decisions(TABLE)] == [("exclude", WRONG)]
    undo(Page(week).client, exclusion)
    assert read_decisions(TABLE) == []


@pytest.mark.parametrize(
    ("encoding", "separator"), [("utf-8-sig", ","), ("utf-8", ";"), ("cp1252", ","), ("utf-16", "\t")]
)
def test_a_table_that_a_spreadsheet_saved_keeps_its_notes_and_its_letters(page, encoding, separator):
    page.decide("label", WRONG, "Héron", is_new_class=True)
    header, row = csv.reader(TABLE.read_text("utf-8").splitlines())
    with TABLE.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator).writerows([["notes", *header], ["asked Zoë; twice", *row]])
    page.decide("label", "../new/stripes/0.png", "Mésange", is_new_class=True)
    assert {"Héron", "Mésange"} <= set(labels().values())
    saved = list(csv.DictReader(TABLE.read_text("utf-8-sig").splitlines(), delimiter=separator))
    assert [(row["notes"], row["label"]) for row in saved] == [("asked Zoë; twice", "Héron"), ("", "Mésange")]


def test_a_full_disk_leaves_the_table_as_it_was(page, monkeypatch):
    page.decide("exclude", WRONG)
    before = TABLE.read_bytes()

    def full(descriptor):
        os.ftruncate(descriptor, len(before) + 30)
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    refusal = page.decide("label", "../new/stripes/0.png", "red").json()["error"]
    assert ("not saved" in refusal, TABLE.name in refusal, TABLE.read_bytes()) == (True, True, before)


@pytest.fixture
def folders(week):
    """The same week, with its classes in folders alone."""
    Path("photos/labels.csv").unlink()
    return week


@pytest.mark.parametrize("as_format_1", [False, True])
def test_deleting_an_excluded_duplicate_leaves_its_original(folders, as_format_1):
    shutil.copy(f"photos/{WRONG}", "photos/train/blue/wrong.png")
    Page(folders).decide("exclude", WRONG)
    if as_format_1:
        TABLE.write_text("\n".join(",".join(line.split(",")[:6]) for line in TABLE.read_text().splitlines()))
    Path("photos", WRONG).unlink()
    assert labels()["train/blue/wrong.png"] == "blue"


def test_decisions_follow_a_class_that_is_renamed(folders):
    page, kept, excluded = Page(folders), *(f"train/blue/{i}.png" for i in range(2))
    page.decide("keep", kept, "blue")
    page.decide("exclude", excluded)
    page.decide("label", WRONG, "blue")
    for split in "train", "test":
        Path("photos", split, "blue").rename(Path("photos", split, "navy"))
    found = labels()
    assert (found["train/navy/0.png"], found[WRONG], "train/navy/1.png" in found) == ("navy", "navy", False)
    assert "blue" not in found.values()


def test_a_new_class_is_made_only_on_purpose(page):
    stranger = "../new/stripes/0.png"
    page.decide("label", stranger, "Pink-Lady", is_new_class=True)
    for typed, nearest in ("Pink Lady", "Pink-Lady"), ("yelow", "yellow"), ("zebra", None):
        answer = page.decide("label", WRONG, typed)
        assert (answer.status_code, answer.json()["nearest"]) == (409, nearest)
    assert "cannot be a class" in page.decide("label", WRONG, "Unknown", is_new_class=True).json()["error"]
    of_test = next(path for path in labels() if path.startswith("test/"))
    assert "no model could learn it" in page.decide("label", of_test, "zebra", is_new_class=True).json()["error"]
    assert len(read_decisions(TABLE)) == 1


def test_other_capitals_correct_a_class_only_on_a_photograph_that_has_it(page):
    one, another = (f"../new/stripes/{i}.png" for i in range(2))
    page.decide("label", one, "plum", is_new_class=True)
    assert page.decide("label", another, "PLUM").json()["label"] == "plum"
    correction = page.decide("label", another, "Plum").json()
    assert (labels()[one], labels()[another], "plum" in page.get("state")["classes"]) == ("Plum", "Plum", False)
    undo(page.client, correction)
    assert (labels()[one], labels()[another]) == ("plum", "plum")
    assert "rename it in your folders" in page.decide("label", WRONG, "Green").json()["error"]


def test_test_labels_are_kept_apart_and_following_the_model_is_called_flattery(
    fitted_on_overlapping, overlapping, monkeypatch
):
    shutil.copytree(overlapping, "data")
    page = Page(Path(shutil.copy(fitted_on_overlapping.checkpoint, ".")), "data", None)
    training, held_out = (page.get(f"review?held_out={flag}")["items"] for flag in (False, True))
    assert [{item["name"].split("/")[0] for item in items} for items in (training, held_out)] == [{"train"}, {"test"}]
    monkeypatch.setattr(review, "PAGE", 3)
    paged = [item for start in range(0, len(training), 3) for item in page.get(f"review?start={start}")["items"]]
    assert paged == training
    assert len(training) > 3

    for item in held_out:
        decide(page.client, "label", [item], item["suggested"])
    result = page.update()
    changes = result["changes"]
    assert changes["held_out_relabelled"] == len(held_out)
    assert (
        changes["top1_after"]
        > changes["top1_after_by_earlier_labels"]
        == pytest.approx(fitted_on_overlapping.test_top1)
    )
    for notes in result["notes"], part_mm.report(result["checkpoint"], "data", "report")["notes"]:
        assert any("the score rises without a better model" in note for note in notes)


def test_a_test_photograph_that_is_no_longer_scored_is_not_called_removed(week):
    learned, excluded = (f"test/red/{path.name}" for path in sorted(Path("photos/test/red").iterdir())[:2])
    shutil.copy(f"photos/{learned}", "new/copy.png")
    page = Page(week)
    page.decide("label", "../new/copy.png", "red")
    page.decide("exclude", excluded)
    changes = page.update()["changes"]
    assert (changes["held_out_removed"], changes["held_out_unscored"]) == (1, 1)


def test_decisions_that_lapsed_or_came_too_late_are_named(page):
    moved = "../new/stripes/0.png"
    page.decide("label", moved, "red")
    page.decide("label", WRONG, "blue")
    Path("photos", moved).rename("elsewhere.png")
    state = page.get("state")
    assert (state["decisions"], state["lapsed"], state["not_learned"]) == (1, [moved], [WRONG])
    assert page.update()["not_learned"] == []
    page.decide("exclude", "train/blue/0.png")
    assert page.get("state")["update"]["result"]["not_learned"] == ["train/blue/0.png"]


def test_updates_outlive_a_restart_also_two_that_learn_the_same_within_a_second(week, page, monkeypatch):
    microseconds = itertools.count(1)
    clock = SimpleNamespace(now=lambda: datetime(2026, 5, 1, microsecond=next(microseconds)))
    monkeypatch.setattr("part_mm.formats.model_file.datetime", clock)
    page.decide("label", WRONG, "blue")
    unkept = page.update()
    again = Page(week)
    assert again.get("state")["update"]["result"] == unkept
    again.client.post("/api/update/keep")
    newest = again.update("keep")["checkpoint"]

    last = Page(week)
    state = last.get("state")
    assert (state["model"], state["newer_model"], state["update"]) == (str(week), newest, None)
    state = last.client.post("/api/update/newer").json()
    assert (state["model"], state["newer_model"], state["not_learned"]) == (newest, None, [])


@pytest.mark.parametrize("as_release_04", [False, True])
def test_the_labels_of_a_model_from_names_outlive_its_folder(tiny, as_release_04):
    write_tinted(Path(), dict(new=1))
    first = part_mm.fit(classes=list(TINTS), backbone=tiny).checkpoint
    red, blue = (min(Path("new", name).iterdir()) for name in ("red", "blue"))
    if as_release_04:
        first.with_name("model_labels").mkdir()
        row = f"2,2026-05-01T10:00:00+00:00,label,../../../{red},red,{digest(red)},dfrom04,0,"
        (first.with_name("model_labels") / TABLE.name).write_text(f"{','.join(COLUMNS)}\n{row}\n")
    page = Page(first, None)
    for file in [blue] if as_release_04 else [red, blue]:
        page.decide("label", os.path.relpath(file, page.session.log.root), file.parent.name)
    kept = Path(page.update("keep")["checkpoint"])
    if not as_release_04:
        shutil.rmtree(first.parent)
        assert part_mm.fit(classes=["plum", "pear"], backbone=tiny).checkpoint == first
        assert Page(first, None).get("history")["actions"] == []
    restarted = Page(kept, None)
    history = [(action["label"], action["photographs"][0]["name"]) for action in restarted.get("history")["actions"]]
    assert (history, restarted.get("state")["not_learned"]) == ([("blue", str(blue)), ("red", str(red))], [])


def test_a_table_that_names_some_other_file_does_not_have_it_served(week):
    shutil.copy(f"photos/{WRONG}", "private.png")
    rows = [f"{action},../private.png,," for action in ("exclude", "undo", "exclude")]
    TABLE.write_text("\n".join(["action,path,label,digest", *rows]))
    page = Page(week, new=None)
    assert "key" not in page.get("history")["actions"][0]["photographs"][0]
    assert not page.session.new.files


def test_photographs_come_and_go_in_the_new_folder(page):
    def waiting():
        listed = page.to_label()
        return listed["waiting"] + listed["strangers"]

    before = waiting()
    write_tinted(Path("new"), dict(later=2), first_seed=800)
    assert waiting() == before + 8
    shutil.rmtree("new/stripes")
    assert waiting() == before + 2


@pytest.mark.parametrize("seed", range(2))
def test_every_photograph_is_always_learned_excluded_or_in_a_list(week, seed):
    """Two servers, against a plain list of actions."""
    choices, original = random.Random(seed), labels()
    new = sorted(f"../{path}" for path in Path("new").rglob("*.png"))
    paths = [*choices.sample(sorted(original), 3), *choices.sample(new, 5)]
    actions = {}  # by id, oldest first: each path with its label, or None if it is excluded
    windows = [Page(week), Page(week)]

    def placed():
        return original | {path: label for action in actions.values() for path, label in action.items()}

    def labelled():
        return {path: label for path, label in placed().items() if label}

    def make(page, action, chosen, label):
        shown, action_id = page.offer(*chosen), f"d{choices.getrandbits(40):010x}"
        for _ in range(choices.randint(1, 2)):
            assert decide(page.client, action, shown, label or "", id=action_id).status_code == 200
        actions[action_id] = dict.fromkeys(chosen, label)

    def check(page):
        assert labels() == labelled()
        assert page.waiting_for_a_class() == [path[3:] for path in new if path not in placed()]
        learned = page.session.served.recognizer.card.labels_by_path()
        differing = [path for path in {*learned, *labelled()} if learned.get(path) != labelled().get(path)]
        assert page.get("state")["not_learned"] == sorted(differing)
        history = {action["id"]: action["photographs"] for action in page.get("history")["actions"]}
        assert list(history) == list(reversed(actions))
        for action_id, photographs in history.items():
            assert {each["path"]: each["label"] for each in photographs} == {p: placed()[p] for p in actions[action_id]}

    steps = ["decide"] * 10 + ["keep"] * 4 + ["undo"] * 10 + ["restart"] * 2 + ["update"] * 3
    for step in ["decide"] * 3 + choices.sample(steps, len(steps)):
        page = choices.choice(windows)
        if step == "decide":
            label = choices.choice([None, *TINTS])
            make(page, "label" if label else "exclude", choices.sample(paths, choices.randint(1, 3)), label)
        elif step == "keep" and (added := [path for path in new if path in labelled()]):
            path = choices.choice(added)
            make(page, "keep", [path], labelled()[path])
        elif step == "undo" and actions:
            action_id = choices.choice([next(iter(actions)), choices.choice(list(actions))])
            undone = choices.choice([list(actions[action_id]), [min(actions[action_id])]])
            page.client.post("/api/undo", json=dict(id=action_id, paths=undone))
            actions[action_id] = {path: label for path, label in actions[action_id].items() if path not in undone}
            if not actions[action_id]:
                del actions[action_id]
        elif step == "restart":
            windows.remove(page)
            windows.append(page := Page(choices.choice([week, page.session.served.path])))
        elif step == "update":
            page.update("keep")
            assert page.session.served.recognizer.card.labels_by_path() == labelled()
        check(page)


def test_an_undone_slip_comes_first_in_label_whatever_was_learned(page, monkeypatch):
    monkeypatch.setattr(labelling, "TO_LABEL", 2)
    slipped, kept = (f"../{min(Path('new/known', name).iterdir())}" for name in ("red", "blue"))
    slip, label = (page.decide("label", path, "red").json() for path in (slipped, kept))
    restarted = Page(Path(page.update("keep")["checkpoint"]))
    restarted.decide("keep", kept, "red")
    restarted.to_label()
    for action in slip, label:
        undo(restarted.client, action)
    assert restarted.to_label()["items"][0]["name"] == slipped[3:]
    assert (labels().get(slipped), labels().get(kept)) == (None, "red")
    assert restarted.get("state")["not_learned"] == [slipped]


def test_copies_of_what_has_a_class_do_not_wait(page):
    shutil.copy(f"photos/{WRONG}", "new/of the data.png")
    shutil.copy("new/stripes/0.png", "new/twin.png")
    action = page.decide("label", "../new/stripes/0.png", "red").json()
    assert (page.to_label()["copies"], "new/twin.png" in page.waiting_for_a_class()) == (2, False)
    undo(page.client, action)
    assert (page.to_label()["copies"], "new/twin.png" in page.waiting_for_a_class()) == (1, True)


@pytest.mark.parametrize("other_server", ["keeps it", "is started on it", "discards it and fits again"])
def test_two_servers_on_one_update_lose_no_model(week, page, other_server):
    checkpoint, other = Path(page.update()["checkpoint"]), Page(week)
    if other_server == "keeps it":
        other.client.post("/api/update/keep")
    elif other_server == "is started on it":
        Page(checkpoint)
    else:
        other.client.post("/api/update/discard")
        other.decide("exclude", WRONG)
        assert other.update()["checkpoint"] == str(checkpoint)
        assert "has discarded" in page.client.post("/api/update/keep").json()["error"]
    refusal = page.client.post("/api/update/discard").json().get("error", "")
    is_kept = other_server != "discards it and fits again"
    assert (checkpoint.exists(), "has kept" in refusal) == (True, is_kept)
    assert page.get("state")["newer_model"] == (str(checkpoint) if is_kept else None)


def test_python_waits_for_a_job_before_it_exits():
    """Or it aborts, if the job is inside torch. A job that a request starts would inherit being a daemon."""
    jobs = []
    request = threading.Thread(target=lambda: jobs.append(Job(lambda progress: 1)), daemon=True)
    request.start()
    request.join()
    assert not jobs[0].thread.daemon


SLOW_SERVER = """
import pathlib, sys, tempfile, time, torch
from tests.tiny_families import tiny_families
from part_mm.cli import main

def slowly(*_):
    if pathlib.Path("slow").exists():
        pathlib.Path("working").touch()
        torch.ones(300, 300) @ torch.ones(300, 300)
        time.sleep(0.3)

torch.nn.modules.module.register_module_forward_pre_hook(slowly)
with tiny_families(pathlib.Path(tempfile.mkdtemp(dir="."))):
    sys.exit(main(sys.argv[1:]))
"""


@pytest.mark.parametrize(("stop", "route"), [(signal.SIGINT, "api/update"), (signal.SIGTERM, "explain")])
def test_a_signal_in_the_middle_of_work_ends_it_with_one_line(week, stop, route):
    command = [sys.executable, "-c", SLOW_SERVER, "serve", str(week), "--data-root", "photos", "--port", "0"]
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    with subprocess.Popen(command, env=environment(PART_MM_CACHE="empty cache"), **pipes) as server:
        try:
            address = server.stdout.readline().split()[1]
            Path("slow").touch()
            try:
                httpx.post(address + route, timeout=3, trust_env=False, **upload(f"photos/{WRONG}"))
            except httpx.ReadTimeout:
                assert route == "explain"
            while not Path("working").exists() and server.poll() is None:
                time.sleep(0.1)
            server.send_signal(stop)
            printed, errors = server.communicate(timeout=60)
        finally:
            server.kill()
    assert (server.returncode, errors) == (0, "")
    assert printed.splitlines()[-1].startswith("Stopped. Every decision is saved")
    assert ("unfinished update is dropped" in printed) == (route == "api/update")
    assert os.listdir("work_dirs") == ["photos"]
