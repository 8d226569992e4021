"""Fuzz the reader of class names. An input is a whole file."""

from converter.artifacts.tasks.labels import read_labels
from fuzz import harness


def seeds():
    return [
        b'cat\n"a ""big"" dog",\n',
        "0: caf\xe9\r\n2 th\xe9\r\n".encode("utf-16"),
        b'["cat", "dog"]',
        b'{"cat": 0, "dog": 2}',
        b'{"id2label": {"0": "cat", "1": ["n02", "dog"]}}',
        b"# pets\nitem { id: 1 name: 'cat' }\nitem { id: 2 display_name: \"dog\" }",
    ]


def check(data):
    with harness.refusable_file(data, "labels.txt") as path:
        names = read_labels(path).filled()
        assert "\n".join(names).encode().count(b"\n") == len(names) - 1


if __name__ == "__main__":
    harness.run(check, seeds())
