"""Parts that classify, on synthetic features and photographs."""

import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import part_mm
from part_mm.evaluation.discriminant import Moments, discriminant
from part_mm.photos.images import read_image
from part_mm.workbench.explanation.evidence import weigh_evidence
from part_mm.workbench.exporting.held_out import answered_again
from part_mm.workbench.fitting.solving import solve
from part_mm.workbench.fitting.stacking import Hyperparameters
from part_mm.workbench.recognizers.exported import ExportedModel
from part_mm.workbench.recognizers.loading import recognizer_for
from part_mm.workbench.recognizers.prototypes import Prototypes, part_scores, pool_parts
from tests.helpers import write_overlapping

LABELS, ALONE = torch.arange(600) % 4, torch.arange(200)  # The first 200 are for training.


def drawn(channels, signal):
    return F.normalize(1 + torch.randn(600, channels) + signal * torch.randn(4, channels)[LABELS], dim=1)


def always_use_parts(monkeypatch, backbone):
    chosen = Hyperparameters({backbone: 0.5, "parts": 2.0}, {backbone: 0.5, "parts": 0.25})
    monkeypatch.setattr("part_mm.workbench.fitting.pooling.choose", lambda *_: chosen)


def test_each_part_is_the_sum_of_its_cells():
    tokens, attention = torch.randn(2, 9, 8) / 3, torch.rand(2, 9)
    prototypes = Prototypes(torch.randn(9) / 3, F.normalize(torch.randn(3, 8), dim=1))
    expected = []
    for cells, scores in zip(tokens[..., 4:], part_scores(tokens, attention, prototypes).flatten(2), strict=True):
        sums = cells.mean(0).repeat(3, 1) / 2
        for cell, (on_object, *cosines) in zip(cells, scores.T.tolist(), strict=True):
            odds = np.exp(10 * np.array(cosines))
            for part in range(3):
                sums[part] += cell * odds[part] / odds.sum() / (1 + np.exp(-10 * on_object))
        expected.append(torch.cat([part / part.norm() for part in sums]) / 3**0.5)
    np.testing.assert_allclose(pool_parts(tokens, attention, prototypes), torch.stack(expected), atol=1e-5)


def test_parts_are_used_where_they_help_and_the_score_stays_honest():
    embeddings, telling, noise = drawn(16, 0.3), drawn(48, 0.3), drawn(48, 0)

    def fitted(pooled):
        solution = solve({"x": embeddings[:200]}, LABELS[:200], ALONE, 4, pooled=pooled[:200])
        predicted = solution.head(solution.neck((embeddings, pooled))).argmax(1)
        scored = (solution.cross_validated.predicted == LABELS[:200]).float().mean()
        return solution.head.part_weight is not None, (predicted == LABELS)[200:].float().mean(), scored

    (is_used, top1, scored), (noise_is_used, top1_without, _) = fitted(telling), fitted(noise)
    assert (is_used, noise_is_used) == (True, False)
    assert top1 > top1_without + 0.1
    assert abs(scored - top1) < 0.06


def test_the_head_gives_the_weighted_sum_of_two_discriminants(monkeypatch):
    always_use_parts(monkeypatch, "x")
    embeddings, pooled = drawn(16, 0.3), drawn(48, 0.3)
    solution = solve({"x": 5 * embeddings[:200]}, LABELS[:200], ALONE, 4, pooled=pooled[:200])
    expected = 0
    for factor, shrinkage, features in (0.5, 0.5, embeddings), (2, 0.25, torch.cat([embeddings, pooled], 1)):
        weight, bias = discriminant(Moments.of(features[:200], LABELS[:200], 4), shrinkage)
        expected += factor * (features.double() @ weight.T + bias)
    solution.head.divide_logits(2)
    np.testing.assert_allclose(solution.head(solution.neck((embeddings, pooled))).detach(), expected / 2, atol=1e-3)


@pytest.mark.slow
def test_every_route_reads_the_parts(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("part_mm.workbench.fitting.finding_parts.STEADY", 0)  # Random weights find no steady parts.
    always_use_parts(monkeypatch, "tiny-dino")
    root = write_overlapping(tmp_path / "photos", dict(train=[12] * 4, val=[5] * 4, test=[3] * 4), seed=7)
    result = part_mm.fit(root, "first", backbone="tiny-dino", parts=3)
    assert result.parts_classify
    model = recognizer_for(result.checkpoint, with_parts=True)
    paths = [root / path for path in model.record.paths[-12:]]
    images = [read_image(path) for path in paths]
    direct = [model.outputs(image) for image in images]
    logits = torch.tensor(np.array([outputs.logits for outputs in direct]))
    assert (logits - model.network.head.fc(torch.tensor(np.array([o.embedding for o in direct])))).abs().max() > 1
    np.testing.assert_allclose(model.record.scores[-12:], logits.softmax(1).amax(1), atol=0.01)

    monkeypatch.setenv("PART_MM_CACHE", str(tmp_path / "empty"))
    dict(recognizer_for(part_mm.fit(root, "plain", backbone="tiny-dino", parts=0).checkpoint).cached_outputs(paths))
    for _ in "only the embeddings are cached", "all is cached":
        np.testing.assert_allclose([outputs.logits for _, outputs in model.cached_outputs(paths)], logits, atol=0.03)

    evidence = weigh_evidence(model, images[0], examples=False)
    assert sum(evidence.shares) == pytest.approx(-float(logits[0].topk(2).values.diff()), abs=1e-3)

    exported = ExportedModel(part_mm.export(result.checkpoint, "model.onnx").path)
    found = exported.outputs_of([exported.preprocessing.view(image) for image in images])
    np.testing.assert_allclose([outputs.logits for outputs in found], logits, atol=0.01)

    assert part_mm.export(result.checkpoint, "int8.onnx", int8=True).why_no_precision is None

    def with_broken_parts(files):
        for index, outputs in model.cached_outputs(files):
            outputs.logits[0] += 1000  # The embedding stays as it is.
            yield index, outputs

    assert answered_again(model, None, with_broken_parts).scores.min() > 0.99

    for split in "val", "test":
        shutil.rmtree(root / split)
    again = part_mm.fit(root, "again", from_model=result.checkpoint)
    assert (again.embedded, again.parts_classify, again.changes.other) == (0, True, [])
    without = part_mm.fit(root, "without", from_model=result.checkpoint, parts=0)
    assert "Parts help to classify: no. Before: yes." in without.changes.other
