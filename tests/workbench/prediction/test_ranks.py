"""A taxonomy gives the narrowest rank that is sure enough."""

from collections import Counter
from pathlib import Path

import pytest

import part_mm
from tests.box_files import rows_of
from tests.helpers import written

TAXONOMY = (
    "species,genus,family,common name\namber,Warm,All,Honey\nrust,Warm,All,Fox\nolive,Cool,All,\nteal,Cool,All,Duck\n"
)

GENUS = dict(amber="Warm", rust="Warm", olive="Cool", teal="Cool")


@pytest.mark.parametrize("threshold", [0.0, 0.7])
def test_the_answer_is_the_narrowest_rank_that_is_sure_enough(model, overlapping, threshold):
    options = dict(top_k=4, unknown_below=0, threshold=threshold, taxonomy=written("ranks.csv", TAXONOMY))
    found, least = part_mm.predict(model, overlapping / "test", **options), threshold or 0.9
    for each in found:
        genera = Counter()
        for name, score in each.top:
            genera[GENUS[name]] += score
        candidates = [("species", *each.top[0]), ("genus", *genera.most_common(1)[0]), ("family", "All", 1)]
        rank, taxon, score = next(candidate for candidate in candidates if candidate[2] >= least)
        assert (each.rank, each.taxon, each.taxon_score) == (rank, taxon, pytest.approx(score, abs=1e-5))
    assert {each.rank for each in found} == {"species", "genus", "family"}


def test_fit_stores_the_taxonomy_and_the_report_scores_each_rank(tiny, overlapping, cli):
    wide_first = "\n".join(",".join(reversed(line.split(","))) for line in [*TAXONOMY.split("\n"), "jade,Cool,All,"])
    first = part_mm.fit(overlapping, backbone="tiny-dino", parts=0, taxonomy=written("ranks.csv", wide_first))
    model = part_mm.fit(overlapping, from_model=first.checkpoint).checkpoint
    Path("ranks.csv").unlink()
    rows = rows_of(cli("predict", model, overlapping / "test", "--only", written("only.txt", "Duck\nFox\n")))
    assert {(row["label"], row["name_common"]) for row in rows} >= {("teal", "Duck"), ("rust", "Fox")}
    assert "taxon" not in cli("predict", model, overlapping / "test/teal", "--taxonomy", "none")

    ranks = part_mm.report(model, overlapping, "report")["ranks"]
    assert [row["rank"] for row in ranks] == ["species", "genus", "family"]
    assert pytest.approx(first.test_top1) == ranks[0]["top1"] < ranks[1]["top1"] <= ranks[2]["top1"] == 100


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (TAXONOMY + "amber,Cool,All,\n", "'amber' is under the genus 'Warm' in line 2, and under 'Cool' in line 6"),
        (TAXONOMY.replace("rust,Warm,All", "rust,Warm,Other"), "the genus 'Warm' is under the family 'All', and under"),
        (TAXONOMY.replace("olive", "olives"), "no row for 'olive'. The nearest to the first is 'olives'"),
        (TAXONOMY.replace("rust,Warm", "rust,"), "line 3: 'rust' has no genus"),
        (TAXONOMY.partition("\n")[2], "needs a header"),
    ],
)
def test_a_faulty_taxonomy_is_refused_with_its_cause(checkpoint, overlapping, cli, text, words):
    assert words in cli("predict", checkpoint, overlapping, "--taxonomy", written("ranks.csv", text), code=1)
