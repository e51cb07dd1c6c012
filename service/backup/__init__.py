"""One file that holds a whole service. docs/formats/backup.md is the specification."""
