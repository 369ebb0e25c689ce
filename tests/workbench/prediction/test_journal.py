"""A run of `predict` that is stopped goes on, and no table is lost."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import part_mm
from part_mm.apis.writers import save_predictions
from part_mm.workbench.prediction.journal import sole_writer
from part_mm.workbench.recognizers.recognizer import Recognizer
from tests.box_files import rows_of
from tests.helpers import written


@pytest.mark.parametrize(("flag", "name"), [("out", "rows.csv"), ("out", "rows.json"), ("summary", "sums.csv")])
def test_a_table_that_was_corrected_in_a_text_editor_is_kept(model, overlapping, flag, name):
    for top_k in 2, 1:
        save_predictions(model, overlapping / "test/teal", top_k=top_k, **{flag: name})
    corrected = Path(name).read_text().replace("teal", "tern", 2)
    with pytest.raises(part_mm.PartError, match="may hold your corrections"):
        save_predictions(model, overlapping / "test/teal", **{flag: written(name, corrected)})
    assert Path(name).read_text() == corrected


@pytest.fixture
def counting(monkeypatch):
    """Counts the images that the model sees, and calls `then`, such as Ctrl-C, once it has seen `limit`."""

    def interrupt():
        raise KeyboardInterrupt

    state, forward = dict(seen=0, limit=np.inf, then=interrupt), Recognizer.forward_views

    def counted(self, views, *arguments):
        if state["seen"] >= state["limit"]:
            state["limit"] = np.inf
            state["then"]()
        state["seen"] += len(views)
        return forward(self, views, *arguments)

    monkeypatch.setattr(Recognizer, "forward_views", counted)
    return state


@pytest.mark.parametrize("out", ["out.csv", "out.json"])
def test_a_stopped_run_goes_on_where_it_was(checkpoint, overlapping, cli, counting, out):
    shutil.copytree(overlapping / "test", "new")
    flags = "--batch-size", 1, "--summary", "summary.csv", "--copy-into", "sorted", "--out", out
    command = "predict", checkpoint, "new", *flags
    counting["limit"] = 12
    assert "The answers for 12 photographs are saved" in cli(
        "predict", checkpoint, f"{Path.cwd()}/new/", *flags, code=130
    )
    assert not Path(out).exists()
    with Path(f"{out}.unfinished").open("a") as journal:
        journal.write('{"path": "new/ol')  # as a kill leaves it
    shutil.copy("new/teal/0.png", "new/amber/0.png")
    Path("new/amber/1.png").unlink()

    assert "differs in: threshold (it was 0.0)" in cli(*command, "--threshold", 0.5, code=1)
    counting["seen"] = 0
    shutil.rmtree("sorted")
    cli(*command)
    assert counting["seen"] == 40 - 12 + 1
    assert len(list(Path("sorted").glob("*/*"))) == 38  # One of the 39 is a copy of another.
    resumed = Path(out).read_text(), Path("summary.csv").read_text()
    cli(*command)
    assert (Path(out).read_text(), Path("summary.csv").read_text()) == resumed
    assert not Path(f"{out}.unfinished").exists()


def test_a_journal_of_format_1_goes_on(model, overlapping, counting):
    def run():
        save_predictions(model, overlapping / "test/teal", "out.csv", batch_size=1)
        return Path("out.csv").read_text()

    expected = run()
    counting.update(seen=0, limit=4)
    with pytest.raises(KeyboardInterrupt):
        run()
    header, *lines = map(json.loads, Path("out.csv.unfinished").read_text().splitlines())
    header.update(format_version=1, inputs=[["teal", path] for path in header["inputs"]], copy_into="None")
    del header["to_label"]
    for line in lines:
        del line["rows"][0]["best_guess"], line["rows"][0]["score_before_list"]
    written("out.csv.unfinished", "".join(json.dumps(line) + "\n" for line in (header, *lines)))
    assert (run(), counting["seen"]) == (expected, 9)


@pytest.mark.parametrize("out", [None, "out.csv"])
def test_a_stopped_choice_of_what_to_label_goes_on(model, overlapping, counting, capsys, out):
    def run():
        save_predictions(model, overlapping / "test", out, to_label=5, batch_size=4)
        return rows_of(Path(out).read_text() if out else capsys.readouterr().out)

    expected = run()
    counting.update(seen=0, limit=12)
    with pytest.raises(KeyboardInterrupt, match="12 photographs are saved"):
        run()
    assert (run(), len(expected), counting["seen"]) == (expected, 5, 40)


@pytest.mark.parametrize("leaves_a_mount_point", [False, True])
def test_a_folder_that_vanishes_stops_the_run_and_costs_no_answer(model, overlapping, counting, leaves_a_mount_point):
    def unplug():
        os.rename("disk", "away")
        if leaves_a_mount_point:
            os.mkdir("disk")

    shutil.copytree(overlapping / "test/teal", "disk")
    counting.update(limit=3, then=unplug)
    for _ in range(2):  # The second time, it is gone from the start.
        with pytest.raises(part_mm.PartError, match=r"disk has vanished.* [4-6] photographs are saved"):
            save_predictions(model, ["disk", overlapping / "test/amber/0.png"], "out.csv", batch_size=1)
    assert not Path("out.csv").exists()
    os.replace("away", "disk")
    save_predictions(model, ["disk", overlapping / "test/amber/0.png"], "out.csv")
    assert [row["error"] for row in rows_of(Path("out.csv").read_text())] == [""] * 10
    assert counting["seen"] == 10


def test_a_file_that_cannot_be_written_costs_no_answer(model, overlapping, counting):
    def run(summary="sums/summary.csv"):
        save_predictions(model, overlapping / "test/teal", "out.csv", summary=summary, batch_size=1)

    with pytest.raises(part_mm.PartError, match="Cannot write in a file"):
        run(written("a file", "") + "/summary.csv")
    assert counting["seen"] == 0
    counting.update(limit=3, then=lambda: (os.rmdir("sums"), written("sums", ""), written("out.csv", "mine")))
    with pytest.raises(part_mm.PartError, match=r"out\.csv .* your corrections.* 9 photographs are saved"):
        run()
    os.remove("out.csv")
    os.remove("sums")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(part_mm.PartError, match=r"Cannot write .* are saved"):
        patch.setattr("part_mm.workbench.prediction.job.require_writable", lambda folder: written("sums", ""))
        run()
    os.remove("sums")
    run()
    assert (counting["seen"], len(rows_of(Path("sums/summary.csv").read_text())) > 0) == (9, True)


def test_two_runs_do_not_share_a_table(checkpoint, overlapping, cli):
    with sole_writer(Path("out.csv")):
        assert "Another run is writing out.csv" in cli("predict", checkpoint, overlapping, "--out", "out.csv", code=1)
