"""Show this package's log records as lines in the terminal. Only a program that is run from there does so."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

PACKAGE = "capsnet_monai"
# Below the level of every handler.
UNSHOWN = logging.NOTSET - 1


class TerminalHandler(logging.Handler):
    """Progress goes to stdout. Warnings and errors go to stderr, after their level or the record's ``prefix``."""

    def emit(self, record: logging.LogRecord) -> None:
        from capsnet_monai.utils.console import tell  # it imports PyTorch

        if record.levelno < logging.WARNING:
            tell(record.getMessage(), sys.stdout)
        else:
            tell(f"{getattr(record, 'prefix', record.levelname.lower())}: {record.getMessage()}")


@contextmanager
def only_our_messages() -> Iterator[None]:
    """For the command. MONAI, Ignite and nibabel log errors that they also raise, which it reports once itself."""
    logger, handler, make_record = logging.getLogger(PACKAGE), TerminalHandler(), logging.getLogRecordFactory()

    # Those libraries add handlers of their own as they are imported, so a filter on a handler would miss them.
    def demoting_others(*arguments: Any, **options: Any) -> logging.LogRecord:
        record = make_record(*arguments, **options)
        if str(record.name).partition(".")[0] != PACKAGE and record.levelno in range(logging.CRITICAL):
            record.levelno = UNSHOWN
        return record

    level, propagate, handlers = logger.level, logger.propagate, logger.handlers
    logger.setLevel(logging.INFO)
    logger.propagate, logger.handlers = False, [handler]
    logging.setLogRecordFactory(demoting_others)
    try:
        yield
    finally:
        logging.setLogRecordFactory(make_record)
        logger.propagate, logger.handlers = propagate, handlers
        logger.setLevel(level)


def show_unless_configured() -> None:
    """For ``python -m monai.bundle run``, unless it has a ``logging_file``. Any other program is left alone."""
    logger, program = logging.getLogger(PACKAGE), getattr(sys.modules["__main__"], "__package__", None)
    if program == "monai.bundle" and not logger.hasHandlers():
        logger.setLevel(logger.level or logging.INFO)
        logger.addHandler(TerminalHandler())
