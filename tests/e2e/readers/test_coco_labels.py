"""COCO's class numbers, crowds and masks, and LVIS."""

import json
import unicodedata

import numpy as np
import pytest

import feedline
from feedline import _history, fn
from harness import as_version_1, build, picture

SQUARE = [[1, 1, 3, 1, 3, 3, 1, 3]]
FIRST_COLUMN = {"size": [4, 6], "counts": [0, 4, 20]}
CATEGORIES = {10: "owl", 2: "cat", 3: "café"}


def thing(category, segmentation=SQUARE, **more):
    box = {"image_id": 1, "category_id": category, "bbox": [1, 1, 2, 2]}
    return box | {"segmentation": segmentation} | more


@pytest.fixture
def coco(tmp_path):
    picture(4, 6).save(tmp_path / "a.png")

    def reader(things, categories=CATEGORIES, image=(), then=lambda outputs: outputs, **arguments):
        content = {
            "images": [{"id": 1, "file_name": "a.png", "width": 6, "height": 4} | dict(image)],
            "categories": [{"id": key, "name": name} for key, name in categories.items()],
            "annotations": things,
        }
        (path := tmp_path / f"{len(list(tmp_path.iterdir()))}.json").write_text(json.dumps(content))
        return build(lambda: then(fn.readers.coco(annotations_file=path, **arguments)))

    return reader


def first(pipe):
    """All outputs but the image, for the first sample."""
    return [output.at(0).tolist() for output in tuple(pipe.run())[1:]]


def test_labels_follow_the_ids_however_the_file_lists_them(coco):
    things = [thing(2), thing(3), thing(10)]
    for categories in (CATEGORIES, dict(reversed(CATEGORIES.items()))):
        pipe = coco(things, categories)
        assert first(pipe)[1] == [1, 2, 3]
        assert pipe.class_map() == {"cat": 1, "café": 2, "owl": 3}
    with pytest.raises(feedline.Error, match='"owl" has label 1 among its 3 classes, but 3'):
        coco(things, category_order="file").build()
    _history.forget()
    assert first(coco(things, category_order="file"))[1] == [2, 3, 1]
    assert first(as_version_1(coco(things)))[1] == [2, 3, 1]


def test_class_map_gives_validation_the_numbers_of_training(coco):
    classes = coco([]).class_map()
    other = {1: "owl", 7: unicodedata.normalize("NFD", "café"), 8: "unused"}
    pipe = coco([thing(1), thing(7)], other, class_map=classes)
    assert (first(pipe)[1], pipe.class_map()) == ([3, 2], classes)
    assert first(coco([thing(1), thing(7)], other, class_map=["café", "owl"]))[1] == [2, 1]
    with pytest.raises(feedline.Error, match=r'class_map.*lacks the category "unused"'):
        coco([thing(8)], other, class_map=classes).build()


def test_categories_that_share_a_name_stay_apart(coco):
    twice = {0: "bees", 1: "bees", 2: "wasps"}
    classes = coco([], twice).class_map()
    assert classes == {"bees (0)": 1, "bees (1)": 2, "wasps": 3}
    assert first(coco([thing(1)], {1: "bees"}, class_map=classes))[1] == [2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"class_map": ["cat", "cat"]}, '"cat" twice'),
        ({"class_ids": [1]}, "needs class_map"),
        ({"class_map": ["cat"], "class_ids": [1, 2]}, "2 values for 1 classes"),
        ({"class_map": ["cat"], "avoid_class_remapping": True}, "cannot be combined"),
    ],
)
def test_a_bad_class_map_is_explained(coco, arguments, message):
    with pytest.raises(feedline.Error, match=message):
        coco([], **arguments).build()


def test_crowds_are_marked_and_one_without_a_mask_comes_only_if_asked_for(coco):
    things = [thing(10, FIRST_COLUMN, iscrowd=1), thing(2)]
    assert first(coco(things, iscrowd=True, image_ids=True))[1:] == [[3, 1], [1], [1, 0]]
    assert first(coco(things, pixelwise_masks=True))[1] == [3, 1]
    assert first(coco(things, polygon_masks=True))[1:3] == [[1], [[0, 0, 4]]]
    for pipe in (
        coco(things, polygon_masks=True, include_iscrowd=True),
        coco(things, polygon_masks=True, iscrowd=True),
        as_version_1(coco(things, polygon_masks=True, category_order="id")),
    ):
        assert first(pipe)[1:3] == [[3, 1], [[1, 0, 4]]]


@pytest.mark.parametrize(
    ("segmentation", "form", "message"),
    [
        (FIRST_COLUMN, "polygon_masks", "only pixelwise_masks"),
        (None, "polygon_masks", "no segmentation"),
        ([], "pixelwise_masks", "no segmentation"),
        ([[1, 1, 3, 3]], "pixelwise_masks", "three corners"),
        ({"size": [4, 6], "counts": [0, 4]}, "pixelwise_masks", "do not add up"),
    ],
)
def test_an_object_without_its_mask_fails_its_sample(coco, segmentation, form, message):
    things = [thing(2, segmentation)]
    with pytest.raises(feedline.BatchError, match=f'a.png.*"cat".*{message}.*allow_missing_masks'):
        first(coco(things, **{form: True}))
    assert first(coco(things, **{form: True}, allow_missing_masks=True))[1] == [1]
    assert first(as_version_1(coco(things, **{form: True})))[1] == [2]


def test_label_0_needs_another_background(coco):
    def masks(**arguments):
        things = [thing(0), thing(1, FIRST_COLUMN)]
        names = {0: "ant", 1: "bee"}
        return coco(things, names, pixelwise_masks=True, avoid_class_remapping=True, **arguments)

    def expected(background):
        mask = np.full((4, 6, 1), background)
        mask[1:3, 1:3], mask[:, 0] = 0, 1
        return mask.tolist()

    with pytest.raises(feedline.Error, match=r'"ant" has the label 0.*background_label'):
        masks().build()
    for background in (255, -1):
        assert first(masks(background_label=background))[2] == expected(background)
    assert first(as_version_1(masks()))[2] == expected(0)


def test_an_image_of_another_size_than_its_annotation_fails(coco):
    def decoded(image, **arguments):
        return coco([], image=image, then=lambda out: fn.decoders.image(out[0]), **arguments)

    turned = {"width": 4, "height": 6}
    with pytest.raises(feedline.BatchError, match="check_image_size"):
        decoded(turned).run()
    for pipe in (
        decoded({}),
        decoded({"width": None, "height": None}),
        decoded(turned, check_image_size=False),
        as_version_1(decoded(turned)),
    ):
        assert pipe.run()[0].shape() == [(4, 6, 3)]


def test_lvis_names_its_images_by_address(coco, tmp_path):
    (tmp_path / "train2017").mkdir()
    (tmp_path / "train2017/1.jpg").write_text("the picture")
    image = {"file_name": None, "coco_url": "http://example.invalid/train2017/1.jpg"}
    batch = coco([thing(2)], image=image | {"neg_category_ids": [3]}).run()
    assert (bytes(batch[0].at(0)), batch[2].at(0).tolist()) == (b"the picture", [1])


@pytest.mark.parametrize(
    ("box", "message", "kept"),
    [
        ([3, 3, -2, -2], r"\[3, 3, -2, -2\] of image .1. has a negative size", []),
        ([0, 0, 0, 0], "is empty, though its mask is not", []),
        ([0.25, 0.25, 0.5, 0.5], "every box lies between 0 and 1", [[0.25, 0.25, 0.5, 0.5]]),
    ],
)
def test_boxes_of_another_convention_are_refused(coco, box, message, kept):
    things = [thing(2, bbox=box)]
    for skip_empty in (False, True):
        with pytest.raises(feedline.Error, match=f"{message}.*check_boxes=False"):
            coco(things, polygon_masks=True, skip_empty=skip_empty).build()
    assert first(coco(things, polygon_masks=True, check_boxes=False))[0] == kept
    assert first(as_version_1(coco(things, polygon_masks=True)))[0] == kept


@pytest.mark.parametrize(
    ("segmentation", "message"),
    [
        ([[0.2, 0.2, 0.5, 0.2, 0.5, 0.7]], "in shares of the image's size"),
        ([[7, 1, 9, 1, 9, 3]], "outside the image"),
        ({"size": [4, 6], "counts": [24]}, "mark no pixel"),
    ],
)
def test_a_segmentation_that_paints_nothing_fails_its_sample(coco, segmentation, message):
    with pytest.raises(feedline.BatchError, match=f"{message}.*allow_missing_masks"):
        coco([thing(2, segmentation)], pixelwise_masks=True).run()


def test_a_misspelt_list_of_annotations_is_named(tmp_path):
    content = {"images": [{"id": 1, "file_name": "a.png"}], "annotation": [thing(2)]}
    (path := tmp_path / "a.json").write_text(json.dumps(content))
    with pytest.raises(feedline.Error, match='has "annotation" in place of "annotations"'):
        build(lambda: fn.readers.coco(annotations_file=path)).build()


def test_a_decomposed_file_name_finds_its_image(coco, tmp_path):
    (tmp_path / "caf\u00e9.png").write_bytes(b"image")
    pipe = coco([thing(2)], image={"file_name": "cafe\u0301.png"})
    assert bytes(pipe.run()[0].at(0)) == b"image"


def test_a_split_with_a_class_of_its_own_is_still_compared(coco):
    coco([], {1: "ant", 2: "bee", 3: "cat"}).build()
    with pytest.raises(feedline.Error, match='"bee" has label 1'):
        coco([], {1: "bee", 2: "cat", 3: "dog"}).build()
