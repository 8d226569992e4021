"""What a file and its references answer, one call at a time."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TypeAlias

from converter.errors import ConverterError
from converter.frontends.source import Arrays, Call
from converter.ir import Signature
from converter.runtime.engines import Engine
from converter.runtime.executor import Executor
from converter.runtime.isolation import isolated_engine
from converter.validation.calls import arguments, results
from converter.validation.selection import Selection
from converter.validation.silence import silenced

# It reads one call for each answer.
Reference: TypeAlias = "Callable[[Iterable[Call]], Iterator[Arrays]]"


class NoAnswer(ConverterError):
    """The reference is at fault, and not the samples or the file."""


def answered(reference: Reference, calls: Iterable[Call]) -> Iterator[tuple[Call, Arrays]]:
    pending: deque[Call] = deque()
    answers = None
    for call in calls:
        pending.append(call)
        try:
            answers = answers or reference(iter(pending.popleft, None))
            answer = next(answers)
        except ConverterError as error:
            raise NoAnswer(error.cause, error.remedy, node=error.node, op=error.op) from error
        yield call, answer


def own_answers(selection: Selection, calls: Iterable[Call]) -> Iterator[Arrays]:
    """Of the tool that saved the model."""
    answers = selection.source.answers(selection.options, calls)
    while True:
        with silenced():
            answer = next(answers, None)
        if answer is None:
            return
        yield selection.as_in_file(answer)


def lowered_answers(selection: Selection, calls: Iterable[Call]) -> Iterator[Arrays]:
    executor = Executor(selection.lowering)
    by_key = {signature.key: signature for signature in selection.lowering.keyed_signatures}
    for call in calls:
        signature = by_key[call.signature]
        outputs = executor.run(signature.graph, arguments(signature, call))
        yield selection.as_in_file(results(signature, outputs))


class FileRunner(ExitStack):
    """Calls a file by the names of its source. With `resets`, no call finds an earlier's state."""

    def __init__(
        self, path: Path, runtime: str, signatures: Sequence[Signature], *, resets: bool
    ) -> None:
        super().__init__()
        self._path, self._runtime, self._resets = path, runtime, resets
        self._signatures = {signature.key: signature for signature in signatures}
        self._engine: Engine | None = None

    def answer(self, call: Call) -> Arrays:
        if self._resets or not self._engine:
            self.close()
            self._engine = self.enter_context(isolated_engine(self._path, self._runtime))
        engine, signature = self._engine, self._signatures[call.signature]
        own = engine.signature(call.signature if engine.file.signature_defs else None)
        keys = (port.key for port in own.inputs)
        outputs = engine.run(own.key, dict(zip(keys, arguments(signature, call), strict=True)))
        return results(signature, (outputs[port.key] for port in own.outputs))
