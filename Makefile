.PHONY: contracts
contracts:
	.venv/bin/python -m tocsin_cli.solidity $(NAMES)
