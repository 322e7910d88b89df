"""Writes the commands as the tables that completion.bash, .zsh and .fish work from."""

import re
from shlex import quote

from commands import Command, Option, Value


def spelled(value: Value) -> str:
    """A source is marked with a colon. No word needs quoting."""
    return " ".join([*value.words, *(f":{source}" for source in value.sources)])


def word_of(command: Command) -> str:
    return command.name.split()[-1]


def bash_case(command: Command) -> list[str]:
    options = command.options.values()
    values = [f"[{o.flag}]={quote(spelled(o.value))}" for o in options if o.argument]
    return [
        f"{quote(command.name)})",
        f"\tchildren={quote(' '.join(map(word_of, command.children)))}",
        f"\tflags={quote(' '.join(command.options))}",
        f"\tvalues=({' '.join(values)})",
        f"\tplaces=({' '.join(quote(spelled(value)) for value in command.places)})",
        f"\tlast_repeats={int(command.last_repeats)}",
        f"\tafter_dashes={quote(spelled(command.after_dashes or Value()))}",
        "\t;;",
    ]


def bash_tables(top: Command) -> list[str]:
    cases = [f"\t{line}" for command in top.family() for line in bash_case(command)]
    return ["_hutch_describe() {", "\tcase $1 in", *cases, "\tesac", "}"]


def zsh_escaped(text: str) -> str:
    return re.sub(r"[][:\\]", r"\\\g<0>", text)


def zsh_action(value: Value) -> str:
    return f" _hutch_offer {zsh_escaped(spelled(value))}"


def zsh_option(option: Option) -> str:
    spec = "*" * option.repeats + option.flag
    if option.argument and option.flag.startswith("--"):
        spec += "="
    if option.help:
        spec += f"[{zsh_escaped(option.help)}]"
    if option.argument:
        action = zsh_action(option.value) if spelled(option.value) else " "
        spec += f":{zsh_escaped(option.argument)}:{action}"
    return spec


def zsh_places(command: Command) -> list[str]:
    if command.children:
        return ["(-):command:->child", "(-)*:: :->descend"]
    specs = [f": :{zsh_action(value)}" for value in command.places]
    if command.runs_another:
        specs[-1:] = [f"(-){specs[-1]}", f"(-)*:: : _hutch_inner {len(specs) - 1}"]
    elif command.last_repeats:
        specs[-1] = f"*{specs[-1]}"
    return specs


def zsh_tables(top: Command) -> list[str]:
    lines = ["_hutch_describe() {", "\tcase $1 in"]
    for command in top.family():
        specs = [*map(zsh_option, command.options.values()), *zsh_places(command)]
        children = [f"{word_of(child)}:{child.summary}" for child in command.children]
        lines += [
            f"\t{quote(command.name)})",
            f"\t\tchildren=({' '.join(map(quote, children))})",
            f"\t\tafter_dashes=({spelled(command.after_dashes or Value())})",
            "\t\tspecs=(",
            *(f"\t\t\t{quote(spec)}" for spec in specs),
            "\t\t)",
            "\t\t;;",
        ]
    return [*lines, "\tesac", "}"]


def fish_quoted(text: str) -> str:
    return "'" + re.sub(r"['\\]", r"\\\g<0>", text) + "'"


def fish_offer(value: Value) -> str:
    """fish adds files by itself, if it is let."""
    rest = Value(value.words, [source for source in value.sources if source != "files"])
    files = "-F" if "files" in value.sources else "-f"
    return f"{files} -a '(__hutch_offer {spelled(rest)})'" if spelled(rest) else files


def fish_command(command: Command) -> list[str]:
    def rule(test: str, rest: str) -> str:
        return f"complete -c hutch -n \"__hutch_{test} '{command.name}'\" {rest}"

    lines = [
        rule("at 1", f"-a {word_of(child)} -d {fish_quoted(child.summary)}")
        for child in command.children
    ]
    for option in command.options.values():
        flag = f"-l {option.flag[2:]}" if option.flag.startswith("--") else f"-s {option.flag[1:]}"
        takes = f" -r {fish_offer(option.value)}" if option.argument else ""
        lines.append(rule("takes_options", f"{flag}{takes} -d {fish_quoted(option.help)}"))
    for number, value in enumerate(command.places, 1):
        repeats = command.last_repeats and number == len(command.places)
        lines.append(rule(f"{'from' if repeats else 'at'} {number}", fish_offer(value)))
    if command.after_dashes:
        lines.append(rule("after_dashes", fish_offer(command.after_dashes)))
    return lines


def fish_tables(top: Command) -> list[str]:
    family = top.family()
    valued = {o.flag for command in family for o in command.options.values() if o.argument}
    parents = [quote(command.name) for command in family if command.children]
    runners = [
        quote(f"{command.name} {len(command.places)}") for command in family if command.runs_another
    ]
    return [
        f"set -g __hutch_valued {' '.join(sorted(valued))}",
        f"set -g __hutch_parents {' '.join(parents)}",
        f"set -g __hutch_command_places {' '.join(runners)}",
        *(line for command in family for line in fish_command(command)),
    ]
