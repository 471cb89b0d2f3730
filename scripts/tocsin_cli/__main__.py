"""`python -m tocsin_cli` is the `tocsin` command."""

from tocsin_cli.main import main

main()
