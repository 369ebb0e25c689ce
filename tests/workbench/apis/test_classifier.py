import io

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

import part_mm
from part_mm import PartError


def split(root, name):
    paths = sorted(root.glob(f"{name}/*/*"))
    return paths, [path.parent.name for path in paths]


def test_it_makes_the_model_that_fit_makes_from_any_kind_of_image(tiny, overlapping, fitted_on_overlapping):
    paths, labels = split(overlapping, "train")
    kinds = str, Image.open, lambda path: path.read_bytes(), lambda path: io.BytesIO(path.read_bytes())
    images = [kinds[row % 4](path) for row, path in enumerate(paths)]
    classifier = clone(part_mm.Classifier("tiny-dino", parts=0)).fit(images, np.array(labels, object))
    new, truth = split(overlapping, "test")
    theirs = part_mm.predict(fitted_on_overlapping, new, unknown_below=0)
    assert classifier.predict(new).tolist() == [each.label for each in theirs] != truth
    np.testing.assert_allclose(classifier.predict_proba(new).max(1), [each.score for each in theirs], atol=0.02)

    classifier.save("elsewhere/model.pth")
    loaded = part_mm.Classifier.load("elsewhere/model.pth")
    np.testing.assert_allclose(loaded.predict_proba(new), classifier.predict_proba(new), atol=1e-6)
    assert part_mm.predict("elsewhere/model.pth", new[0], unknown_below=0)[0].label == theirs[0].label


def test_cross_val_score_with_numbered_labels_and_groups(tiny, tinted):
    paths, labels = split(tinted, "train")
    numbers = 5 + 3 * np.unique(labels, return_inverse=True)[1]  # As text, 11 would come before 5.
    classifier = part_mm.Classifier("tiny-dino", parts=0)
    assert cross_val_score(classifier, paths, numbers, cv=2, error_score="raise").tolist() == [1, 1]
    classifier.fit(paths, numbers, groups=np.arange(len(paths)) // 4).save("model.pth")
    assert classifier.classes_.tolist() == [5, 8, 11, 14]
    groups = np.array(torch.load("model.pth")["fit"]["groups"]).reshape(-1, 4)
    assert (groups == groups[:, :1]).all()


def test_bad_input_is_named(tiny, tinted):
    paths, labels = split(tinted, "test")
    classifier = part_mm.Classifier("tiny-dino", parts=0)
    with pytest.raises(NotFittedError):
        classifier.predict(paths)
    for images, given, message in [
        (paths, labels[1:], "20 labels"),
        (paths, [*labels[:-1], float("nan")], "Image 19 has no label"),
        (paths, ["one"] * 20, "two classes"),
        ([*paths[:-1], 7], labels, "Cannot take int"),
        ([*paths[:-1], b"no image"], labels, "Image 19 cannot be used"),
    ]:
        with pytest.raises(PartError, match=message):
            classifier.fit(images, given)
    with pytest.raises(PartError, match="Image 1 cannot be used"):
        classifier.fit(paths, labels).predict([paths[0], "absent.jpg"])
