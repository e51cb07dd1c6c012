"""One module per subcommand of `blobtool`."""
