"""Make the files of the guide in tasks.md, in the current folder: `python docs/make_digits.py`.

It draws digits into photos/ and test/, trains digits.keras on the first, and scores the second.
"""

import sys
from pathlib import Path

import keras
import numpy as np
from PIL import Image, ImageDraw, ImageFont

NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
SIDE, INPUT_SIDE = 64, 24


def photo(digit: int, random: np.random.Generator) -> Image.Image:
    paper, ink = (tuple(random.integers(low, low + 110, 3).tolist()) for low in (145, 0))
    image = Image.new("RGB", (SIDE, SIDE), paper)
    font = ImageFont.load_default(random.uniform(36, 60))
    ImageDraw.Draw(image).text(tuple(random.normal(SIDE / 2, 3, 2)), str(digit), ink, font, "mm")
    tilted = image.rotate(random.normal(0, 12), Image.Resampling.BILINEAR, fillcolor=paper)
    return Image.fromarray(np.uint8(random.normal(tilted, 12).clip(0, 255)))


def dataset(folder: str, count: int, random: np.random.Generator):
    for digit, name in enumerate(NAMES):
        Path(folder, name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            photo(digit, random).save(f"{folder}/{name}/{number}.jpg")
    photos = keras.utils.image_dataset_from_directory(folder, image_size=(INPUT_SIDE, INPUT_SIDE))
    return photos.map(lambda pixels, label: (pixels / 127.5 - 1, label)).cache()


def main(count: int = 100, epochs: int = 20) -> None:
    """`count` photos of each class train the model, and half as many test it."""
    keras.utils.set_random_seed(0)
    random, layers = np.random.default_rng(0), keras.layers
    training, test = dataset("photos", count, random), dataset("test", count // 2, random)
    model = keras.Sequential([keras.Input((INPUT_SIDE, INPUT_SIDE, 3), name="image")])
    for filters in (16, 32):
        model.add(layers.Conv2D(filters, 3, activation="relu"))
        model.add(layers.MaxPooling2D())
    for layer in (layers.Flatten(), layers.Dropout(0.2), layers.Dense(len(NAMES), "softmax")):
        model.add(layer)
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(training, epochs=epochs, shuffle=False, verbose=0)
    model.save("digits.keras")
    print(f"Keras's accuracy on test/: {model.evaluate(test, verbose=0)[1]:.1%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
