"""The columns of `predict`'s table, and its counts by site and day."""

from pathlib import Path

import part_mm
from part_mm.apis.writers import save_predictions
from tests import box_files
from tests.box_files import rows_of
from tests.helpers import edited, written

TAXONOMY = (
    "species,genus,family,common name\namber,Warm,All,Honey\nrust,Warm,All,Fox\nolive,Cool,All,\nteal,Cool,All,Duck\n"
)


def test_the_summary_counts_by_site_and_day_and_each_copy_is_recorded(fitted, cli):
    boxes = box_files.write_season()
    boxes["north/IMG_3.png"] = {box_files.LEFT: "red", box_files.RIGHT: "red"}
    box_files.write_scene("season/north/IMG_3.png", boxes["north/IMG_3.png"], "2026:05:01", seed=9)
    flags = "--boxes", box_files.megadetector(boxes, "season/md.json"), "--summary", "season/summary.csv"
    for _ in range(2):  # Our own files among the photographs change nothing.
        rows = rows_of(
            cli("predict", fitted.checkpoint, "season", *flags, "--copy-into", "sorted", "--unknown-below", 0)
        )
    assert (rows[0]["time"], rows[0]["site"]) == ("2026-05-01 06:30:00", "north")
    assert all(Path(row["copied_to"]).read_bytes() == Path(row["path"]).read_bytes() for row in rows)
    assert all(Path(row["copied_to"]).parent.name == row["label"] for row in rows)
    assert Path("season/summary.csv").read_text().splitlines() == [
        "site,day,label,count,photographs,format_version",
        "north,2026-05-01,blue,1,1,1",
        "north,2026-05-01,red,3,2,1",
        "north,2026-05-02,empty,1,1,1",
        "south,2026-05-01,green,1,1,1",
    ]


def test_a_prediction_has_every_column_of_the_table(checkpoint, model, cli):
    box_files.megadetector(box_files.write_season())
    only, ranks = written("only.txt", "amber\nteal\nrust\n"), written("ranks.csv", TAXONOMY)
    options = dict(boxes="md.json", only=only, taxonomy=ranks, precision=0.6, unknown_below=0)
    save_predictions(model, "season", "rows.csv", **options)
    rows = rows_of(Path("rows.csv").read_text())
    assert {"best_guess", "score_3", "box_x", "name_common", "score_before_list"} < set(rows[0])
    for row, found in zip(rows, part_mm.predict(model, "season", **options), strict=True):
        for column, cell in row.items():
            value = getattr(found, column)
            assert value == found.as_row().get(column)
            if isinstance(value, bool):
                value = "yes" if value else "no"
            assert cell == (f"{value:.4f}" if isinstance(value, float) else "" if value is None else str(value))


def test_nothing_counts_twice_and_the_undated_are_counted(model, capsys):
    box_files.write_season()
    box_files.write_scene("season/south/undated.png", {})
    Path("latest").symlink_to("season/north")
    inputs = ["season/south/undated.png", "./season/south/undated.png", "season", "season/north", "latest"]
    save_predictions(model, inputs, summary="summary.csv")
    assert sum(int(row["count"]) for row in rows_of(Path("summary.csv").read_text())) == 4
    printed = capsys.readouterr().err
    assert "6 files are given more than once" in printed
    assert "No date can be read for 1 of 4 photographs" in printed
    assert len(part_mm.predict(model, inputs[2:])) == len(part_mm.embed(model, inputs[2:]).paths) == 4


def test_a_model_that_learned_from_boxes_asks_for_them(checkpoint, cli):
    record = vars(part_mm.load_model(checkpoint).card.fit)
    boxed = edited(checkpoint, fit=record | {"paths": [f"{path}#xywh=0,0,9,9" for path in record["paths"]]})
    box_files.write_season()
    assert "--boxes none" in cli("predict", boxed, "season", code=1)
    assert cli("predict", boxed, "season", "--boxes", "none") == cli("predict", checkpoint, "season")
    assert part_mm.predict(boxed, "season/north/IMG_1.png#xywh=30,40,60,50")[0].score
