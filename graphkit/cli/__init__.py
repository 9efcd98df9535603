"""The `graphkit` command and its exit codes."""

import io
import os
import sys
import warnings
from collections.abc import Sequence

from graphkit.cli.options import UNUSABLE, run_extensions
from graphkit.cli.parser import build_parser
from graphkit.cli.terminal import complain
from graphkit.errors import GraphkitError

__all__ = ["build_parser", "main"]


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A console's code page may lack a name's characters.
            stream.reconfigure(errors="backslashreplace")
    arguments = build_parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning, append=True)  # It may hold for each of several files.
            warnings.showwarning = lambda message, *_, **__: complain(f"warning: {message}")
            run_extensions(arguments)
            status: int = arguments.run(arguments)
        sys.stdout.flush()
    except GraphkitError as error:
        complain(error)
        return UNUSABLE
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has had enough; keep the last flush from failing too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return status
