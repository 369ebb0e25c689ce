"""A checklist rules classes out, and makes no answer surer. Most answers here are near a toss-up."""

import shutil
from pathlib import Path

import pytest

import part_mm
from part_mm.apis.writers import save_predictions
from part_mm.workbench.prediction.checklist import Checklist
from part_mm.workbench.tables.spellings import KnownNames
from tests.helpers import edited, write_photos, written

TAXONOMY = (
    "species,genus,family,common name\namber,Warm,All,Honey\nrust,Warm,All,Fox\nolive,Cool,All,\nteal,Cool,All,Duck\n"
)


@pytest.mark.parametrize("kind", ["fitted_on_overlapping", "trained_on_overlapping"])
def test_a_checklist_renormalises_and_reports_the_sum_of_what_it_rules_out(kind, request, overlapping):
    model = part_mm.load_model(request.getfixturevalue(kind).checkpoint)
    free = part_mm.predict(model, overlapping / "test", top_k=4)
    kept = part_mm.predict(model, overlapping / "test", only=["Amber", "olive"], unknown_below=0)
    for before, after in zip(free, kept, strict=True):
        scores = dict(before.top)
        total = scores["amber"] + scores["olive"]
        assert dict(after.top) == pytest.approx({name: scores[name] / total for name in ("amber", "olive")}, abs=1e-4)
        assert after.score_before_list == pytest.approx(max(scores["amber"], scores["olive"]), abs=1e-5)
        warning = max("rust", "teal", key=scores.get), pytest.approx(1 - total, abs=1e-5)
        assert (after.excluded_label, after.excluded_score) == (warning if total <= 0.5 else (None, None))
    assert kind.startswith("trained") or 0 < sum(bool(each.excluded_label) for each in kept) < len(kept)


def test_a_checklist_makes_no_answer_surer(model, overlapping):
    free, kept = (
        part_mm.predict(model, overlapping / "test", only=only, precision=0.6, threshold=0.6)
        for only in (None, ["amber", "olive", "teal"])
    )
    assert any(each.site == "rust" and each.score > 0.9 for each in kept)
    for before, after in zip(free, kept, strict=True):
        expected = (None, False) if before.label == "rust" else (before.label, before.accepted)
        assert (after.label, after.accepted) == expected


def test_a_checklist_makes_no_taxon_surer(model, overlapping):
    options = dict(top_k=4, unknown_below=0, taxonomy=written("ranks.csv", TAXONOMY))
    free, kept = (part_mm.predict(model, overlapping / "test", only=only, **options) for only in (None, ["amber"]))
    wider = {"rust": "Warm", "olive": "not sure", "teal": "not sure", "Cool": "not sure"}
    assert [each.taxon for each in kept] == [wider.get(each.taxon, each.taxon) for each in free]
    assert {each.taxon for each in kept} >= {"Warm", "All", "not sure"}


def test_a_form_in_brackets_allows_its_class():
    known = KnownNames(["Mallard", "Junco (Oregon)", "Junco (Slate-colored)", "Wren", "Wren (Pacific)"])

    def allowed(*names):
        return Checklist.of(names, known).classes_at(None)

    assert allowed("Mallard (Northern)", "Mallard x Wren (hybrid)", "Wren (Pacific)") == ["Mallard", "Wren (Pacific)"]
    assert allowed("junco") == ["Junco (Oregon)", "Junco (Slate-colored)"]
    assert allowed("Junco (Oregon)", "Junco (White-winged)") == ["Junco (Oregon)"]


@pytest.mark.parametrize(
    "text",
    [
        "site,species\namber,amber\namber,teal\nolive,olive\nrust,teal\nteal,teal\n",
        "Checklists\n\nSpecies;Folder\nAMBER;Amber\nteal;amber\n;\nolive;olive\nteal;rust\nteal;teal\n",
        "species,amber/,olive/,rust/,teal/\namber,x,,,\nolive,,1,0,\nteal,X,,yes,x\n",
        "species,amber/,olive/,rust/,teal/,Remarks\namber,1,,,,rare\nolive,,1,,,\nteal,1,,1,1,\nTotal,2,1,1,1,\n",
    ],
)
def test_each_site_has_its_own_list(model, overlapping, text):
    found = part_mm.predict(model, overlapping / "test", only=written("only.csv", text))
    offered = {each.site: {name for name, _ in each.top} for each in found}
    assert offered == dict(amber={"amber", "teal"}, olive={"olive"}, rust={"teal"}, teal={"teal"})


def test_a_misspelt_site_and_a_stray_tick_are_named(checkpoint, overlapping, cli, capsys):
    only = written("only.csv", "site,species\nteal,teal\nteel,rust\n")
    shutil.copytree(overlapping / "test/teal", "season/teal")
    save_predictions(checkpoint, ["season"], only=only)
    assert "has lists for sites without a photograph: 'teel'" in capsys.readouterr().err
    only = written("only.csv", "species,teal/\nteal,x\nrust,?\n")
    assert "line 3: 'teal/' is '?'" in cli("predict", checkpoint, "season", "--only", only, code=1)


def test_a_column_for_each_site(model):
    write_photos(Path("season"), ["2026/007/DCIM/a.png", "2026/Far_pond/a.png"])
    only = written("only.csv", "7,far pond\namber,teal\nrust,\n")
    found = part_mm.predict(model, "season", only=only, site_level=2)
    assert [(each.site, len(each.top)) for each in found] == [("007", 2), ("Far_pond", 1)]
    with pytest.raises(part_mm.PartError, match=r"no list for the site '2026'.*--site-level"):
        part_mm.predict(model, "season", only=only)


def test_a_name_that_the_model_lacks_is_named_with_its_nearest(checkpoint, overlapping, cli, capsys):
    image = overlapping / "test/amber/0.png"
    refusal = cli("predict", checkpoint, image, "--only", written("only.txt", "teal\nambers\n"), code=1)
    assert "'ambers', which the model lacks. The nearest is 'amber'" in refusal
    assert part_mm.predict(checkpoint, image, only=["teal", "oleander"])[0].top == [("teal", 1)]
    assert "'oleander' (nearest: " in capsys.readouterr().err
    coded = edited(checkpoint, classes=["001.Black_footed_Albatross", "Warbler, Yellow", "A+", "A-"])
    only = written("only.txt", "Black-footed Albatross\nWarbler, Yellow\nA-\n")
    assert {name for name, _ in part_mm.predict(coded, image, only=only)[0].top} == {
        "001.Black_footed_Albatross",
        "Warbler, Yellow",
        "A-",
    }
