"""Pages for operators, rendered on the server from the functions that the API uses."""
