"""What is written beside or into a flatbuffer for the app that takes it."""

from pathlib import Path

from converter.options import FLAGS, Options


def side_files(options: Options) -> list[Path]:
    """What the options ask to be written besides the model."""
    paths = [getattr(options, name) for name, flag in FLAGS.items() if flag.writes]
    if options.c_array:
        from converter.artifacts.c_array import header_path

        paths.append(header_path(options.c_array))
    return [path for path in paths if path]
