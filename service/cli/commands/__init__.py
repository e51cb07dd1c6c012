"""One module for each subcommand of `blob-service`."""
