"""Options that several commands share. Light, since `--help` imports them."""
