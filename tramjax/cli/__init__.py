"""The command line: it parses, calls the library and prints."""

import atexit
import contextlib
import gc
import importlib
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from tramjax.cli.arguments import build_parser
from tramjax.errors import InputError, InputWarning
from tramjax.files import TextFile

INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    if argv is None:  # the process is ours: spare it the collector's walks through JAX's objects
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        _stop_gently()
    if "" not in sys.path:
        sys.path.append("")  # for module:Name, in the current folder
    try:
        args = build_parser().parse_args(argv)
        _name_encoding(vars(args))
        module, function = args.run.split(".")
        with warnings.catch_warnings():
            warnings.simplefilter("default", InputWarning)
            warnings.showwarning = _show_warning
            # Imported only now, so that --help and a mistyped flag don't wait for JAX.
            status = getattr(importlib.import_module(f"tramjax.cli.{module}"), function)(args)
        sys.stdout.flush()
        return status or 0
    except BrokenPipeError:  # as from `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        print("error:", " ".join(str(error).splitlines()), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return INTERRUPTED
    return 0


def _name_encoding(flags: dict[str, Any]) -> None:
    """Hand --encoding to each file of data."""
    encoding = flags.pop("text_encoding", "")
    for name in ("file", "labels", "test") if encoding else ():
        if isinstance(files := flags.get(name), list):
            flags[name] = [
                TextFile(file, encoding, may_be_unicode=name == "test") for file in files
            ]
        elif files is not None:
            flags[name] = TextFile(files, encoding, may_be_unicode=name == "test")


def _stop_gently() -> None:
    """Have a kill, or a closed terminal, act as Ctrl-C does; but not under nohup."""

    def stop(*_: object) -> None:
        with contextlib.suppress(OSError):
            os.write(sys.stderr.fileno(), b"stopping, and keeping what there is so far\n")
        raise KeyboardInterrupt

    for number in signal.Signals:
        if number.name in ("SIGINT", "SIGTERM") or (
            number.name == "SIGHUP" and signal.getsignal(number) != signal.SIG_IGN
        ):
            signal.signal(number, stop)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"warning: {message}", file=sys.stderr)
