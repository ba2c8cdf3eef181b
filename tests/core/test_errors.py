from genpd.core.errors import InputError, options_as_flags

MESSAGE = "Check `model.weights` and `model.json`."


def test_only_the_command_line_speaks_of_flags():
    with options_as_flags():
        assert str(InputError(MESSAGE)) == "Check --model.weights and `model.json`."
    assert str(InputError(MESSAGE)) == "Check `weights` and `model.json`."
