"""MediaPipe itself gives the right result with our files, for each task."""

import numpy as np
import pytest
from PIL import Image

import converter
from converter.errors import ConverterError
from tests.support.models import save

tf = pytest.importorskip("tensorflow")
mp = pytest.importorskip("mediapipe")

COLOURS = {"red": (220, 40, 30), "grün": (20, 200, 60), "blue": (50, 30, 240)}
IMAGE = tf.TensorSpec([None, 16, 16, 3], name="image")
SCALING = {"mean": 127.5, "std": 127.5}


@pytest.fixture
def task(tmp_path, out):
    """Converts a function, checks it against TensorFlow, and opens it as a task of MediaPipe's."""
    opened = []

    def create(name, function, *, spec=IMAGE, labels=COLOURS, settings=None, **options):
        save(tmp_path / "model", function, spec)
        if labels:
            options["labels"] = tmp_path / "labels.txt"
            options["labels"].write_bytes("\r\n".join([*labels, "", ""]).encode("utf-8-sig"))
        kind = "-".join(name.lower().split())
        converter.convert(tmp_path / "model", out, task=kind, validate=True, **options)
        family, name = (
            getattr(mp.tasks, "audio" if "Audio" in name else "vision"),
            name.replace(" ", ""),
        )
        base = mp.tasks.BaseOptions(model_asset_path=str(out))
        chosen = getattr(family, f"{name}Options")(base, **settings or {})
        opened.append(getattr(family, name).create_from_options(chosen))
        return opened[-1]

    yield create
    for each in opened:
        each.close()


def picture(*colours):
    """Stripes from left to right, 64 pixels high and 96 wide."""
    row = np.repeat(np.array(colours, np.uint8), 96 // len(colours), axis=0)
    return mp.Image(mp.ImageFormat.SRGB, np.tile(row, (64, 1, 1)))


def scaled(colour):
    return np.array(colour) / 127.5 - 1


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum()


def channel_means(image):
    return tf.reduce_mean(tf.nn.conv2d(image, tf.eye(3)[None, None], 1, "SAME"), [1, 2])


@pytest.mark.parametrize(
    "options",
    [{}, {"quantize": "int8"}, {"quantize": "int8", "input_type": "uint8", "output_type": "uint8"}],
    ids=str,
)
def test_an_image_classifier(task, tmp_path, options):
    # None is black or white, so calibration sees less than the range of pixels.
    (tmp_path / "photos").mkdir()
    for name, colour in COLOURS.items():
        Image.new("RGB", (20, 30), colour).save(tmp_path / f"photos/{name}.png")
    options = SCALING | options | ({"calibration": tmp_path / "photos"} if options else {})
    classifier = task("Image Classifier", lambda x: tf.nn.softmax(channel_means(x)), **options)
    for name, colour in COLOURS.items():
        best = classifier.classify(picture(colour)).classifications[0].categories[0]
        assert best.category_name == name
        assert best.score == pytest.approx(softmax(scaled(colour)).max(), abs=0.01)


def test_int4_weights_are_refused_since_mediapipe_cannot_load_them(task, tmp_path, out):
    weights = np.random.default_rng(0).normal(size=(768, 8)).astype(np.float32)
    with pytest.raises(ConverterError, match="without int4 weights"):
        task(
            "Image Embedder",
            lambda x: tf.reshape(x, [-1, 768]) @ weights,
            labels=None,
            quantize="weights-int4",
        )
    converter.convert(tmp_path / "model", tmp_path / "float", task="image-embedder")
    report = converter.convert(tmp_path / "float", out, quantize="weights-int4")
    assert any("MediaPipe will not take" in warning for warning in report.warnings)
    with pytest.raises(Exception, match="bytes"):
        mp.tasks.vision.ImageEmbedder.create_from_model_path(str(out))


def test_an_image_embedder(task):
    embedder = task("Image Embedder", channel_means, labels=None, **SCALING)
    (found,) = embedder.embed(picture(COLOURS["red"])).embeddings
    np.testing.assert_allclose(found.embedding, scaled(COLOURS["red"]), atol=1e-4)


@pytest.mark.parametrize(
    "ending",
    [tf.nn.softmax, tf.identity, lambda x: tf.image.resize(tf.nn.softmax(x), [32, 32])],
    ids=["softmax", "logits", "resized"],
)
def test_an_image_segmenter(task, ending):
    settings = {"output_category_mask": True}
    segmenter = task("Image Segmenter", lambda x: ending(2 * x), settings=settings, **SCALING)
    result = segmenter.segment(picture(*COLOURS.values()))
    assert segmenter.labels == list(COLOURS)
    assert result.category_mask.numpy_view()[32, [10, 48, 85]].ravel().tolist() == [0, 1, 2]
    confidence = result.confidence_masks[0].numpy_view()[32, 10].item()
    assert confidence == pytest.approx(softmax(2 * scaled(COLOURS["red"]))[0], abs=1e-3)


def suppressed(image):
    """A box on the upper left and one on the lower right, each of the class of its colour."""
    boxes = tf.constant([[[[0, 0, 0.5, 0.25]], [[0.25, 0.5, 1, 1]]]])
    scores = tf.stack([image[:, 8, 2], image[:, 8, 13]], 1) / 2 + 0.5
    # More classes than a loop over them is unrolled for by default.
    scores = tf.pad(scores, [(0, 0), (0, 0), (0, 17)])
    return tf.image.combined_non_max_suppression(boxes, scores, 2, 5, score_threshold=0.5)


def as_the_object_detection_api(image):
    boxes, scores, classes, count = suppressed(image)
    return {
        "detection_boxes": boxes,
        "detection_classes": classes + 1,
        "detection_scores": scores,
        "num_detections": tf.cast(count, tf.float32),
        "raw_detection_boxes": boxes * 2,
    }


DETECTED = [*COLOURS, *(f"unused {number}" for number in "abcdefghijklmnopq")]
LABEL_MAP = [f"item {{ id: {number} name: '{name}' }}" for number, name in enumerate(DETECTED, 1)]


@pytest.mark.parametrize(
    ("function", "labels"),
    [
        (suppressed, DETECTED),
        (suppressed, LABEL_MAP),
        (lambda x: tuple(suppressed(x)), DETECTED),
        (as_the_object_detection_api, DETECTED),
        (as_the_object_detection_api, LABEL_MAP),
    ],
    ids=["named", "named-map", "unnamed", "api", "api-map"],
)
def test_an_object_detector(task, function, labels):
    detector = task("Object Detector", function, labels=labels, **SCALING)
    found = {
        x.categories[0].category_name: (*vars(x.bounding_box).values(), x.categories[0].score)
        for x in detector.detect(picture(COLOURS["red"], COLOURS["blue"])).detections
    }
    assert found.keys() == {"red", "blue"}
    assert found["red"] == pytest.approx((0, 0, 24, 32, 220 / 255), abs=1e-3)
    assert found["blue"] == pytest.approx((48, 16, 48, 48, 240 / 255), abs=1e-3)


@pytest.mark.parametrize("labels", [DETECTED[1:], [*DETECTED, "one more"]], ids=["few", "many"])
def test_a_detector_is_refused_a_wrong_count_of_labels(task, labels):
    with pytest.raises(ConverterError, match="the model gives the classes 0 to 19"):
        task("Object Detector", suppressed, labels=labels, **SCALING)


def test_outputs_that_cannot_be_told_apart_need_an_order(task):
    def detect(image):
        boxes, scores, classes, count = suppressed(image)
        return {"b": boxes, "s": scores, "c": tf.round(classes + scores / 8), "n": count}

    with pytest.raises(ConverterError, match=r"(?s)which is which.*--output-order"):
        task("Object Detector", detect, **SCALING)
    detector = task("Object Detector", detect, output_order="b,c,s,n", **SCALING)
    found = detector.detect(picture(COLOURS["red"], COLOURS["blue"])).detections
    assert [x.categories[0].category_name for x in found] == ["blue", "red"]


@pytest.mark.parametrize("key", ["num_detections", "detection_scores"])
def test_a_detector_is_refused_an_axis_too_many(task, key):
    def detect(image):
        outputs = as_the_object_detection_api(image)
        return outputs | {key: outputs[key][..., None]}

    with pytest.raises(ConverterError, match=r"expects the outputs boxes \[1,n,4\]"):
        task("Object Detector", detect, **SCALING)


def test_a_detector_that_ends_in_tflites_own_op(task):
    whole = {"max_detections": 2, "max_classes_per_detection": 1, "num_classes": 3}
    real = {"nms_score_threshold": 0.5, "nms_iou_threshold": 0.5}
    real |= dict.fromkeys(["y_scale", "x_scale", "h_scale", "w_scale"], 1)
    attrs = [f'attr {{ key: "{key}" value {{ i: {value} }} }}' for key, value in whole.items()]
    attrs += [f'attr {{ key: "{key}" value {{ f: {value} }} }}' for key, value in real.items()]

    @tf.function(experimental_implements=f'name: "TFLite_Detection_PostProcess" {" ".join(attrs)}')
    def stand_in(boxes, scores, anchors):
        return [tf.constant(0.0) for _ in range(4)]

    def detect(image):
        scores = tf.pad(image[:, 8, 2:3] / 2 + 0.5, [(0, 0), (0, 0), (1, 0)])
        return stand_in(image[:, 0, :1, :1] * tf.zeros(4), scores, tf.constant([[0.5] * 4]))[::-1]

    detector = task("Object Detector", detect, **SCALING)
    (found,) = detector.detect(picture(COLOURS["blue"])).detections
    assert found.categories[0].category_name == "blue"
    assert list(vars(found.bounding_box).values()) == [24, 16, 48, 32]


def test_a_detector_with_loops_pixels_and_a_varying_count(task, tmp_path):
    def detect(pixels):
        image = tf.map_fn(lambda x: tf.cast(x, tf.float32) / 255, pixels, tf.float32)
        boxes = tf.constant([[0, 0, 0.5, 0.25], [0.25, 0.5, 1, 1]])
        scores = tf.nn.conv2d(image, tf.eye(3)[None, None], 1, "SAME")[0, 8, 2::11]
        best = tf.reduce_max(scores, 1)
        kept = tf.image.non_max_suppression(boxes, best, 2, score_threshold=0.5)
        parts = [tf.gather(x, kept)[None] for x in (tf.argmax(scores, 1), best, boxes)]
        return [*parts, tf.size(kept)]

    photo = np.random.default_rng(0).integers(0, 256, (8, 1, 16, 16, 3))
    options = {"quantize": "int8", "calibration": lambda: [[x] for x in photo]}
    spec = tf.TensorSpec([None, 16, 16, 3], tf.uint8, "pixels")
    detector = task("Object Detector", detect, spec=spec, **options)
    black, red, blue = (0, 0, 0), COLOURS["red"], COLOURS["blue"]
    for colours, names in [
        ((black, blue), ["blue"]),
        ((red, blue), ["blue", "red"]),
        ([black], []),
    ]:
        found = detector.detect(picture(*colours)).detections
        assert [x.categories[0].category_name for x in found] == names


@pytest.mark.parametrize("shape", [[None, 2048], [None]], ids=str)
def test_an_audio_classifier(task, shape):
    def pitch(wave):
        power = tf.reduce_mean(tf.abs(tf.signal.stft(wave, 256, 256)), 1)
        return tf.nn.softmax(tf.gather(power, [16, 64], axis=1))

    def like_yamnet(wave):
        return {"scores": pitch(wave[None]), "spectrum": tf.abs(tf.signal.stft(wave, 256, 256))}

    options = {"spec": tf.TensorSpec(shape, name="wave"), "labels": ["low", "high"]}
    options |= {"function": pitch, "sample_rate": 8000}
    if shape == [None]:
        options["function"] = like_yamnet
        with pytest.raises(ConverterError, match=r"(?s)wave: float32\[\?\].*--input-shape"):
            task("Audio Classifier", **options)
        options |= {"input_shape": "wave=2048", "output_tensor": "scores"}
    classifier = task("Audio Classifier", **options)
    for name, hertz in (("low", 500), ("high", 2000)):
        tone = np.sin(2 * np.pi * hertz * np.arange(4096) / 16000).astype(np.float32)
        clip = mp.tasks.components.containers.AudioData.create_from_array(tone, 16000)
        best = classifier.classify(clip)[0].classifications[0].categories[0]
        assert (best.category_name, round(best.score, 2)) == (name, 1)
