"""Errors of the command line itself."""


class CliError(Exception):
    """Bad input or usage. The message is one sentence, shown to the user as it is."""
