import warnings

from capsnet_monai.utils.quiet import quietly


def test_spans_that_overlap_as_those_of_two_threads_do_restore_the_filters():
    with warnings.catch_warnings(record=True, action="always") as seen:
        first, second = quietly(), quietly()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        warnings.warn("silenced", stacklevel=1)
        second.__exit__(None, None, None)
        warnings.warn("heard", stacklevel=1)
    assert [str(warning.message) for warning in seen] == ["heard"]
