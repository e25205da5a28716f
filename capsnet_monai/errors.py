"""Errors that the user can mend, and how any error becomes one line."""

# What ends the refusal of an image that is not of the task's anatomy.
OTHER_ANATOMY = "For another part of the body, train a model with capsnet-monai train custom"


class InputError(ValueError):
    """A scan, a list, a setting or a weights file that cannot be used. The message says why."""


def find_cause(error: BaseException) -> BaseException:
    """The error that explains a failure, without the wrappers of MONAI's transforms and config parser."""
    while not isinstance(error, InputError) and error.__cause__ is not None:
        error = error.__cause__
    return error


def one_line(error: BaseException) -> str:
    cause = find_cause(error)
    return " ".join(str(cause).splitlines()) or type(cause).__name__


def case_failure(source: str, error: BaseException) -> dict[str, str]:
    """The result of a case that failed. Its message names the file at fault, or else the case's own."""
    named = isinstance(find_cause(error), InputError)
    return {"status": "failed", "message": one_line(error) if named else f"{source}: {one_line(error)}"}
