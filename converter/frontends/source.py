"""What the pipeline and validation ask of a model, whatever its kind."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from converter.errors import ConverterError
from converter.ir import Array, Port, Program, Type
from converter.options import Options

Arrays: TypeAlias = "dict[str, Array]"


class Call(NamedTuple):
    signature: str
    inputs: Arrays


class Prototype(NamedTuple):
    """How a signature is called."""

    inputs: list[Port]
    input_types: list[Type]
    outputs: list[Port]


class Outline(NamedTuple):
    """What is known of the selected signatures without lowering them."""

    prototypes: dict[str, Prototype]
    changes_state: bool
    has_half_precision: bool


class Source(ABC):
    """A model as its own tool saved it. The options select a part of it."""

    # For messages: what this kind of model is called, and what gives its `answers`.
    noun: str
    judge: str
    # The `kind` in the JSON of `inspect`.
    kind: str

    @property
    @abstractmethod
    def files(self) -> list[Path]:
        """All that the model is read from."""

    @property
    def warnings(self) -> list[str]:
        """What is doubtful about the files, whatever is selected of them."""
        return []

    def op_counts(self) -> dict[str, int]:
        """Its own ops by name, for `inspect`."""
        return {}

    @abstractmethod
    def lower(self, options: Options) -> Program:
        """What the model means, in builtins of any type and rank."""

    @abstractmethod
    def outline(self, options: Options) -> Outline: ...

    def selecting(self, keys: Sequence[str], options: Options) -> Options:
        """The options that select the signatures of a file with these keys, where there are any."""
        known = self.outline(options).prototypes
        return dataclasses.replace(options, signature=tuple(key for key in keys if key in known))

    def answers(self, options: Options, calls: Iterable[Call]) -> Iterator[Arrays]:
        """The reference: what the model's own runtime returns, reading a call for each answer."""
        raise ConverterError(f"nothing is at hand that runs a {self.noun} as it was saved")
