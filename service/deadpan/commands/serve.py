from argparse import ArgumentParser, Namespace

from deadpan.commands import flags
from deadpan.settings import ServerSettings


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_settings(parser, ServerSettings)


def run(arguments: Namespace) -> None:
    from deadpan.server.supervisor import serve

    serve(flags.read_settings(arguments, ServerSettings))
