"""The command line. Nothing slow is imported until a command runs, so that ``--help`` is quick."""

from credtime.cli._commands import app


def main() -> None:
    app(prog_name="credtime")
