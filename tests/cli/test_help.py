from pathlib import Path

from genpd import cli


def test_help_lists_every_command_in_the_order_of_a_users_work():
    files = [path.stem for path in Path(cli.__file__).parent.glob("*.py") if "\ndef run(" in path.read_text()]
    text = cli.build_parser().format_help()
    listed = sorted(files, key=lambda name: text.index(f"\n    {name}"))
    assert (listed[0], listed[-3:]) == ("inspect", ["pair", "receive", "send"])
