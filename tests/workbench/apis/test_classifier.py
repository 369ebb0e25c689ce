import io
import pickle
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.utils import estimator_checks, get_tags

import part_mm
from part_mm import PartError
from tests.helpers import edited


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


def test_a_model_from_the_command_loads_with_sorted_classes_and_the_parameters_that_make_it(fitted, tinted):
    names = ["9", "10", "b", "a"]
    loaded = part_mm.Classifier.load(edited(fitted.checkpoint, classes=names), dtype="float32")
    assert loaded.classes_.tolist() == sorted(names)
    paths, labels = split(tinted, "test")
    assert loaded.predict(paths).tolist() == [names[sorted(set(labels)).index(label)] for label in labels]
    assert set(loaded.backbone.split("+")) == {"tiny-dino", "tiny-siglip"}
    assert (loaded.parts, loaded.dtype) == (0, "float32")


@pytest.mark.parametrize("kinds", [[5, 8, 11, 14], [-1.0, 2.0], [True, False]])  # As text, 11 would come before 5.
def test_labels_and_parameters_survive_saving_and_pickling(tiny, tinted, kinds):
    paths, labels = split(tinted, "test")
    y = np.array(kinds)[np.unique(labels, return_inverse=True)[1] * len(kinds) // 4]
    classifier = part_mm.Classifier(["tiny-dino"], framing=Fraction(3, 4), parts=np.int64(0), channels="RGB")
    classifier.fit(X=paths, y=y).save("model.pth")
    for again in part_mm.Classifier.load("model.pth"), pickle.loads(pickle.dumps(classifier)):
        assert again.get_params() == classifier.get_params()
        assert again.predict(paths).dtype == y.dtype
        assert again.score(paths, y) == classifier.score(paths, y) > 0.8


@pytest.mark.parametrize("routed", [False, True])
def test_groups_reach_both_the_splitter_and_fit(tiny, tinted, routed):
    paths, labels = split(tinted, "train")
    shoots = np.arange(len(paths)) // 4
    classifier = part_mm.Classifier("tiny-dino", parts=0)
    with config_context(enable_metadata_routing=routed):
        arguments = dict(estimator=classifier.set_fit_request(groups=True)) if routed else dict(groups=shoots)
        arguments = dict(estimator=classifier, cv=GroupKFold(2), params={"groups": shoots}) | arguments
        results = cross_validate(X=paths, y=labels, return_estimator=True, error_score="raise", **arguments)
    assert results["test_score"].tolist() == [1, 1]
    groups = np.reshape(results["estimator"][0].model_file_.card.fit.groups, (-1, 4))
    assert (groups == groups[:, :1]).all()


class OnRows(part_mm.Classifier):
    """scikit-learn's checks pass tables of numbers. This draws each row as an image."""

    def _as_files(self, images):
        rows = np.uint8(128 + 127 * np.tanh(np.asarray(images, float)))
        return super()._as_files([np.tile(np.repeat(row, 8), (8, 1)) for row in rows])


@pytest.mark.parametrize(
    "check",
    [
        "check_valid_tag_types",
        "check_estimator_tags_renamed",
        "check_mixin_order",
        "check_no_attributes_set_in_init",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_get_params_invariance",
        "check_set_params",
        "check_fit_score_takes_y",
        "check_estimators_overwrite_params",
        "check_estimators_unfitted",
        "check_classifiers_one_label",
        "check_classifiers_regression_target",
        "check_supervised_y_2d",
        "check_requires_y_none",
    ],
)
def test_scikit_learns_own_checks(tiny, check):
    assert not get_tags(part_mm.Classifier()).input_tags.two_d_array  # which makes `check_estimator` skip them all
    getattr(estimator_checks, check)("Classifier", OnRows("tiny-dino", parts=0))


def test_bad_input_is_named(tiny, tinted):
    paths, labels = split(tinted, "test")
    classifier = part_mm.Classifier("tiny-dino", parts=0)
    with pytest.raises(NotFittedError):
        classifier.predict(paths)
    for images, given, message in [
        (paths, labels[1:], "20 labels"),
        (paths, [*labels[:-1], float("nan")], "Image 19 has no label"),
        (paths, ["one"] * 20, "more than one class"),
        (paths, np.linspace(0, 1, 20), "Unknown label type: continuous"),
        (paths, [*labels[:-1], 7], "Some labels are text"),
        ([*paths[:-1], "absent.jpg"], labels, "Image 19 cannot be used"),
        ([*paths[:-1], 7], labels, "Cannot take int"),
        ([*paths[:-1], b"no image"], labels, "Image 19 cannot be used"),
    ]:
        with pytest.raises(PartError, match=message):
            classifier.fit(images, given)
    with pytest.raises(PartError, match="Image 1 cannot be used"):
        classifier.fit(paths, labels).predict([paths[0], "absent.jpg"])
