"""What is written beside or into a flatbuffer for the app that takes it."""

from collections.abc import Iterator
from pathlib import Path

from converter.files import model_files
from converter.options import FLAGS, Options
from converter.reading import walk


def side_files(options: Options) -> list[Path]:
    """What the options ask to be written besides the model."""
    paths = [getattr(options, name) for name, flag in FLAGS.items() if flag.writes]
    if options.c_array:
        from converter.artifacts.c_array import header_path

        paths.append(header_path(options.c_array))
    return [path for path in paths if path]


def files_written(out: Path, options: Options) -> list[Path]:
    """With those of an earlier --dump, or others of their names, which it would replace."""
    dumps = [*options.dump.glob("[0-9]-*.txt"), options.dump / "rules.txt"] if options.dump else []
    return [out, *side_files(options), *dumps]


def files_read(model: Path, options: Options) -> Iterator[Path]:
    yield from model_files(model)
    for name, value in vars(options).items():
        # A recipe may be updated in place.
        is_updated = name == "recipe" and value == options.write_recipe
        if isinstance(value, Path) and not (FLAGS[name].writes or is_updated):
            yield value
    if options.labels and options.labels.is_dir():
        folders = (each for each in walk(options.labels) if each[0] != options.labels)
        yield from (folder / name for folder, _, names in folders for name in names)
    if options.calibration:
        from converter.samples.listing import sample_files

        yield from sample_files(options.calibration.values())
