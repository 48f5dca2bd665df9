"""Families straight from plain specs, with no study around them."""

import pytest
from pydantic import TypeAdapter

from mtlsim.families import Family, FamilySpec
from mtlsim.validation import ConfigError, parse

SPEC = TypeAdapter(FamilySpec)


def checked(config, variables=None, draw=None, find=None):
    """The family, by way of the JSON in which a study stores its spec."""
    spec = parse(SPEC, config).settled(variables, find)
    stored = SPEC.validate_json(spec.model_dump_json())
    assert stored == spec
    stored.check(variables, find)
    return Family(stored, variables=variables, draw=draw, find=find)


def assert_refused_at(key, words, config, variables=None, find=None):
    with pytest.raises(ConfigError) as caught:
        checked(config, variables, find=find)
    assert caught.value.key == key
    assert words in caught.value.cause
