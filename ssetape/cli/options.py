"""Options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


class RunsCommand(click.Command):
    """Takes what follows `--` as the argument `command`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        if cut == len(args) - 1:
            raise click.UsageError("a command must follow --")
        ctx.params["command"] = args[cut + 1 :]
        return super().parse_args(ctx, args[:cut])

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "-- COMMAND" if self.name == "sweep" else "[-- COMMAND]"]


db = click.option("--db", metavar="FILE", help="The store.  [default: $SSETAPE_DB, or recordings/tape.db]")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
dialect = click.option(
    "--dialect", metavar="NAME", help="Read streams as anthropic, openai-chat, openai-responses, gemini, plain or none."
)
at = click.option("--at", type=int, metavar="N", help="Pick the Nth recording of several.")
keep_prompts = click.option("--keep-prompts", is_flag=True, help="Keep request bodies, which hold the prompts.")
port = click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="The port; 0 picks a free one.")
upstream = click.option(
    "--upstream", multiple=True, metavar="[NAME=]URL", help="Send everything here, or add or replace the route /NAME."
)
filters = together(
    click.option("--broken", is_flag=True, help="Only streams that went wrong."),
    click.option("--outcome", "outcomes", multiple=True, metavar="NAME", help="Only this outcome. Repeatable."),
    click.option("--since", metavar="WHEN", help="Only since an age, such as 2h, or a date."),
    click.option("--search", metavar="TEXT", help="Text in the answer, a tool call, the error, an id or the tag."),
    click.option("--model", metavar="TEXT", help="Text in the model's name."),
    click.option("--tag", metavar="TAG", help="Only this X-Ssetape-Tag."),
)
listening = together(
    port,
    click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Listen beyond loopback, as in a container."),
    click.option("--cors", multiple=True, metavar="ORIGIN", help="Let pages from this origin call. Repeatable."),
    click.option("--https", is_flag=True, help="Also be an HTTPS_PROXY that opens TLS to known providers."),
    click.option("--intercept", multiple=True, metavar="HOST", help="Open this host too, with --https. Repeatable."),
)
shaping = together(
    click.option(
        "--fault",
        multiple=True,
        metavar="FAULT",
        help="ACTION[=ARG][@POINT][#ATTEMPTS], as in end@mid-tool, reset@byte:700 or status=529#1-2. Repeatable.",
    ),
    click.option("--split", metavar="HOW", help="N bytes, event, line, whole, random:1-16 or awkward."),
    click.option("--delay", metavar="DURATION", help="A fixed gap between chunks, such as 20ms."),
    click.option("--jitter", metavar="DURATION", help="Add up to this much to each gap, at random."),
    click.option("--seed", type=int, default=0, help="The seed of everything random."),
    click.option("--retry-after", metavar="DURATION", help="The Retry-After of an injected status."),
    click.option("--close-pause", metavar="DURATION", help="The wait before a cut.  [default: 50ms before RST]"),
)
