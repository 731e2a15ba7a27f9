"""The benchmark of the commands keeps up with them."""

import hedgerow
from benchmarks import commands
from hedgerow.cli.commands import COMMANDS


def test_each_command_has_a_case_with_flags_that_it_takes():
    cases = commands.cases("data", "new", "starter", "run", "export", "output")
    assert cases.keys() == COMMANDS.keys()
    for name, case in cases.items():
        flags = COMMANDS[name].flags.split()
        needed = {flag.rstrip("!.") for flag in flags if flag.endswith("!")}
        assert needed <= case.flags.keys() <= {flag.rstrip("!.") for flag in flags}
        assert case.function in (None, *hedgerow.__all__)
