"""The `mdsan` command: parsing and printing. Each subcommand has a module with `run`."""
