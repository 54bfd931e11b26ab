"""Every public method is documented, and docs/api.md says what the docstrings say."""

import inspect

import pytest

import fairgate
from tests.api_reference import (
    FUNCTIONS,
    PATH,
    RESULTS,
    api_page,
    parameters_of,
    parse,
    public_methods,
    result_type,
)

PUBLIC = public_methods() | FUNCTIONS


def test_the_page_is_up_to_date():
    assert PATH.read_text(encoding="utf-8") == api_page(), "Run `python -m tests.api_reference`."


def test_the_page_has_every_method_of_a_programme():
    methods = {name for name, _ in inspect.getmembers(fairgate.Programme, inspect.isfunction)}
    assert {name for name in methods if not name.startswith("_")} <= set(PUBLIC)


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_gives_the_parameters_the_result_and_real_errors(name):
    doc = parse(PUBLIC[name])
    assert doc.summary
    assert [each for each, _ in doc.args] == [each.name for each in parameters_of(PUBLIC[name])]
    assert bool(doc.returns) == bool(result_type(PUBLIC[name]))
    assert {error for error, _ in doc.raises} <= set(fairgate.errors.__all__)


def test_each_result_that_the_api_defines_has_a_docstring():
    own = [result for result in RESULTS if result.__module__.startswith("fairgate.api.")]
    assert own
    assert [result for result in own if not result.__doc__] == []
