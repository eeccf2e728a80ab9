import pytest

from memorystore_server import Config, SetupError


@pytest.mark.parametrize("setting", [{"ttl": "30d"}, {"retention": 60}, {"max_messages": "20"}])
def test_a_setting_of_the_wrong_type_is_named(setting):
    with pytest.raises(SetupError, match=next(iter(setting))):
        Config(**setting)
