"""What every resource stands on: settings, errors, the database and the file store."""
