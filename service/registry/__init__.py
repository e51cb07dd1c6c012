"""Models, their versions, patches between them, and signed releases."""
