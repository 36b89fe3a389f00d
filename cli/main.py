"""The command group. It turns the library's refusals into one message and exit status 1."""

import signal
from typing import Any

import click

from surgery.errors import SurgeryError
from surgery.report.text import printable

from . import audit_commands, commands, explain_commands
from .options import WORDS

_SECTIONS = {
    "Main jobs": (audit_commands.audit, commands.inject, commands.run, commands.demo),
    "Asking further": (
        audit_commands.evaluate,
        audit_commands.sweep,
        audit_commands.relate,
        audit_commands.diagnose,
    ),
    "Explaining": (
        explain_commands.explain,
        explain_commands.compare,
        explain_commands.tcav,
        explain_commands.discover,
    ),
    "Deploying": (commands.bake, commands.strip),
    "Looking inside": (commands.inspect, commands.scan, commands.expose),
}


class _Group(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[WORDS] = ["surgery", *args]
        return super().parse_args(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(c.name or "", c.get_short_help_str(70)) for c in section])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except SurgeryError as error:
            raise click.ClickException(printable(str(error))) from error
        except MemoryError as error:
            raise click.ClickException("Out of memory. Give a lower --memory.") from error


@click.group(
    cls=_Group,
    commands=[command for section in _SECTIONS.values() for command in section],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="onnx-surgery")
def surgery() -> None:
    """Ask a frozen ONNX model "what if you saw this?", and ship the answer as switches in it."""


def main() -> None:
    # Being told to stop is like Ctrl-C: unwind, so that no draft is left behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    surgery(prog_name="surgery")
