"""The entry point: parse the command line, import and run one command, and report errors."""

import importlib
import io
import logging
import re
import signal
import sys

from mdsan_ros.cli.options import build_parser, format_flag
from mdsan_ros.errors import ArgumentError, MdsanError
from mdsan_ros.inference.library_threads import limit_library_threads

_EXIT_FAILURE = 1
_EXIT_INTERRUPTED = 128 + signal.SIGINT
# OpenCV and ONNX Runtime raise their own exception types, not MemoryError.
_ALLOCATION_FAILURE = re.compile("Insufficient memory|Failed to allocate|bad_alloc")


class _DuplicateFilter(logging.Filter):
    """Drop repeated log messages, which occur when a command reads a bag several times."""

    def __init__(self) -> None:
        super().__init__()
        self._logged_messages: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        message = record.getMessage()
        is_new = message not in self._logged_messages
        self._logged_messages.add(message)
        return is_new


def configure_logging() -> None:
    """Send the package's log to standard error, each distinct message once."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("mdsan: %(message)s"))
    handler.addFilter(_DuplicateFilter())
    logger = logging.getLogger("mdsan_ros")
    logger.handlers = [handler]
    logger.propagate = False
    logger.setLevel(logging.INFO)


def main(argv: list[str] | None = None) -> int:
    """Run the command in `argv`, and return the exit status."""
    options = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a filename need not be UTF-8
    limit_library_threads()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as after Ctrl-C
    configure_logging()
    try:
        importlib.import_module(f"mdsan_ros.cli.{options.command}").run(options)
    except ArgumentError as error:
        flags = [format_flag(name) for name in error.arguments if name in options]
        return _report_error(f"{error} (see {', '.join(flags)})" if flags else str(error))
    except (MdsanError, OSError) as error:
        return _report_error(str(error))
    except ModuleNotFoundError as error:
        extra = "[train]" if options.command in ("train", "adapt") else ""
        return _report_error(
            f"{error.name} is not installed: run pip install '.{extra}' in a clone of mdsan_ros"
        )
    except KeyboardInterrupt:
        print("mdsan: interrupted", file=sys.stderr)
        return _EXIT_INTERRUPTED
    except Exception as error:
        if not (isinstance(error, MemoryError) or _ALLOCATION_FAILURE.search(str(error))):
            raise
        return _report_error("out of memory: use smaller images, or free some memory")
    return 0


def _report_error(message: str) -> int:
    print(f"mdsan: error: {message}", file=sys.stderr)
    return _EXIT_FAILURE
