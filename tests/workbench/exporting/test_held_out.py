import shutil
from dataclasses import replace

import numpy as np
import pytest

import part_mm
from part_mm.workbench.evaluation.confusions import recorded_answers
from part_mm.workbench.exporting.held_out import answered_again
from part_mm.workbench.recognizers.loading import recognizer_for


def data_of(recognizer, root):
    return recognizer.card.split.apply(recognizer.read_data(root))


@pytest.fixture(params=["fitted_on_overlapping", "trained_on_overlapping"])
def recognizer(request):
    return recognizer_for(request.getfixturevalue(request.param))


def test_a_graph_that_changes_nothing_gives_the_models_own_answers(recognizer, overlapping):
    answers = answered_again(recognizer, data_of(recognizer, overlapping), recognizer.cached_outputs)
    own = recognizer.held_out_answers
    assert not own.right.all()
    for name in "scores", "right", "groups", "test_scores", "test_right":
        np.testing.assert_allclose(getattr(answers, name), getattr(own, name), atol=1e-3)


def test_a_graph_that_always_names_one_class_is_right_only_on_that_class(recognizer, overlapping):
    push = np.array([1000, 0, 0, 0])
    towards_it = np.linalg.pinv(recognizer.network.head.fc.weight.detach().numpy(), 1e-4) @ push

    def broken(paths):
        for index, outputs in recognizer.cached_outputs(paths):
            yield index, replace(outputs, logits=outputs.logits + push, embedding=outputs.embedding + towards_it)

    catalog = data_of(recognizer, overlapping)
    answers = answered_again(recognizer, catalog, broken)
    cross_validated = [answer for answer in recorded_answers(recognizer.card.fit) if answer.split == "train"]
    held_out = cross_validated or catalog.splits["val"]
    assert answers.right.sum() == sum(photo.label == 0 for photo in held_out)
    assert answers.test_right.sum() == sum(photo.label == 0 for photo in catalog.splits["test"])
    assert answers.scores.min() > 0.99


def test_it_gives_no_answers_once_a_photograph_is_gone(recognizer, overlapping, tmp_path):
    root = shutil.copytree(overlapping, tmp_path / "moved")
    assert len(answered_again(recognizer, data_of(recognizer, root), recognizer.cached_outputs).scores)
    min(root.glob("test/*/*")).unlink()
    with pytest.raises(part_mm.PartError, match="have changed"):
        answered_again(recognizer, data_of(recognizer, root), recognizer.cached_outputs)
